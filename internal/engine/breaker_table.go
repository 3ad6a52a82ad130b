package engine

import (
	"fmt"
	"iter"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/telemetry"
)

// tableBreaker returns nil unless the call is to exactly one table.
func (c *Call) tableBreaker() *breaker.Table {
	target := c.Target()
	if target == nil || !c.bound[0].plan.shape.exists(0) {
		return nil
	}
	for _, b := range c.bound {
		for _, part := range b.plan.shape.parts {
			if part != target && (part.Table.Name != target.Table.Name || part.Keyspace != target.Keyspace) {
				return nil
			}
		}
	}
	s := c.bound[0].plan.shape
	key := breaker.Key{Keyspace: target.Keyspace, Table: target.Table.Name, Traffic: guard.Writes, Settings: c.settings.Breaker}
	if c.ScanPage {
		key.Traffic = guard.RangeScans
	} else if s.reads {
		key.Traffic = guard.Reads
	}
	table := s.breaker.Load()
	if table == nil || table.Key != key {
		table = c.session.Cluster.breakers.Get(key)
		s.breaker.Store(table)
	}
	return table
}

// admit asks the table's breaker, which may be nil, for leave to send one page's request.
func (c *Call) admit() (*breaker.Table, breaker.Pass, error) {
	table := c.tableBreaker()
	if table == nil || c.session.Closed() {
		return nil, breaker.Pass{}, nil
	}
	pass, ok := table.Allow()
	if !ok && c.settings.Breaker.FailFast {
		return nil, pass, &guard.BreakerOpenError{Table: table.Name(), Traffic: table.Key.Traffic}
	}
	return table, pass, nil
}

// settle tells the table's breaker how a request ended, after all its retries.
func (c *Call) settle(table *breaker.Table, pass breaker.Pass, reply Reply) {
	if table == nil {
		return
	}
	pass.Done(tableOutcome(reply))
	from, to := table.Change()
	if from == to {
		return
	}
	c.observeBreaker(tableBreakerName(table), to)
	if from == breaker.Closed {
		limits := table.Key.Settings
		detail := fmt.Sprintf("the circuit breaker for %s opened: at least %.3g%% of them met timeouts, overload or unavailability within %v",
			table.Key.Traffic, 100*limits.FailureRatio, limits.Window)
		_ = c.session.Guard.Report(c.Context, rule.BreakerOpen, table.Name(), 0, detail) // this rule cannot reject
	}
}

// tableOutcome leaves out what a caller can cause alone, and the want of any
// connection, which fails fast as it is and would only delay recovery.
func tableOutcome(reply Reply) breaker.Outcome {
	switch {
	case reply.Err == nil:
		return breaker.Success
	case reply.Class == fault.Broken, reply.FromServer && inTrouble(reply):
		return breaker.Failure
	}
	return breaker.Neutral
}

func inTrouble(reply Reply) bool {
	switch reply.Code {
	case fault.CodeUnavailable, fault.CodeOverloaded, fault.CodeWriteTimeout, fault.CodeReadTimeout:
		return true
	}
	return reply.Code == fault.CodeInvalid && reply.Class == fault.Unclear // YCQL's word for the same
}

func tableBreakerName(table *breaker.Table) telemetry.Breaker {
	return telemetry.Breaker{Kind: string(table.Key.Traffic), Subject: table.Name()}
}

func (c *Call) observeBreaker(name telemetry.Breaker, state breaker.State) {
	if o := c.observed.operation; o != nil {
		o.BreakerChanged(name, state.String())
	}
}

// Breakers yields the breakers of the nodes, and those of tables that have ever opened.
func (c *Cluster) Breakers() iter.Seq2[telemetry.Breaker, breaker.State] {
	return func(yield func(telemetry.Breaker, breaker.State) bool) {
		for _, node := range c.Topology.Nodes() {
			if b := node.Breaker.Load(); b != nil && !yield(nodeBreakerName(node), b.State()) {
				return
			}
		}
		for table := range c.breakers.All() {
			if table.HasOpened() && !yield(tableBreakerName(table), table.State()) {
				return
			}
		}
	}
}
