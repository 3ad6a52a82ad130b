package engine

import (
	"context"
	"errors"
	"sync"
	"time"
)

// errStalled is shown to observers, but is never a call's result.
var errStalled = errors.New("cqlguard: the node has stalled, so the read was moved to another")

// maxEscapes bounds the nodes that one read leaves, since the fault may be this host's own link.
const maxEscapes = 2

// stallOf returns a channel that closes when the walk's node stalls, or nil if the
// attempt should wait regardless. A write must, since it may yet be applied.
func (d *delivery) stallOf(ctx context.Context, w *walk) <-chan struct{} {
	b := w.node.Breaker.Load()
	if b == nil || w.escapes >= maxEscapes || d.call.own || d.custom != nil || !d.call.rereads() || !d.picker.HasChoice() {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < mergeLag {
		return nil
	}
	return b.Stalled()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// mergeLag is how long a merger waits before it starts to listen. Most requests
// are over by then, and have cost neither a goroutine nor an allocation.
const mergeLag = 20 * time.Millisecond

// merger closes done once either of two channels has closed.
type merger struct {
	a, b           <-chan struct{}
	done, released chan struct{}
	timer          *time.Timer
}

var mergers = sync.Pool{New: func() any {
	m := &merger{done: make(chan struct{}), released: make(chan struct{})}
	m.timer = time.AfterFunc(time.Hour, m.listen)
	return m
}}

func merge(a, b <-chan struct{}) *merger {
	m := mergers.Get().(*merger)
	m.a, m.b = a, b
	m.timer.Reset(mergeLag)
	return m
}

func (m *merger) listen() {
	select {
	case <-m.a:
	case <-m.b:
	case <-m.released:
		return
	}
	close(m.done)
}

func (m *merger) release() {
	if m.timer.Stop() {
		mergers.Put(m)
	} else {
		close(m.released)
	}
}
