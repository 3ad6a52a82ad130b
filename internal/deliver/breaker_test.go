package deliver_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// firstReplica makes calls take replicas in ring order, and returns the one that key 1 then goes to.
func firstReplica(c *fakelink.Cluster) *fakelink.Node {
	c.Session.SetDefaults(func(o *engine.Options) { o.RingOrder = true })
	return c.Send(c.Query(read, 1)).Node
}

// keepBusy has the other nodes answer requests until the test ends.
func keepBusy(t *testing.T, c *fakelink.Cluster) {
	go func() {
		for k := 0; t.Context().Err() == nil; k++ {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			call := c.Query(increment, k)
			call.Context = ctx
			c.Do(call)
			<-ctx.Done()
			cancel()
		}
	}()
}

func TestAReadLeavesAStalledNodeWhichLaterGetsItsTrafficBack(t *testing.T) {
	for _, cancellable := range []bool{false, true} {
		run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
			stalled, call := firstReplica(c), c.Query(read, 1)
			stalled.SetLatency(time.Hour)
			keepBusy(t, c)
			if cancellable {
				call.Context = t.Context()
			}
			answeredBy := func(call *engine.Call) *fakelink.Node {
				reply := c.Do(call)
				if reply.Err != nil {
					t.Fatal(reply.Err)
				}
				return fakelink.NodeOf(reply.Page.Node)
			}
			start := time.Now()
			if node := answeredBy(call); node == stalled || time.Since(start) > time.Second {
				t.Errorf("%v answered after %v", node, time.Since(start))
			}
			start = time.Now()
			if node := answeredBy(c.Query(write, 1)); node == stalled || time.Since(start) > 0 {
				t.Errorf("the next write went to %v, and took %v", node, time.Since(start))
			}
			stalled.SetLatency(0)
			time.Sleep(4 * time.Second)
			if node := answeredBy(c.Query(read, 1)); node != stalled {
				t.Errorf("%v still stands in for %v", node, stalled)
			}
		})
	}
}

func TestAWriteWaitsForAStalledNode(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		firstReplica(c).SetLatency(3 * time.Second)
		start := time.Now()
		c.Send(c.Query(write, 1))
		if time.Since(start) != 3*time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestASlowQueryOnALiveNodeIsNoStall(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
			r.Sleep(5 * time.Second)
			return transport.Reply{}
		})
		start := time.Now()
		c.Send(c.Query(read, 1))
		if time.Since(start) != 5*time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestANodeThatKeepsFailingIsAvoided(t *testing.T) {
	for _, test := range []struct {
		failure transport.Reply
		disable []guard.Feature
		avoided bool
	}{{overloaded, nil, true}, {unavailable, nil, true}, {overloaded, []guard.Feature{guard.NodeBreaker}, false}} {
		run(t, fakelink.Config{Policy: guard.Policy{Disable: test.disable}}, func(t *testing.T, c *fakelink.Cluster) {
			sick := firstReplica(c)
			c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
				if r.Node == sick {
					return test.failure
				}
				return transport.Reply{}
			})
			for range 30 {
				if err := c.Exec(read, 1); err != nil {
					t.Fatal(err)
				}
			}
			if nodes := nodesOf(c.Take(fakelink.Execute)); slices.Contains(nodes[len(nodes)-4:], sick.Index) == test.avoided {
				t.Errorf("with %v from %v and %v disabled, requests went to %v", test.failure.Err, sick, test.disable, nodes)
			}
		})
	}
}

func TestATablesBreakerRefusesRequestsOnlyUnderFailFast(t *testing.T) {
	for _, failFast := range []bool{false, true} {
		run(t, fakelink.Config{Policy: guard.Policy{Breaker: guard.Breaker{FailFast: failFast}}}, func(t *testing.T, c *fakelink.Cluster) {
			c.Script(fakelink.Execute, always(unavailable))
			for range 40 {
				_ = c.Exec(write, 1)
			}
			c.Script(fakelink.Execute, nil)
			if _, refused := errors.AsType[*guard.BreakerOpenError](c.Exec(write, 1)); refused != failFast {
				t.Errorf("fail-fast is %v, and refused is %v", failFast, refused)
			}
			if err := errors.Join(c.Exec(read, 1), c.Exec(increment, 1)); err != nil {
				t.Errorf("other traffic got %v", err)
			}
			var open []string
			for name, state := range c.Session.Cluster.Sender.Breakers() {
				if state != breaker.Closed {
					open = append(open, name.Subject)
				}
			}
			if found := c.Findings(guard.BreakerOpen); len(found) != 1 || !slices.Equal(open, []string{"ks.t"}) {
				t.Errorf("findings %v, open breakers %v", found, open)
			}
			time.Sleep(3 * time.Second)
			c.Send(c.Query(write, 1))
		})
	}
}

func TestACallersOwnMistakesOpenNoBreaker(t *testing.T) {
	run(t, fakelink.Config{Policy: guard.Policy{Breaker: guard.Breaker{FailFast: true}}}, func(t *testing.T, c *fakelink.Cluster) {
		refusal := fakelink.Fail(fault.CodeUnauthorized, "no")
		c.Script(fakelink.Execute, always(refusal))
		for range 100 {
			if err := c.Exec(write, 1); !errors.Is(err, refusal.Err) {
				t.Fatal(err)
			}
		}
	})
}
