package engine

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/weigh"
)

// The bounds of the wait before a read is sent again.
const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second
)

func (c *Call) hasRetryPolicy() bool { return c.Caller != nil && c.Caller.HasRetryPolicy() }

// retry decides what follows a failed attempt.
func (c *Call) retry(ctx context.Context, attempts int, consistency uint16, reply Reply) Verdict {
	if !c.hasRetryPolicy() {
		if !c.retriesItself(attempts, reply) {
			return Verdict{}
		}
		return Verdict{Again: true, Consistency: consistency, Err: backOff(ctx, attempts, reply)}
	}
	certainlyNotApplied := reply.Unprepared || !reply.Class.MaybeApplied() && (reply.FromServer || reply.Class == fault.Unreachable)
	if !certainlyNotApplied && !c.throttled(reply) && !c.replayable() {
		return Verdict{}
	}
	return c.askCaller(ctx, attempts, consistency, reply.Err)
}

// retriesItself holds only for reads: a write that is sent again can undo a newer one.
func (c *Call) retriesItself(attempts int, reply Reply) bool {
	limits := c.settings.Retries
	// A read failure, such as too many tombstones, is as costly as it is certain to recur.
	return c.rereads() && reply.Class.Transient() && reply.Code != fault.CodeReadFailure &&
		attempts <= limits.Attempts && c.session.Cluster.budget.Spend(limits.Budget)
}

func (c *Call) rereads() bool { return c.reads() && !c.settings.Disabled(guard.Retrying) }

// backOff waits before a retry, except that a lost connection says nothing of the next node.
func backOff(ctx context.Context, attempts int, reply Reply) error {
	if attempts <= 1 && !reply.FromServer {
		return nil
	}
	return fault.BackOff(ctx, min(minBackoff<<min(attempts-1, 10), maxBackoff))
}

// askCaller does not wait out a policy that sleeps past the end of ctx.
func (c *Call) askCaller(ctx context.Context, attempts int, consistency uint16, err error) Verdict {
	if ctx.Done() == nil {
		return c.Caller.Retry(attempts, consistency, err)
	}
	verdicts := make(chan Verdict, 1)
	go func() {
		var verdict Verdict
		defer func() { verdicts <- verdict }()
		defer Recover(&verdict.Err)
		verdict = c.Caller.Retry(attempts, consistency, err)
	}()
	select {
	case verdict := <-verdicts:
		if ctx.Err() == nil {
			return verdict
		}
	case <-ctx.Done():
	}
	return Verdict{Err: ctx.Err()}
}

func (c *Call) reads() bool {
	return c.own || c.selects() && c.Idempotence != Denied
}

// partlyUnavailable reports whether a write that met Unavailable may have been applied.
// Cassandra looks for replicas one partition at a time, as it writes them, and
// for a conditional write once more after its proposal has been accepted.
func (c *Call) partlyUnavailable(reply Reply) bool {
	return reply.Code == fault.CodeUnavailable && !c.selects() && c.writesInSteps()
}

// throttled reports whether a write that met Overloaded was refused whole. Services
// such as Cosmos DB throttle that way. Cassandra can also answer so between the
// steps of a write, and after one replica has applied a counter update.
func (c *Call) throttled(reply Reply) bool {
	if reply.Code != fault.CodeOverloaded {
		return false
	}
	if c.session.Cluster.Topology.Product() == server.Unknown {
		return true
	}
	return !c.writesInSteps() && !writesCounters(c.Target())
}

// writesInSteps reports whether a write is conditional, or may be to several partitions.
func (c *Call) writesInSteps() bool {
	var partitions weigh.Partitions
	for _, b := range c.bound {
		s := b.plan.shape
		if s.conditional || len(s.parts) == 0 {
			return true
		}
		for _, part := range s.parts {
			if len(c.bound) == 1 && len(s.parts) == 1 && part.Kind == cql.Insert {
				return false // it has one partition, even if the server makes up the key
			}
			if key, single := dml.Key(nil, weigh.Expand(part, b.values).Partition, b.values); !single || len(key) == 0 {
				return true
			}
			partitions.Add(part, b.values)
		}
	}
	return partitions.Count() > 1
}

// replayable reports whether the call may be applied twice. The caller's word
// on the call wins; a session's default does not outweigh the statement.
func (c *Call) replayable() bool {
	if c.Idempotence == Declared || c.Idempotence == Denied {
		return c.Idempotence == Declared
	}
	for i, b := range c.bound {
		s := b.plan.shape
		if !s.idempotent && !c.Statements[i].Idempotent && (c.Idempotence != Assumed || s.unrepeatable) {
			return false
		}
	}
	return true
}
