package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// A text that is ours alone (see draft.tag) is prepared again only while no other
// request for it is on its way to that node, since that one could meet new types.
// Taking a new text would be as safe, but Cassandra admits to a full cache only
// what it has seen before.

const (
	// drainTime is how long a renewal waits for other requests, before a new text is taken.
	drainTime = 250 * time.Millisecond
	// passTime is how long a request waits for a renewal, before it steps down.
	passTime  = 25 * time.Millisecond
	wholeGate = 1 << 30
)

// errBusy has one call step down, and leaves the text to the others.
var errBusy = fmt.Errorf("%w, or another request is finding out", ErrStale)

// editions count the texts that a statement has had. Statements may share one,
// which only makes them more careful.
type editions struct {
	present atomic.Uint32
	// Requests for the texts below this one have gone unanswered, and may yet arrive.
	firstSettled atomic.Uint32
}

// edition is one of them.
type edition struct {
	*editions
	number uint32
	hash   uint64
}

func (e *edition) unsettle() {
	for old := e.firstSettled.Load(); old <= e.number && !e.firstSettled.CompareAndSwap(old, e.number+1); {
		old = e.firstSettled.Load()
	}
}

// gate is shared by the requests for a text at a node, and held whole for a renewal.
type gate struct {
	*semaphore.Weighted
	renewals atomic.Uint32
}

var gates = func() (all [256]*gate) {
	for i := range all {
		all[i] = &gate{Weighted: semaphore.NewWeighted(wholeGate)}
	}
	return all
}()

// passage is the gates that one message must pass, in ascending order.
type passage []uint8

// enter reports false if ctx ends first, or if a gate stays shut for longer than limit.
func (p passage) enter(ctx context.Context, share int64, limit time.Duration) bool {
	for i, at := range p {
		if gates[at].TryAcquire(share) {
			continue
		}
		wait, cancel := context.WithTimeout(ctx, limit)
		err := gates[at].Acquire(wait, share)
		if cancel(); err != nil {
			p[:i].leave(share)
			return false
		}
	}
	return true
}

func (p passage) leave(share int64) {
	for _, at := range p {
		gates[at].Release(share)
	}
}

func (p passage) renewals() (sum uint32) {
	for _, at := range p {
		sum += gates[at].renewals.Load()
	}
	return sum
}

// exchange is Link.Send, with the renewal of texts that the node has forgotten.
func exchange(ctx context.Context, link Link, node *topology.Node, m *Message) Reply {
	p := make(passage, 0, 16)
	for e := range m.editions {
		at := uint8(e.hash + uint64(e.number) + maphash.Comparable(recentSeed, node))
		if i, found := slices.BinarySearch(p, at); !found {
			p = slices.Insert(p, i, at)
		}
	}
	if len(p) == 0 {
		return link.Send(ctx, node, m)
	}
	for range 4 {
		pass, drain := m.patience(ctx)
		if !p.enter(ctx, 1, pass) {
			return turnedAway(ctx, errBusy)
		}
		seen := p.renewals()
		if reply := p.send(ctx, link, node, m, 1); !errors.Is(reply.Err, ErrForgotten) {
			return reply
		}
		if !p.enter(ctx, wholeGate, drain) {
			if drain < drainTime {
				return turnedAway(ctx, errBusy)
			}
			if p.renewals() != seen {
				continue
			}
			break
		}
		if p.renewals() != seen { // so it may be prepared by now
			p.leave(wholeGate)
			continue
		}
		if !m.settled() {
			p.leave(wholeGate)
			break
		}
		for _, at := range p {
			gates[at].renewals.Add(1)
		}
		renewal := *m
		renewal.Renew = true
		return p.send(ctx, link, node, &renewal, wholeGate)
	}
	return turnedAway(ctx, ErrStale)
}

// patience returns how long m waits to pass a gate, and to have it alone. Most
// of a deadline is left for the caller's own text.
func (m *Message) patience(ctx context.Context) (pass, drain time.Duration) {
	if m.ScanPage || m.Statements[0].Original.captured != nil {
		return time.Minute, drainTime // these cannot step down
	}
	if deadline, ok := ctx.Deadline(); ok {
		spare := time.Until(deadline) / 4
		return min(passTime, spare), min(drainTime, spare)
	}
	return passTime, drainTime
}

func turnedAway(ctx context.Context, cause error) Reply {
	if err := ctx.Err(); err != nil {
		return Reply{Err: err, Class: fault.Cancelled, Unprepared: true}
	}
	return Reply{Err: cause, Class: fault.Permanent, Unprepared: true}
}

// send leaves the passage once the request is answered or given up.
func (p passage) send(ctx context.Context, link Link, node *topology.Node, m *Message, share int64) Reply {
	defer p.leave(share)
	reply := link.Send(ctx, node, m)
	if reply.Class == fault.Broken || reply.Class == fault.Cancelled {
		for e := range m.editions {
			e.unsettle()
		}
	}
	return reply
}

func (m *Message) editions(yield func(*edition) bool) {
	for i := range m.Statements {
		if d := m.Statements[i].Description; d != nil && d.edition != nil && !yield(d.edition) {
			return
		}
	}
}

func (m *Message) settled() bool {
	for e := range m.editions {
		if e.number < e.firstSettled.Load() {
			return false
		}
	}
	return true
}
