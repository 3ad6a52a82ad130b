package breaker

import (
	"context"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/guard"
)

// TicksPerStall is how often Tick is called in the time that makes a stall.
const TicksPerStall = 4

// Node is the breaker of one node, which also opens when the node falls silent.
// It is safe for concurrent use, but only one goroutine may call Tick, NeedsWitness and Turned.
type Node struct {
	*Breaker
	settings guard.Breaker
	// MayMove, if set, says whether a stall ends the context that Stalled gave. It is set before any other use.
	MayMove func() bool

	answered  atomic.Bool  // since the last tick
	abandoned atomic.Bool  // a caller has given up since the last answer
	streak    atomic.Int32 // of failures
	stall     atomic.Pointer[stall]
	probing   atomic.Bool

	silentTicks int
	wasOut      bool
}

// stall is the next stall of a node. Its context ends when it begins.
type stall struct {
	ctx   context.Context
	begin context.CancelFunc
}

func newStall() *stall {
	ctx, cancel := context.WithCancel(context.Background())
	return &stall{ctx, cancel}
}

// NewNode returns a closed breaker.
func NewNode(settings guard.Breaker) *Node {
	n := &Node{Breaker: New(settings, 1), settings: settings}
	n.stall.Store(newStall())
	return n
}

// Settings returns what the breaker was made with.
func (n *Node) Settings() guard.Breaker { return n.settings }

// Stalled returns a context that ends when the node next stalls, or nil if
// the breaker is not closed, in which case the node was a last resort.
func (n *Node) Stalled() context.Context {
	// In this order, a stall between the two lines ends the context that is returned.
	if stalled := n.stall.Load().ctx; n.State() == Closed {
		return stalled
	}
	return nil
}

// Answered records a sign of life, even if it was an error.
func (n *Node) Answered() {
	if !n.answered.Load() {
		n.answered.Store(true)
	}
}

// Abandoned records that a caller stopped waiting. That is no failure, but without
// it callers with short deadlines would hide a silence.
func (n *Node) Abandoned() { n.abandoned.Store(true) }

// Count records how a request went. Unlike a table, a node has others to stand
// in for it, so a run of failures is enough to open its breaker.
func (n *Node) Count(outcome Outcome) {
	n.count(outcome)
	if outcome == Success && n.streak.Load() != 0 {
		n.streak.Store(0)
	}
	if outcome == Failure && int(n.streak.Add(1)) >= n.settings.MinRequests {
		n.streak.Store(0)
		n.trip()
	}
}

// suspectTicks is the silence after which a node is probed. It counts as longer only once another node has answered.
const suspectTicks = TicksPerStall/2 + 1

// NeedsWitness reports whether the node is silent, and no other has answered to show that the fault is its own.
func (n *Node) NeedsWitness() bool { return n.silentTicks == suspectTicks && n.State() == Closed }

// Tick looks for a stall, given whether requests are outstanding and whether another
// node has answered since the last tick. Counting ticks and not time keeps a pause
// of this process from being held against the node.
//
// If it returns a function, the caller sends the node a probe and passes it the
// outcome. Halfway to a stall, that tells a silent node from a slow query.
func (n *Node) Tick(outstanding, othersAnswer bool) (probed func(Outcome)) {
	switch {
	case n.answered.Swap(false):
		n.silentTicks = 0
		n.abandoned.Store(false)
	case !outstanding && !n.abandoned.Load():
		n.silentTicks = 0
	case n.silentTicks != suspectTicks || othersAnswer:
		n.silentTicks++
	}
	if n.silentTicks == TicksPerStall+1 { // the first tick may have come just after the request
		n.trip()
		stall := n.stall.Swap(newStall())
		if n.MayMove == nil || n.MayMove() {
			stall.begin()
		}
	}
	suspect := n.silentTicks >= suspectTicks
	if n.State() == Closed && !suspect || n.probing.Load() {
		return nil
	}
	pass, ok := n.Allow()
	if !ok {
		return nil
	}
	n.probing.Store(true)
	return func(outcome Outcome) {
		if outcome == Success {
			n.Answered()
		}
		pass.Done(outcome)
		n.probing.Store(false)
	}
}

// Turned reports whether the breaker is closed, and whether that is news since the last call.
func (n *Node) Turned() (closed, changed bool) {
	closed = n.State() == Closed
	changed, n.wasOut = closed == n.wasOut, !closed
	return closed, changed
}
