package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// memory follows the writes of every session, on whatever connections, to the
// tables that any has under diff or single-writer.
var memory rewrite.Memory

const (
	// clockSkew is how far a server's clock may be from another's, or from ours.
	clockSkew = time.Second
	// lateness is how long after it failed a write may still arrive.
	lateness = time.Minute
)

// Rewrite is what became of one overwrite of a collection that is under a mode
// or was bound as a pair.
type Rewrite struct {
	Keyspace, Table, Column string
	// Outcome is "rewritten", and Reason is then the mode or "pair". Otherwise it
	// is "overwritten", and Reason is a rewrite.Reason.
	Outcome, Reason string
}

// rewriting is the state of a call that has collections to rewrite or to follow.
type rewriting struct {
	kind    server.Kind
	targets []target
	write   *rewrite.Write // nil if it touches no watched table
	changed []Outgoing     // what the first attempt sends; nil if nothing is rewritten
	shapes  []*shape       // of the texts in changed that are not the caller's

	mu       sync.Mutex // speculation makes attempts at once
	attempts int
	node     *topology.Node
	unclear  bool
}

// write sends anything but a SELECT. Only its first attempt carries changes in
// the place of overwrites; any other is the caller's own, which is right
// whatever became of the first.
func (c *Call) write() (reply Reply) {
	// YCQL can answer UNPREPARED after applying part of a batch, and the driver then
	// sends it again. So prepare no more of such a batch than the driver would.
	if c.Batch && !c.bulk() && c.session.Cluster.Topology.Kind() == server.YCQL && !c.replayable() && c.tunedDiffers() {
		c.step = plain
	}
	targets := c.findTargets()
	generation := memory.Generation()
	scopes := c.watchedScopes(0, generation)
	if targets != nil || scopes != nil {
		reply = c.rewriteAndSend(targets, scopes)
	} else {
		reply = c.send(&c.message)
	}
	// A table can come to be watched while a write to it is running.
	if late := c.watchedScopes(generation, memory.Generation()); late != nil {
		memory.Begin(late, 0).End(c.aftermath(reply.Err != nil))
	}
	return reply
}

func (c *Call) rewriteAndSend(targets []target, scopes []rewrite.Scope) (reply Reply) {
	r := &rewriting{kind: c.session.Cluster.Topology.Product(), targets: targets}
	c.rewriting = r
	succeeded := false
	if scopes != nil {
		var stamp int64
		if r.kind != server.YCQL { // which ignores it
			stamp = c.Timestamp
		}
		r.write = memory.Begin(scopes, stamp)
		defer func() { // an observer may panic
			if succeeded && r.attempts == 1 && c.step == tuned && c.Consistency != anyNode {
				c.remember()
			}
			r.write.End(c.aftermath(r.unclear))
		}()
		if err := r.write.Wait(c.Context); err != nil {
			return c.failed(err)
		}
	}
	c.planChanges()
	if c.compose(); r.changed == nil {
		r.release()
	}
	reply = c.send(&c.message)
	succeeded = reply.Err == nil
	c.Rewrites = r.outcomes()
	return reply
}

func (r *rewriting) release() {
	if r.write != nil {
		r.write.Release()
	}
}

// sendRewriting is exchange for a call that has collections to rewrite or follow.
func (c *Call) sendRewriting(ctx context.Context, link Link, node *topology.Node, m *Message) Reply {
	r := c.rewriting
	r.mu.Lock()
	r.attempts++
	r.node = node
	first := r.attempts == 1
	r.mu.Unlock()

	reply, sent := Reply{}, false
	if first && r.changed != nil {
		reply, sent = c.sendChanged(ctx, link, node, *m)
	}
	if !sent {
		reply = exchange(ctx, link, node, m)
	}
	if (reply.Class.MaybeApplied() || c.partlyUnavailable(reply)) && !reply.Unprepared {
		r.mu.Lock()
		r.unclear = true
		r.mu.Unlock()
	}
	return reply
}

