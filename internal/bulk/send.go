package bulk

import (
	"context"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/transport"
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

// Send makes one attempt at writes of one table and destination, as one request.
// The timestamp is used if the session has the client set timestamps, unless the
// table is under diff or single-writer.
func Send(ctx context.Context, s *engine.Session, writes []*Write, timestamp int64) Outcome {
	outcome := replanAndSend(ctx, s, writes, timestamp)
	if outcome.Err != nil && slices.ContainsFunc(writes, func(w *Write) bool { return w.inStaleBatch }) {
		outcome.MaybeApplied = true
	}
	return outcome
}

func replanAndSend(ctx context.Context, s *engine.Session, writes []*Write, timestamp int64) Outcome {
	outdated := func(w *Write) bool { return !w.bound.Shape.Current(ctx) }
	for replans := 0; ; replans++ {
		for _, w := range writes {
			if !outdated(w) {
				continue
			}
			if failure := w.replan(ctx, s); failure.Err != nil {
				return failure
			}
		}
		outcome := send(ctx, s, writes, timestamp)
		if outcome.Class != fault.Permanent || outcome.MaybeApplied {
			return outcome
		}
		// A refusal can be the first sign of a change of schema.
		if replans < maxReplans && slices.ContainsFunc(writes, outdated) {
			continue
		}
		if errors.Is(outcome.Err, transport.ErrStale) {
			return Outcome{Err: ErrSchemaChanged, Class: fault.Rejected}
		}
		return outcome
	}
}

func send(ctx context.Context, s *engine.Session, writes []*Write, timestamp int64) Outcome {
	// A write dated from when it was queued could land under a change that was planned meanwhile.
	if target := writes[0].bound.Shape.Parts[0]; s.Cluster.Collections.Watches(target.Keyspace, target.Table.Name) {
		timestamp = 0
	}
	defaults := s.Defaults()
	params := transport.Params{
		Consistency: defaults.Consistency, Tracer: defaults.Tracer, DefaultTimestamp: defaults.DefaultTimestamp, Timestamp: timestamp,
		Batch: len(writes) > 1, BatchType: cql.Unlogged,
	}
	if writes[0].Counter {
		params.BatchType = cql.CounterBatch
	}
	bound := make([]plan.Bound, len(writes))
	for i, w := range writes {
		bound[i] = w.bound
	}
	// Only the Writer knows what a second attempt could overtake, so the engine makes none.
	reply := s.NewOperation(engine.Options{Context: ctx, Params: params, RingOrder: defaults.RingOrder, Idempotence: engine.Denied}, bound...).Run()
	if reply.Err != nil && reply.Unprepared && params.Batch && s.Cluster.Topology.Kind() == server.YCQL {
		for _, w := range writes {
			w.inStaleBatch = true
		}
	}
	return outcomeOf(reply, s.Cluster, params)
}

func outcomeOf(reply transport.Reply, cluster *engine.Cluster, params transport.Params) Outcome {
	o := Outcome{Err: reply.Err, Class: reply.Class, MaybeApplied: reply.Class.MaybeApplied() && !reply.Unprepared}
	switch {
	case reply.Err == nil, errors.Is(reply.Err, cluster.Driver.ErrSessionClosed):
	case reply.Class == fault.Permanent:
		// YCQL can fail a batch halfway, but not one statement.
		o.Divisible, o.MaybeApplied = true, !cluster.RefusedWhole(reply) && (params.Batch || !reply.FromServer)
	case reply.FromServer:
		o.Divisible = reply.Code == fault.CodeServer || reply.Code == fault.CodeWriteFailure
	default:
		stamped := params.DefaultTimestamp && cluster.Topology.Product() == server.Cassandra
		o.MayOvertake = o.MaybeApplied && !stamped
	}
	return o
}

// replan moves a write to its table's present schema. It fails if the write's
// bytes would mean something else there, or if it cannot be sent for now.
func (w *Write) replan(ctx context.Context, s *engine.Session) (failure Outcome) {
	old := w.bound
	key := s.PlanKey(&plan.Statement{Text: w.planned, Args: transport.Args{Values: make([]any, old.Markers)}}, true)
	p, err := s.Cluster.Planner.Plan(ctx, key, schema.Latest)
	switch {
	case err == nil && p.Shape.Description != nil:
	case !old.Shape.Private():
		return Outcome{} // sending it as it is brings out the cause
	case err == nil && p.Shape.Err != nil && !p.Shape.Transient():
		return Outcome{Err: p.Shape.Err, Class: fault.Permanent, Divisible: true}
	default:
		return Outcome{Err: errPrepareTimeout, Class: fault.Rejected}
	}
	changed := Outcome{Err: ErrSchemaChanged, Class: fault.Permanent, Divisible: true}
	if !sameKey(old.Shape.Parts[0].Schema, p.Shape.Parts[0].Schema) {
		return changed
	}
	markers := p.Shape.Description.Markers
	values, from := make(dml.Values, len(markers)), 0
	for i := range values {
		if p.Lifts(i) {
			values[i].Bytes = p.Literals[i]
			continue
		}
		for old.Lifts(from) {
			from++
		}
		if !readsAs(old.Shape.Description.Markers[from].Type, markers[i].Type) {
			return changed
		}
		values[i] = old.Values[from]
		from++
	}
	w.bound = plan.Bound{Plan: p, Values: values}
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
