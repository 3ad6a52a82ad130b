package engine

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// hedge asks another node when one is slow, so that a stalled node holds up no plan.
type hedge struct{}

func (hedge) Attempts() int        { return 2 }
func (hedge) Delay() time.Duration { return 500 * time.Millisecond }

// ownCall returns a call for a query of the wrapper's own, which is not
// analysed, checked or observed.
func (c *Cluster) ownCall(ctx context.Context, text string, values []any) *Call {
	call := &Call{session: c.Borrow(""), own: true, step: verbatim, Options: Options{
		Context: ctx, Consistency: one, ResultMetadata: true, Idempotence: Declared, Speculation: hedge{},
	}}
	call.out = []Outgoing{{Text: text, Original: &Statement{Values: values}}}
	call.settings, call.message = c.guard.Settings(), call.newMessage(nil)
	return call
}

// Select implements schema.Source.
func (c *Cluster) Select(ctx context.Context, text string, values []any, each func(scan func(...any))) error {
	call := c.ownCall(ctx, text, values)
	return readRows(call.deliver(&call.message), each)
}

// SelectOn implements topology.Source.
func (c *Cluster) SelectOn(ctx context.Context, node *topology.Node, text string, values []any, each func(scan func(...any))) (fault.Class, error) {
	reply := c.Link().Send(ctx, node, &c.ownCall(ctx, text, values).message)
	return reply.Class, readRows(reply, each)
}

func readRows(reply Reply, each func(scan func(...any))) (err error) {
	if reply.Err != nil {
		return reply.Err
	}
	defer Recover(&err)
	for range reply.Page.NumRows() {
		each(func(dest ...any) { reply.Page.Scan(dest...) })
	}
	return reply.Page.Close()
}

func (c *Cluster) describe(text string) Reply {
	call := c.ownCall(c.ctx, text, nil)
	call.message.Describe = true
	return call.deliver(&call.message)
}
