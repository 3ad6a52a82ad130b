package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Spec says how to open a set of connections.
type Spec struct {
	Driver    *Driver
	Connector Connector
	Tuning    Tuning
	Contacts  []string
	Locality  topology.Locality
	// RoundRobin is set if the caller's host policy asks for no routing.
	RoundRobin bool
	// SkipsWriteDelay is set if requests are sent sooner than the caller's config would send them.
	SkipsWriteDelay bool
	// Timeout is the driver's, or zero for none. Planning takes no longer.
	Timeout time.Duration
}

// Tuning is the part of a policy that belongs to connections, and so is taken
// from the session that opens them.
type Tuning struct {
	Flushing, FastReconnect bool
	Server                  server.Kind
}

// Cluster is one set of connections, with all that is known through them. It is
// safe for concurrent use.
type Cluster struct {
	Topology *topology.Topology
	Schema   *schema.Cache

	spec      Spec
	guard     *check.Guard // of the session that opened it
	link      atomic.Pointer[Link]
	keyspaces keyspaceLinks
	planner   *planner
	breakers  breaker.Tables
	budget    *breaker.Budget
	lost      atomic.Bool // the last request found no connection

	ctx        context.Context // ends with Close
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// Connect opens a set of connections. Its error is the driver's.
func Connect(spec Spec, guard *check.Guard) (*Cluster, error) {
	c := &Cluster{spec: spec, guard: guard, budget: breaker.NewBudget()}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.Topology = topology.New(topology.Config{Locality: spec.Locality, Contacts: spec.Contacts, Kind: spec.Tuning.Server}, c)
	c.Schema = schema.NewCache(c.ctx, c, c.Topology.Kind, spec.Timeout)
	c.planner = newPlanner(c)

	link, err := spec.Connector.Connect(c, "")
	if err != nil {
		c.cancel()
		return nil, err
	}
	c.link.Store(&link)

	ctx, cancel := c.limit(c.ctx)
	defer cancel()
	whole := c.Topology.Discover(ctx)
	c.Schema.Version(ctx)
	c.background.Go(func() { c.Topology.Follow(c.ctx, whole) })
	c.background.Go(c.keepTime)
	c.watchNodes()
	return c, nil
}

// limit bounds work that the caller did not ask for.
func (c *Cluster) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.spec.Timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.spec.Timeout)
}

func (c *Cluster) keepTime() {
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticks:
			c.keyspaces.closeIdle()
			c.redial()
			c.Schema.Tick()
		}
	}
}

// redial has the driver connect again to nodes that it believes are up. It does
// so only when asked to send something there, which the picker avoids.
func (c *Cluster) redial() {
	for _, node := range c.Topology.Nodes() {
		if node.Host.IsUp() && !node.Connected() {
			c.probe(node, time.Second)
		}
	}
}

// Link returns the shared driver session, or nil while it connects.
func (c *Cluster) Link() Link {
	if link := c.link.Load(); link != nil {
		return *link
	}
	return nil
}

// Alive reports whether requests can be sent.
func (c *Cluster) Alive() bool {
	return !c.lost.Load() && slices.ContainsFunc(c.Topology.Nodes(), (*topology.Node).Connected)
}

// Close closes every connection and waits for the background work to end.
func (c *Cluster) Close() {
	c.cancel()
	c.background.Wait()
	c.Link().Close()
}

// DriverName names the wrapped driver.
func (c *Cluster) DriverName() string { return c.spec.Driver.Name }

// Contacts returns the configured hosts.
func (c *Cluster) Contacts() []string { return slices.Clone(c.spec.Contacts) }
