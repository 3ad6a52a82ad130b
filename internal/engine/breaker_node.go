package engine

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// The comment keeps the driver from preparing it, so a probe is one round trip.
const probeText = "/* cqlguard probe */ SELECT key FROM system.local"

func nodeBreakerName(node *topology.Node) telemetry.Breaker {
	return telemetry.Breaker{Kind: "node", Subject: node.Address}
}

// watchNodes gives each node a breaker, and ticks them until the cluster closes.
func (c *Cluster) watchNodes() {
	wait := c.tickNodes()
	c.background.Go(func() {
		for {
			select {
			case <-c.ctx.Done():
				return
			case <-time.After(wait):
				wait = c.tickNodes()
			}
		}
	})
}

// tickNodes returns the time until it is due again.
func (c *Cluster) tickNodes() time.Duration {
	settings := c.guard.Settings()
	for _, node := range c.Topology.Nodes() {
		switch b := node.Breaker.Load(); {
		case settings.Disabled(guard.NodeBreaker):
			node.Breaker.Store(nil)
		case b == nil || b.Settings() != settings.Breaker:
			node.Breaker.Store(breaker.NewNode(settings.Breaker))
		case node.Connected(): // otherwise a probe would fail, and put off the one that counts
			c.tickNode(node, b)
		}
	}
	return max(settings.Breaker.Stall/breaker.TicksPerStall, time.Millisecond)
}

func (c *Cluster) tickNode(node *topology.Node, b *breaker.Node) {
	// Bytes count, and not whole replies, since a large one can take long to arrive.
	if node.Load.Heard.Swap(false) {
		b.Answered()
	}
	if probed := b.Tick(node.Load.InFlight.Load() > 0); probed != nil {
		c.background.Go(func() { probed(c.probe(node, b.Settings().Stall)) })
	}
	switch closed, changed := b.Turned(); {
	case changed && closed:
		c.guard.Logger().Info("cqlguard: a node answers again, and gets its traffic back", "node", node.Address)
	case changed:
		c.guard.Logger().Warn("cqlguard: a node is failing or has stalled, so its traffic goes to others", "node", node.Address)
	}
}

func (c *Cluster) probe(node *topology.Node, patience time.Duration) breaker.Outcome {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	// A refusal, as for want of permission, shows life as well as a row does.
	if reply := c.Link().Send(ctx, node, &c.ownCall(ctx, probeText, nil).message); reply.Err == nil || reply.FromServer && !reply.Class.Transient() {
		return breaker.Success
	}
	return breaker.Failure
}

// judge tells the breaker of the walk's node what an attempt says about it.
func (w *walk) judge(c *Call, reply Reply) {
	b := w.node.Breaker.Load()
	if b == nil {
		return
	}
	if reply.Err == nil || reply.FromServer {
		b.Answered()
	}
	switch {
	case reply.Err == nil:
		b.Count(breaker.Success)
		if w.doubted != nil && w.doubted != w.node {
			c.blame(w.doubted)
		}
	case reply.Class == fault.Cancelled:
		b.Deserted()
	case reply.Class == fault.Broken, reply.Code == fault.CodeOverloaded, reply.Code == fault.CodeBootstrapping:
		b.Count(breaker.Failure)
	case reply.FromServer && reply.Class.Transient():
		w.doubted = w.node
	}
	c.announce(w.node, b)
}

func (c *Call) blame(node *topology.Node) {
	if b := node.Breaker.Load(); b != nil {
		b.Count(breaker.Failure)
		c.announce(node, b)
	}
}

// announce puts a change on the span of the first call to meet it.
func (c *Call) announce(node *topology.Node, b *breaker.Node) {
	if c.observed.operation == nil {
		return
	}
	if from, to := b.Change(); from != to {
		c.observeBreaker(nodeBreakerName(node), to)
	}
}
