package deliver_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

const (
	read      = "SELECT v FROM t WHERE k = ?"
	write     = "UPDATE t SET v = 'a' WHERE k = ?"
	increment = "UPDATE counts SET n = n + 1 WHERE k = ?"
	appendTo  = "UPDATE t SET l = l + [1] WHERE k = ?"
)

// run warms the statements above before the test.
func run(t *testing.T, config fakelink.Config, test func(*testing.T, *fakelink.Cluster)) {
	t.Helper()
	config.Schema = []string{"CREATE TABLE t (k int PRIMARY KEY, v text, l list<int>)", "CREATE TABLE counts (k int PRIMARY KEY, n counter)"}
	fakelink.Run(t, config, func(t *testing.T, c *fakelink.Cluster) {
		for _, text := range []string{read, write, increment, appendTo} {
			c.Warm(text, 1)
		}
		test(t, c)
	})
}

func always(reply transport.Reply) fakelink.Script {
	return func(*fakelink.Request) transport.Reply { return reply }
}

func nodesOf(requests []*fakelink.Request) (nodes []int) {
	for _, r := range requests {
		nodes = append(nodes, r.Node.Index)
	}
	return nodes
}

var (
	unavailable = fakelink.Fail(fault.CodeUnavailable, "unavailable")
	overloaded  = fakelink.Fail(fault.CodeOverloaded, "overloaded")
	closed      = transport.Reply{Err: fakelink.ErrConnectionClosed}
)

func TestHowOftenAFailingCallIsSent(t *testing.T) {
	for _, test := range []struct {
		name, text  string
		failure     transport.Reply
		policy      bool // the caller's, which allows one retry
		idempotence engine.Idempotence
		config      fakelink.Config
		want        int
	}{
		{name: "a read", text: read, failure: unavailable, want: 3},
		{name: "a read on a lost connection", text: read, failure: closed, want: 3},
		{name: "a read that is wrong", text: read, failure: fakelink.Fail(fault.CodeUnauthorized, "no"), want: 1},
		{name: "a read of too many tombstones", text: read, failure: fakelink.Fail(fault.CodeReadFailure, "no"), want: 1},
		{name: "a read that is not idempotent", text: read, failure: unavailable, idempotence: engine.Denied, want: 1},
		{name: "a read with retries disabled", text: read, failure: unavailable, want: 1,
			config: fakelink.Config{Policy: guard.Policy{Disable: []guard.Feature{guard.Retrying}}}},
		{name: "a write", text: write, failure: unavailable, want: 1},
		{name: "a read under a policy", text: read, failure: unavailable, policy: true, want: 2},
		{name: "a write under a policy", text: write, failure: closed, policy: true, want: 2},
		{name: "an increment that was refused", text: increment, failure: unavailable, policy: true, want: 2},
		{name: "an increment that may have arrived", text: increment, failure: closed, policy: true, want: 1},
		{name: "an increment on an overloaded node", text: increment, failure: overloaded, policy: true, want: 1},
		{name: "an increment that a look-alike throttled", text: increment, failure: overloaded, policy: true, want: 2,
			config: fakelink.Config{Server: fakelink.LookAlike}},
		{name: "an append under the session's default", text: appendTo, failure: closed, policy: true, idempotence: engine.Assumed, want: 1},
		{name: "an append that is declared idempotent", text: appendTo, failure: closed, policy: true, idempotence: engine.Declared, want: 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			run(t, test.config, func(t *testing.T, c *fakelink.Cluster) {
				c.Script(fakelink.Execute, always(test.failure))
				call, caller := c.Query(test.text, 1), new(fakelink.Caller)
				if test.policy {
					caller = fakelink.Retrying(1)
				}
				call.Caller, call.Idempotence = caller, test.idempotence
				err := c.Do(call).Err
				nodes := nodesOf(c.Take(fakelink.Execute))
				slices.Sort(nodes)
				if !errors.Is(err, test.failure.Err) || len(nodes) != test.want || len(slices.Compact(nodes)) != test.want {
					t.Errorf("got %v from nodes %v, want %d different ones", err, nodes, test.want)
				}
				if heard := caller.Attempts(); len(heard) != test.want || heard[len(heard)-1].Number != test.want {
					t.Errorf("the observer heard %+v", heard)
				}
			})
		})
	}
}

func TestAReadBacksOffAfterARefusalButNotAfterALostConnection(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		for _, failure := range []transport.Reply{overloaded, closed} {
			c.Script(fakelink.Execute, fakelink.Replies(failure))
			start := time.Now()
			if err := c.Exec(read, 1); err != nil || (time.Since(start) > 0) != errors.Is(failure.Err, overloaded.Err) {
				t.Errorf("after %v: %v in %v", failure.Err, err, time.Since(start))
			}
		}
	})
}

func TestRetriesDoNotMultiplyTheLoadOfAnOutage(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, always(unavailable))
		const calls = 500
		for range calls {
			_ = c.Exec(read, 1)
		}
		if sent := len(c.Take(fakelink.Execute)); sent > calls*3/2 {
			t.Errorf("%d calls made %d requests", calls, sent)
		}
	})
}

