package deliver

import (
	"context"
	"fmt"
	"iter"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// admit asks the breaker of the request's table, if it has one, whether it may be sent.
func (s *Sender) admit(r *Request) (*breaker.Table, breaker.Pass, error) {
	if r.Table.Name == "" {
		return nil, breaker.Pass{}, nil
	}
	settings := r.Guard.Settings().Breaker
	table := s.tables.Get(breaker.Key{Keyspace: r.Table.Keyspace, Table: r.Table.Name, Traffic: r.Table.Traffic, Settings: settings})
	if table == nil {
		return nil, breaker.Pass{}, nil
	}
	pass, ok := table.Allow()
	if !ok && settings.FailFast {
		return nil, pass, &guard.BreakerOpenError{Table: table.Name(), Traffic: table.Key.Traffic}
	}
	return table, pass, nil
}

// report tells the table's breaker how a request ended, after all its retries.
func (s *Sender) report(ctx context.Context, r *Request, table *breaker.Table, pass breaker.Pass, reply transport.Reply) {
	if table == nil {
		return
	}
	pass.Done(tableOutcome(reply))
	from, to := table.Change()
	if from == to {
		return
	}
	if r.Span != nil {
		r.Span.BreakerChanged(tableBreakerName(table), to.String())
	}
	if from == breaker.Closed {
		limits := table.Key.Settings
		detail := fmt.Sprintf("the circuit breaker for %s opened: at least %.3g%% of them met timeouts, overload or unavailability within %v",
			table.Key.Traffic, 100*limits.FailureRatio, limits.Window)
		_ = r.Guard.Report(ctx, rule.BreakerOpen, table.Name(), 0, detail) // this rule cannot reject
	}
}

// tableOutcome does not count what a caller can cause alone. Nor does it count
// the lack of any connection, which fails fast as it is.
func tableOutcome(reply transport.Reply) breaker.Outcome {
	switch {
	case reply.Err == nil:
		return breaker.Success
	case reply.Class == fault.Broken, reply.FromServer && replicasInTrouble(reply):
		return breaker.Failure
	}
	return breaker.Neutral
}

func replicasInTrouble(reply transport.Reply) bool {
	switch reply.Code {
	case fault.CodeUnavailable, fault.CodeOverloaded, fault.CodeWriteTimeout, fault.CodeReadTimeout:
		return true
	}
	return reply.Code == fault.CodeInvalid && reply.Class == fault.Unclear // YCQL reports the same under this code
}

func tableBreakerName(table *breaker.Table) telemetry.Breaker {
	return telemetry.Breaker{Kind: string(table.Key.Traffic), Subject: table.Name()}
}

// Breakers yields the breakers of the nodes, and those of tables that have ever opened.
func (s *Sender) Breakers() iter.Seq2[telemetry.Breaker, breaker.State] {
	return func(yield func(telemetry.Breaker, breaker.State) bool) {
		for _, node := range s.topology.Nodes() {
			if b := node.Breaker.Load(); b != nil && !yield(nodeBreakerName(node), b.State()) {
				return
			}
		}
		for table := range s.tables.All() {
			if table.HasOpened() && !yield(tableBreakerName(table), table.State()) {
				return
			}
		}
	}
}
