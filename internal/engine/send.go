package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/server"
)

// step is how much of its own the wrapper puts into what it sends. A call steps
// down when the wrapper's text may be the cause of an error, so that the caller
// gets the server's answer to the caller's own.
type step uint8

const (
	tuned    step = iota // prepared, with literals lifted
	plain                // the caller's text and values, but qualified
	verbatim             // the caller's text, on connections bound to the keyspace
)

// send fetches one page, stepping down as needed.
func (c *Call) send(m *Message) Reply {
	for step := c.step; ; {
		if step != tuned {
			c.stepDown(step)
			m.Statements, m.ResultMetadata = c.out, c.needsMetadata()
		}
		if c.ScanPage && c.out[0].Description == nil && slices.ContainsFunc(c.Statements[0].Values, isEncoded) {
			return c.failed(errRangeUnprepared)
		}
		reply := c.deliver(m)
		if c.step == tuned && isStale(reply) {
			c.forgetShapes()
		}
		if step = c.nextStep(reply); step == c.step {
			return reply
		}
	}
}

// isStale reports whether the server no longer takes a text as it was described.
func isStale(reply Reply) bool {
	return !errors.Is(reply.Err, errBusy) && (errors.Is(reply.Err, ErrStale) || reply.Unprepared && reply.Class == fault.Permanent)
}

func (c *Call) stepDown(to step) {
	c.step, c.out = to, make([]Outgoing, len(c.bound))
	for i, b := range c.bound {
		c.out[i] = Outgoing{Text: b.plan.plain, Original: &c.Statements[i]}
		if to == verbatim {
			c.out[i].Text = c.Statements[i].Text
			if b.plan.needsKeyspace {
				c.out[i].Text = b.plan.plain // the same, unless gocql would drop its values
			}
		}
	}
}

// nextStep returns the step at which to send the call again, or its present one if the reply stands.
func (c *Call) nextStep(reply Reply) step {
	switch {
	case reply.Err == nil || c.step == verbatim || c.bulk():
		return c.step
	case errors.Is(reply.Err, ErrStale):
		return plain
	case !reply.FromServer || reply.Class != fault.Permanent:
		return c.step
	case c.step == tuned && c.tunedDiffers() && c.nothingApplied(reply):
		return plain
	case reply.Code == fault.CodeSyntax && c.plainDiffers():
		return verbatim // the message gives a position in the text
	}
	return c.step
}

func (c *Call) tunedDiffers() bool {
	for i, out := range c.out {
		if out.Description != nil && (out.Text != c.bound[i].plan.plain || c.Batch && len(out.Original.Values) == 0) {
			return true
		}
	}
	return false
}

func (c *Call) plainDiffers() bool {
	for i, b := range c.bound {
		if b.plan.plain != c.Statements[i].Text {
			return true
		}
	}
	return false
}

// nothingApplied reports whether sending a refused call again can do no harm.
// Cassandra validates all of a request before it writes; YCQL uses the same code
// for failures while running.
func (c *Call) nothingApplied(reply Reply) bool {
	if reply.Unprepared || reply.Code == fault.CodeSyntax {
		return true
	}
	return reply.Code == fault.CodeInvalid && c.session.Cluster.Topology.Product() == server.Cassandra
}

// forgetShapes is called when the server disagrees with what was planned.
func (c *Call) forgetShapes() {
	ctx, cancel := c.session.Cluster.limit(c.Context)
	defer cancel()
	for _, b := range c.bound {
		// A text of our own was most likely just evicted, and its successor is checked.
		if s := b.plan.shape; s.retire() && (s.edition == nil || c.bulk()) {
			s.verify(ctx)
		}
	}
}

// link returns the connections for the call's step, and a function to call when done, or nil.
func (c *Call) link() (Link, func(), error) {
	cluster := c.session.Cluster
	switch link := cluster.Link(); {
	case c.session.Closed():
		return nil, nil, cluster.spec.Driver.ErrSessionClosed
	case link == nil:
		return nil, nil, cluster.spec.Driver.ErrNoConnections
	case c.step != verbatim || c.session.Keyspace == "":
		return link, nil, nil
	}
	return cluster.keyspaceLink(c.Context, c.session.Keyspace)
}

// failed returns the reply for a call that was not sent.
func (c *Call) failed(err error) Reply {
	switch {
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return Reply{Err: err, Class: fault.Cancelled}
	case errors.Is(err, c.session.Cluster.spec.Driver.ErrNoConnections):
		return Reply{Err: err, Class: fault.Unreachable}
	}
	return Reply{Err: err, Class: fault.Permanent}
}
