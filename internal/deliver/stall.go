package deliver

import (
	"context"
	"errors"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// errStalled is shown to observers, but is never a request's result.
var errStalled = errors.New("cqlguard: the node has stalled, so the read was moved to another")

// maxStalls bounds the nodes that one read leaves, since the fault may be this host's own link.
const maxStalls = 2

// exchangeUnlessStalled gives up a read if its node stalls. A write has to wait, since it may yet be applied.
func (d *delivery) exchangeUnlessStalled(ctx context.Context, s *sequence, r *transport.Request) transport.Reply {
	stalled := d.stallOf(s)
	if stalled == nil {
		return d.exchange(ctx, s.node, r)
	}
	var either context.Context
	if ctx.Done() == nil {
		either = stallContext{stalled, ctx}
	} else {
		cancellable, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(stalled, cancel)()
		either = cancellable
	}
	reply := d.exchange(either, s.node, r)
	if reply.Class == fault.Cancelled && ctx.Err() == nil {
		return transport.Reply{Err: errStalled, Class: fault.Broken}
	}
	return reply
}

// stallOf returns a context that ends when the node stalls, or nil if the attempt should wait regardless.
func (d *delivery) stallOf(s *sequence) context.Context {
	b := s.node.Breaker.Load()
	if b == nil || s.stalls >= maxStalls || d.request.Route.Home || d.custom != nil || !d.mayReadAgain() || !d.picker.HasChoice() {
		return nil
	}
	return b.Stalled()
}

// stallContext has the values of a context that never ends, and ends with a stall.
type stallContext struct {
	context.Context
	values context.Context
}

func (c stallContext) Value(key any) any { return c.values.Value(key) }