// sendChanged reports false if the caller's own statements must be sent instead.
func (c *Call) sendChanged(ctx context.Context, link Link, node *topology.Node, m Message) (Reply, bool) {
	r := c.rewriting
	defer r.release()
	if slices.ContainsFunc(r.targets, func(t target) bool { return t.reason == "" && t.coordinator != "" && t.coordinator != node.Address }) {
		r.abandon(rewrite.Coordinator)
		return Reply{}, false
	}
	m.Statements = r.changed
	reply := exchange(ctx, link, node, &m)
	refused := reply.FromServer && reply.Class == fault.Permanent && (c.nothingApplied(reply) || reply.Code == fault.CodeUnauthorized || c.replayable())
	if !refused && !errors.Is(reply.Err, ErrStale) {
		return reply, true
	}
	if isStale(reply) {
		for _, s := range r.shapes {
			s.retire()
		}
	}
	r.abandon(rewrite.Refused)
	return Reply{}, false
}

// abandon gives a reason to each target that has none.
func (r *rewriting) abandon(reason rewrite.Reason) {
	for i := range r.targets {
		r.targets[i].refuse(reason)
	}
}

func (r *rewriting) outcomes() []Rewrite {
	if r.attempts == 0 {
		return nil
	}
	if r.attempts > 1 {
		r.abandon(rewrite.Retried)
	}
	outcomes := make([]Rewrite, len(r.targets))
	for i, t := range r.targets {
		o := Rewrite{t.statement.Keyspace, t.statement.Table.Name, t.column, "rewritten", string(t.mode)}
		if t.reason != "" {
			o.Outcome, o.Reason = "overwritten", string(t.reason)
		} else if t.paired {
			o.Reason = "pair"
		}
		outcomes[i] = o
	}
	return outcomes
}

// remember tells the memory what a successful call has left in its collections.
func (c *Call) remember() {
	r, now := c.rewriting, time.Now()
	for i := range r.targets {
		t := &r.targets[i]
		if !t.certain || t.mode != guard.SingleWriter && (t.mode != guard.Diff || !t.isList()) {
			continue
		}
		v := &rewrite.Value{Consistency: c.Consistency, Coordinator: r.node.Address, Written: now, Overwritten: now}
		if t.mode == guard.SingleWriter {
			var room []byte
			if t.recalled != nil && cap(t.recalled.Bytes) <= 2*len(t.value) {
				room = t.recalled.Bytes[:0]
			}
			v.Bytes, v.Origin = append(room, t.value...), t.origin
		}
		// Changes do not renew a value's age, so that a broken promise heals.
		if t.reason == "" && t.recalled != nil {
			v.Overwritten = t.recalled.Overwritten
		}
		r.write.Leave(t.scope, v)
	}
}

// aftermath says for how long a call that has ended may still upset later ones.
func (c *Call) aftermath(unclear bool) (result rewrite.Result) {
	now := time.Now()
	ownClock := c.session.Cluster.Topology.Product() == server.Cassandra && c.DefaultTimestamp
	if c.session.Cluster.Topology.Kind() != server.YCQL && (!ownClock || c.conditional()) {
		ownClock, result.Outranks = false, now.Add(clockSkew).UnixMicro()
	}
	result.Outranks = max(result.Outranks, c.Timestamp)
	for i := range c.bound {
		b := &c.bound[i]
		s := b.plan.shape
		ownClock = ownClock && s.parts != nil
		if s.parsed != nil {
			result.Outranks = max(result.Outranks, timestampOf(s.parsed, b.values, now))
		}
		for _, part := range s.parts {
			result.Outranks = max(result.Outranks, timestampOf(part.Statement, b.values, now))
		}
	}
	if unclear || c.Consistency == anyNode { // which a hint alone can satisfy
		result.Lingers = now.Add(lateness).UnixMicro()
	}
	// A late write that we stamped loses to a later overwrite. One that the server stamps wins.
	if unclear && !ownClock {
		result.Outranks = max(result.Outranks, result.Lingers)
	}
	return result
}

func (c *Call) conditional() bool {
	return slices.ContainsFunc(c.bound, func(b bound) bool { return b.plan.shape.conditional })
}
