package breaker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/guard"
)

var settings = guard.Breaker{Cooldown: 2 * time.Second, Window: 10 * time.Second, MinRequests: 20, FailureRatio: 0.5}

func feed(b *Breaker, outcome Outcome, count int) {
	for range count {
		if pass, ok := b.Allow(); ok {
			pass.Done(outcome)
		}
	}
}

func TestOnlySustainedFailureOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(settings, 3)
		for i, step := range []struct {
			after   time.Duration
			outcome Outcome
			count   int
			closed  bool
		}{
			{0, Neutral, 1000, true},
			{0, Success, 1000, true},
			{time.Second, Failure, 500, true}, // a burst among many successes
			{11 * time.Second, Failure, 19, true},
			{0, Failure, 1, false},
			{time.Second, Success, 100, false}, // within the cooldown
			{2 * time.Second, Neutral, 100, false},
			{0, Success, 2, false},
			{0, Failure, 1, false},
			{3 * time.Second, Success, 3, true},
			{0, Failure, 19, true},
		} {
			time.Sleep(step.after)
			if feed(b, step.outcome, step.count); (b.State() == Closed) != step.closed {
				t.Fatalf("after step %d it is %v", i, b.State())
			}
		}
	})
}

func TestASilentNodeStallsUnlessItAnswersAProbe(t *testing.T) {
	for _, outstanding := range []bool{true, false} {
		for _, answers := range []bool{true, false} {
			n := NewNode(settings)
			stalled := n.Stalled().Done()
			for range 2 * TicksPerStall {
				if !outstanding {
					n.Abandoned()
				}
				if probed := n.Tick(outstanding, true); probed != nil && answers {
					probed(Success)
				}
			}
			released := false
			select {
			case <-stalled:
				released = true
			default:
			}
			if released == answers || (n.State() == Closed) != answers {
				t.Errorf("outstanding %v, answers %v: it is %v, and released is %v", outstanding, answers, n.State(), released)
			}
		}
	}
}

func TestNoNodeStallsWhileAllAreSilent(t *testing.T) {
	n := NewNode(settings)
	for range 10 * TicksPerStall {
		n.Tick(true, false)
	}
	if n.State() != Closed || !n.NeedsWitness() {
		t.Fatalf("it is %v, and needs a witness: %t", n.State(), n.NeedsWitness())
	}
	// A node that wakes a moment after the others is not taken for stalled either.
	n.Tick(true, true)
	if n.State() != Closed {
		t.Fatal("it stalled as soon as another node answered")
	}
	n.Tick(true, false)
	if n.State() == Closed {
		t.Fatal("it stayed silent after another node answered, and did not stall")
	}
}

func TestTheBudgetIsAShareOfRecentRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget()
		for _, requests := range []int{5000, 0} {
			for range requests {
				b.Earn()
			}
			retries := 0
			for b.Spend(0.1) {
				retries++
			}
			if want := freeRetries + requests/10; retries != want {
				t.Errorf("%d requests allow %d retries, want %d", requests, retries, want)
			}
			time.Sleep(budgetWindow)
		}
	})
}