func TestTheCallersVerdictIsFollowed(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		do := func(ctx context.Context, policy func() deliver.Verdict) error {
			c.Script(fakelink.Execute, fakelink.Replies(unavailable))
			call := c.Query(read, 1)
			call.Context = ctx
			call.Caller = &fakelink.Caller{RetryPolicy: func(int, transport.Consistency, error) deliver.Verdict { return policy() }}
			return c.Do(call).Err
		}
		err := do(t.Context(), func() deliver.Verdict {
			return deliver.Verdict{Again: true, SameNode: true, Consistency: transport.One}
		})
		if sent := c.Take(fakelink.Execute); err != nil || len(sent) != 2 || sent[1].Node != sent[0].Node || sent[1].Consistency != transport.One {
			t.Errorf("a downgrade on the same node gave %v on nodes %v", err, nodesOf(sent))
		}

		own := errors.New("the policy's")
		if err := do(t.Context(), func() deliver.Verdict { return deliver.Verdict{Err: own} }); !errors.Is(err, own) {
			t.Errorf("got %v, want the policy's error", err)
		}
		if _, ok := errors.AsType[*guard.PanicError](do(t.Context(), func() deliver.Verdict { panic("in the policy") })); !ok {
			t.Error("a panic in the policy is not the call's error")
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		err = do(ctx, func() deliver.Verdict { <-t.Context().Done(); return deliver.Verdict{} })
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("a policy that sleeps gave %v after %v", err, time.Since(start))
		}
	})
}

// hostPolicy yields its nodes in order, and records how each attempt went.
type hostPolicy struct {
	nodes []*topology.Node
	marks []error
}

func (p *hostPolicy) Next() (*topology.Node, func(error)) {
	if len(p.nodes) == 0 {
		return nil, nil
	}
	node := p.nodes[0]
	p.nodes = p.nodes[1:]
	return node, func(err error) { p.marks = append(p.marks, err) }
}

func TestTheCallersHostPolicyChoosesAndIsTold(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		nodes := c.Session.Cluster.Topology.Nodes()
		policy, call := &hostPolicy{nodes: []*topology.Node{nodes[2], nodes[0]}}, c.Query(read, 1)
		call.Caller = &fakelink.Caller{HostPolicy: policy}
		c.Script(fakelink.Execute, fakelink.Replies(unavailable))
		err := c.Do(call).Err
		if sent := nodesOf(c.Take(fakelink.Execute)); err != nil || !slices.Equal(sent, []int{2, 0}) || !slices.Equal(policy.marks, []error{unavailable.Err, nil}) {
			t.Errorf("got %v on nodes %v, with marks %v", err, sent, policy.marks)
		}
	})
}

func TestALocalRequestLeavesItsDataCentreOnlyIfNoNodeThereIsConnected(t *testing.T) {
	run(t, fakelink.Config{TwoDataCenters: true}, func(t *testing.T, c *fakelink.Cluster) {
		local := func() *engine.Call {
			call := c.Query(read, 1)
			call.Consistency, call.Caller = transport.LocalQuorum, fakelink.Retrying(10)
			return call
		}
		c.Script(fakelink.Execute, always(unavailable))
		c.Do(local())
		if nodes := nodesOf(c.Take(fakelink.Execute)); len(nodes) != 3 || slices.Max(nodes) > 2 {
			t.Errorf("tried nodes %v", nodes)
		}
		c.Script(fakelink.Execute, nil)
		for _, node := range c.Nodes[:3] {
			node.SetConnected(false)
		}
		if sent := c.Send(local()); sent.Node.DataCenter() != "dc2" {
			t.Errorf("sent to %v", sent.Node)
		}
	})
}

func TestWithNoConnectionACallFailsAtOnce(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		for _, node := range c.Nodes {
			node.SetConnected(false)
		}
		start := time.Now()
		if err := c.Exec(read, 1); !errors.Is(err, fakelink.ErrNoConnections) || time.Since(start) > 0 || !c.Session.Cluster.Sender.Lost() {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		time.Sleep(3 * time.Second)
		c.Nodes[1].SetConnected(true)
		if sent := c.Send(c.Query(write, 1)); sent.Node != c.Nodes[1] || !c.Session.Cluster.Alive() {
			t.Errorf("sent to %v", sent.Node)
		}
	})
}

func TestSpeculation(t *testing.T) {
	const delay, slow = 10 * time.Millisecond, 100 * time.Millisecond
	for _, test := range []struct {
		name, text  string
		idempotence engine.Idempotence
		want        time.Duration
	}{
		{"a marked read", read, engine.Declared, delay},
		{"an unmarked read", read, engine.Inferred, slow},
		{"an increment under the session's default", increment, engine.Assumed, slow},
	} {
		run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
			start := time.Now()
			c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
				if r.Time.Equal(start) {
					r.Sleep(slow)
				}
				return transport.Reply{}
			})
			call := c.Query(test.text, 1)
			call.Idempotence, call.Speculation = test.idempotence, fakelink.Speculation{Extra: 2, After: delay}
			if err := c.Do(call).Err; err != nil || time.Since(start) != test.want {
				t.Errorf("%s: %v after %v, want %v", test.name, err, time.Since(start), test.want)
			}
		})
	}
}

func TestSpeculationThatRunsOutOfNodesWaitsForTheOthers(t *testing.T) {
	run(t, fakelink.Config{Latency: 100 * time.Millisecond}, func(t *testing.T, c *fakelink.Cluster) {
		call := c.Query(read, 1)
		call.Idempotence, call.Speculation = engine.Declared, fakelink.Speculation{Extra: 5, After: time.Millisecond}
		if err, sent := c.Do(call).Err, c.Take(fakelink.Execute); err != nil || len(sent) != 3 {
			t.Errorf("got %v from nodes %v", err, nodesOf(sent))
		}
	})
}
