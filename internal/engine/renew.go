package engine

import (
	"context"
	"errors"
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
	wholeGate = 1 << 30
)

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

func (p passage) enter(ctx context.Context, share int64) error {
	for i, at := range p {
		if err := gates[at].Acquire(ctx, share); err != nil {
			p[:i].leave(share)
			return err
		}
	}
	return nil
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
func exchange(ctx context.Context, link Link, node *topology.Node, m *Message) (reply Reply) {
	p := make(passage, 0, 16)
	for e := range m.editions {
		at := uint8(e.hash + maphash.Comparable(recentSeed, node))
		if i, found := slices.BinarySearch(p, at); !found {
			p = slices.Insert(p, i, at)
		}
	}
	if len(p) == 0 {
		return link.Send(ctx, node, m)
	}
	for range 4 {
		if err := p.enter(ctx, 1); err != nil {
			return Reply{Err: err, Class: fault.Cancelled, Unprepared: true}
		}
		seen := p.renewals()
		if reply = p.send(ctx, link, node, m, 1); !errors.Is(reply.Err, ErrForgotten) {
			return reply
		}
		drain, cancel := context.WithTimeout(ctx, drainTime)
		err := p.enter(drain, wholeGate)
		if cancel(); err != nil {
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
	reply.Err = ErrStale
	return reply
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
