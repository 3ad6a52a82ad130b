package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// Outcome is how one attempt at some writes went.
type Outcome struct {
	Err   error
	Class fault.Class
	// MaybeApplied is set unless it is certain that none of the writes took effect.
	MaybeApplied bool
	// MayOvertake is set if the request may yet be applied, and would then undo later writes.
	MayOvertake bool
	// Divisible is set if one of the writes may have caused the failure.
	Divisible bool
}

// maxReplans allows for a change of schema that reaches the nodes one by one.
const maxReplans = 4

// bulk reports whether the call sends captured writes. They were checked one by
// one, and cannot step down, since the caller's own values may have been reused.
func (c *Call) bulk() bool { return len(c.Statements) > 0 && c.Statements[0].captured != nil }

// adopt is planAndBind for a captured write.
func (c *Call) adopt(s *Statement) {
	p, values := s.captured.plan, s.captured.values
	out := Outgoing{Text: p.plain, Original: s}
	if p.prepared {
		out.Text, out.Description, out.Values = p.shape.text, p.shape.description, values
	}
	c.bound, c.out = append(c.bound, bound{plan: p, values: values, old: s.captured.old}), append(c.out, out)
}

// SendWrites makes one attempt at writes of one table and destination, as one
// request. The timestamp is used if the session has the client set timestamps,
// unless the table is under diff or single-writer.
func (s *Session) SendWrites(ctx context.Context, writes []*Write, timestamp int64) Outcome {
	outcome := s.replanAndSend(ctx, writes, timestamp)
	if outcome.Err != nil && slices.ContainsFunc(writes, func(w *Write) bool { return w.inStaleBatch }) {
		outcome.MaybeApplied = true
	}
	return outcome
}

func (s *Session) replanAndSend(ctx context.Context, writes []*Write, timestamp int64) Outcome {
	for replans := 0; ; replans++ {
		for _, w := range writes {
			if w.plan.shape.current(ctx) {
				continue
			}
			if failure := s.replan(ctx, w); failure.Err != nil {
				return failure
			}
		}
		outcome := s.sendWrites(ctx, writes, timestamp)
		if outcome.Class != fault.Permanent || outcome.MaybeApplied {
			return outcome
		}
		// A refusal can be the first sign of a change of schema.
		if replans == maxReplans || !slices.ContainsFunc(writes, func(w *Write) bool { return !w.plan.shape.current(ctx) }) {
			if errors.Is(outcome.Err, ErrStale) {
				return Outcome{Err: ErrSchemaChanged, Class: fault.Rejected}
			}
			return outcome
		}
	}
}

func (s *Session) sendWrites(ctx context.Context, writes []*Write, timestamp int64) Outcome {
	defaults := s.Defaults()
	// A write dated from when it was queued could land under a change that was planned meanwhile.
	if target := writes[0].plan.shape.parts[0]; memory.Watched(rewrite.Table{Keyspace: target.Keyspace, Name: target.Table.Name}, 0, memory.Generation()) {
		timestamp = 0
	}
	c := bulkCalls.Get().(*bulkCall)
	defer c.recycle()
	c.Options = Options{
		Context: ctx, Consistency: defaults.Consistency, Tracer: defaults.Tracer, RingOrder: defaults.RingOrder,
		DefaultTimestamp: defaults.DefaultTimestamp, Timestamp: timestamp,
		Batch: len(writes) > 1, BatchType: byte(cql.Unlogged),
		Idempotence: Denied, // only the caller knows what a second attempt could overtake
	}
	if writes[0].Counter {
		c.BatchType = byte(cql.CounterBatch)
	}
	for _, w := range writes {
		c.statements = append(c.statements, Statement{Text: w.Text, captured: w})
	}
	c.Statements = c.statements
	reply := s.Execute(&c.Call)
	c.Finish(0, reply.Err)
	if reply.Err == nil {
		return Outcome{}
	}

	if c.Batch && reply.Unprepared && s.Cluster.Topology.Kind() == server.YCQL {
		for _, w := range writes {
			w.inStaleBatch = true
		}
	}
	o := Outcome{Err: reply.Err, Class: reply.Class, MaybeApplied: reply.Class.MaybeApplied() && !reply.Unprepared}
	switch {
	case errors.Is(reply.Err, s.Cluster.spec.Driver.ErrSessionClosed):
	case reply.Class == fault.Permanent:
		refused := c.nothingApplied(reply) || errors.Is(reply.Err, ErrStale) || reply.Code == fault.CodeUnauthorized
		// YCQL can fail a batch halfway, but not one statement.
		o.Divisible, o.MaybeApplied = true, !refused && (c.Batch || !reply.FromServer)
	case reply.FromServer:
		o.Divisible = reply.Code == fault.CodeServer || reply.Code == fault.CodeWriteFailure
	default:
		stamped := c.DefaultTimestamp && s.Cluster.Topology.Product() == server.Cassandra
		o.MayOvertake = o.MaybeApplied && !stamped
	}
	return o
}

// replan moves a write to its table's present schema. It fails if the write's
// bytes would mean something else there, or if it cannot be sent for now.
func (s *Session) replan(ctx context.Context, w *Write) (failure Outcome) {
	old, c := w.plan, Call{session: s, settings: s.Guard.Settings(), Options: Options{Batch: true}}
	p, err := s.Cluster.planner.plan(ctx, c.planKey(&Statement{Text: w.Text, Values: make([]any, old.markers)}))
	changed := Outcome{Err: ErrSchemaChanged, Class: fault.Permanent, Divisible: true}
	switch {
	case err == nil && p.shape.description != nil:
	case old.shape.edition == nil:
		return Outcome{} // sending it as it is brings out the cause
	case err == nil && p.shape.err != nil && p.shape.expires.IsZero():
		return Outcome{Err: p.shape.err, Class: fault.Permanent, Divisible: true}
	default:
		return Outcome{Err: errPrepareTimeout, Class: fault.Rejected}
	}
	if !sameKey(old.shape.parts[0].Schema, p.shape.parts[0].Schema) {
		return changed
	}
	markers := p.shape.description.Markers
	values, from := make(dml.Values, len(markers)), 0
	for i := range values {
		if p.lifts(i) {
			values[i].Bytes = p.literals[i]
			continue
		}
		for old.lifts(from) {
			from++
		}
		if !readsAs(old.shape.description.Markers[from].Type, markers[i].Type) {
			return changed
		}
		values[i] = w.values[from]
		from++
	}
	w.plan, w.values, w.old = p, values, nil
	return Outcome{}
}

// sameKey reports whether an order that was worked out for one table holds for the other.
func sameKey(old, next *schema.Table) bool {
	same := func(a, b *schema.Column) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	return old == nil || next == nil ||
		slices.EqualFunc(old.PartitionKey, next.PartitionKey, same) && slices.EqualFunc(old.Clustering, next.Clustering, same)
}

// readsAs reports whether a value of one type means the same as the other. A UDT may have gained fields.
func readsAs(old, next cql.Type) bool {
	if old.Kind == cql.UDT && next.Kind == cql.UDT && len(next.Args) > len(old.Args) {
		next.Args = next.Args[:len(old.Args)]
	}
	return old.Kind == next.Kind && slices.EqualFunc(old.Args, next.Args, readsAs) &&
		slices.Equal(old.Fields, next.Fields[:min(len(old.Fields), len(next.Fields))])
}
