package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// delivery is the attempts at one page. With speculation, several goroutines share it.
type delivery struct {
	call      *Call
	link      Link
	laterPage bool

	mu       sync.Mutex
	picker   topology.Picker
	custom   Nodes
	attempts int
}

// deliver sends a message to the best node, and to others as the policies allow.
func (c *Call) deliver(m *Message) Reply {
	table, pass, err := c.admit()
	if err != nil {
		return Reply{Err: err, Class: fault.Rejected}
	}
	reply := c.dispatch(m)
	c.settle(table, pass, reply)
	return reply
}

func (c *Call) dispatch(m *Message) Reply {
	link, done, err := c.link()
	if err != nil {
		return c.failed(err)
	}
	if done != nil {
		defer done()
	}
	c.session.Cluster.budget.Earn()
	if c.speculates() {
		d := new(delivery)
		d.begin(c, link, m)
		return d.speculate(m)
	}
	var d delivery
	d.begin(c, link, m)
	return d.run(c.Context, m)
}

func (d *delivery) begin(c *Call, link Link, m *Message) {
	d.call, d.link, d.laterPage = c, link, m != &c.message
	if c.Caller != nil {
		d.custom = c.Caller.Nodes()
	}
	if t := c.session.Cluster.Topology; c.own {
		d.picker = t.PickHome()
	} else {
		d.picker = t.Pick(c.route)
	}
}

func (d *delivery) next() (*topology.Node, func(error)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.custom != nil {
		return d.custom.Next()
	}
	return d.picker.Next(), nil
}

func (d *delivery) widen(lacksReplicas bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.picker.Widen(lacksReplicas)
}

// count records that a node was reached, and returns the attempt's number.
func (d *delivery) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.picker.Reached()
	d.attempts++
	return d.attempts
}

// walk is one goroutine's way through a delivery's nodes.
type walk struct {
	node *topology.Node
	mark func(error)
	// fallback is tried once more when no other node is left.
	fallback *topology.Node
	// doubted failed in a way that is its own fault only if another node succeeds.
	doubted *topology.Node
	escapes int // attempts that were cut short by a stall, and so do not count as tries
}

func (w *walk) advance(d *delivery) {
	if w.node, w.mark = d.next(); w.node == nil {
		w.node, w.fallback = w.fallback, nil
	}
}

func (d *delivery) run(ctx context.Context, m *Message) Reply {
	c, cluster := d.call, d.call.session.Cluster
	last := Reply{Err: cluster.spec.Driver.ErrNoConnections, Class: fault.Unreachable}
	var w walk
	for w.advance(d); w.node != nil; {
		reply, attempt := d.attempt(ctx, &w, m)
		if reply.Class == fault.Unreachable && errors.Is(reply.Err, cluster.spec.Driver.ErrNoConnections) {
			w.advance(d)
			continue
		}
		if cluster.lost.Load() {
			cluster.lost.Store(false)
		}
		w.judge(c, reply)
		if c.nextStep(reply) != c.step {
			return reply
		}
		attempt.Number = d.count()
		d.observe(attempt, reply)
		c.attempted(attempt, reply, w.mark)
		if reply.Err == nil || reply.Class == fault.Cancelled {
			return reply
		}
		if errors.Is(reply.Err, errStalled) {
			w.escapes, w.fallback = w.escapes+1, w.node
			w.advance(d)
			c.observeRetry(attempt, reply)
			continue
		}
		verdict := c.retry(ctx, attempt.Number-w.escapes, m.Consistency, reply)
		if verdict.Err != nil {
			return c.failed(verdict.Err)
		}
		if !verdict.Again {
			return reply
		}
		if reply.FromServer && !c.hasRetryPolicy() {
			w.fallback = w.node
		}
		if c.hasRetryPolicy() {
			d.widen(reply.Code == fault.CodeUnavailable && isLocal(m.Consistency) && isLocal(verdict.Consistency))
		}
		if last, m.Consistency = reply, verdict.Consistency; !verdict.SameNode {
			w.advance(d)
		}
		if w.node != nil {
			c.observeRetry(attempt, reply)
		}
	}
	if last.Class == fault.Unreachable && d.custom == nil && c.step != verbatim {
		cluster.lost.Store(true)
	}
	return last
}

// attempt makes one exchange with the walk's node.
func (d *delivery) attempt(ctx context.Context, w *walk, m *Message) (reply Reply, _ Attempt) {
	c, attempt := d.call, Attempt{Node: w.node, Start: time.Now(), LaterPage: d.laterPage}
	if m.Abort = d.stallOf(ctx, w); m.Abort != nil && ctx.Done() != nil {
		either := merge(ctx.Done(), m.Abort)
		defer either.release()
		m.Abort = either.done
	}
	if !c.own && !c.ScanPage {
		w.node.Load.LastCall.Store(attempt.Start.UnixNano())
	}
	w.node.Load.InFlight.Add(1)
	if c.rewriting == nil {
		reply = exchange(ctx, d.link, w.node, m)
	} else {
		reply = c.sendRewriting(ctx, d.link, w.node, m)
	}
	w.node.Load.InFlight.Add(-1)

	switch {
	case reply.Class != fault.Cancelled && errors.Is(reply.Err, context.Canceled) && isClosed(m.Abort):
		reply = Reply{Err: errStalled, Class: fault.Broken}
	case c.partlyUnavailable(reply), c.Batch && fault.StaleMetadata(reply.Code, reply.Class):
		reply.Class = fault.Unclear
	}
	attempt.End, attempt.Err = attempt.Start.Add(time.Since(attempt.Start)), reply.Err
	if reply.Page != nil {
		attempt.Rows = reply.Page.NumRows()
	}
	return reply, attempt
}

// attempted tells everyone who listens how an attempt went.
func (c *Call) attempted(attempt Attempt, reply Reply, mark func(error)) {
	if c.Caller != nil {
		c.Caller.Attempted(attempt)
	}
	if mark != nil && reply.Class == fault.Cancelled {
		mark(nil) // as in gocql, the caller's impatience is not held against a host
	} else if mark != nil {
		mark(reply.Err)
	}
	if reply.Class.Transient() {
		c.session.Cluster.Topology.Suspect()
	}
}

func (c *Call) speculates() bool {
	return c.Speculation != nil && c.Idempotence.Marked() && c.replayable() && c.Speculation.Attempts() > 0
}

// speculate starts a rival run after each delay, and returns the first reply.
func (d *delivery) speculate(m *Message) Reply {
	policy := d.call.Speculation
	ctx, cancel := context.WithCancel(d.call.Context)
	var runs sync.WaitGroup
	defer runs.Wait()
	defer cancel()

	replies, running := make(chan Reply), 0
	start := func() {
		rival := *m
		running++
		runs.Go(func() {
			select {
			case replies <- d.run(ctx, &rival):
			case <-ctx.Done():
			}
		})
	}
	start()
	ticker := time.NewTicker(max(policy.Delay(), 1))
	defer ticker.Stop()
	for rivals := policy.Attempts(); ; {
		select {
		case reply := <-replies:
			// A rival that found no node left has no say while another still waits.
			if running--; running == 0 || reply.Class != fault.Unreachable {
				return reply
			}
		case <-ticker.C:
			if rivals--; rivals == 0 {
				ticker.Stop()
			}
			d.call.observeRival()
			start()
		case <-ctx.Done():
			return d.call.failed(ctx.Err())
		}
	}
}
