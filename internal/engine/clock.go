package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/server"
)

// gocql's write delay keeps one caller's requests about a millisecond apart, and
// programs rely on that without knowing: Cassandra's clock ticks in milliseconds,
// and so does a timestamp column. The wrapper removes the delay, so it restores
// the spacing for the requests whose result depends on it.

const clockTick = time.Millisecond

// lastClientStamp is when the process last sent a write with its own timestamp,
// as the time since processStart. It is not kept for each cluster, since two sets
// of connections can lead to the same one.
var (
	lastClientStamp atomic.Int64
	processStart    = time.Now()
)

// usesServerClock reports whether the server's clock stamps or orders any part of a statement.
func usesServerClock(parsed *cql.Statement, parts []*dml.Statement, kind server.Kind) bool {
	// YCQL orders writes and list items by a clock that never gives the same time twice.
	coarse := kind != server.YCQL
	if !parsed.Kind.IsDML() {
		return coarse
	}
	for _, part := range parts {
		if part.ReadsClock() || coarse && (part.Conditional || part.EditsList()) {
			return true
		}
	}
	return false
}

// serverStamped reports whether the coordinator's clock decides the call's place among other writes.
func (c *Call) serverStamped() bool {
	if !c.DefaultTimestamp && !c.selects() && c.session.Cluster.Topology.Kind() != server.YCQL {
		return true
	}
	for i := range c.bound {
		if c.bound[i].plan.shape.usesServerClock {
			return true
		}
	}
	return false
}

// awaitServerClock holds a call back until the server's clock has passed every
// write that was acknowledged before the call began.
func (c *Call) awaitServerClock(start time.Time) error {
	if !c.session.Cluster.spec.SkipsWriteDelay {
		return nil
	}
	now := start.Sub(processStart)
	if !c.serverStamped() {
		if !c.selects() {
			lastClientStamp.Store(int64(now))
		}
		return nil
	}
	// On gocql the earlier write was delayed too, after it was stamped. That second
	// tick is what tolerates a server whose clock is slightly behind the client's.
	wait := min(max(clockTick, time.Duration(lastClientStamp.Load())+2*clockTick-now), 2*clockTick)
	return sleep(c.Context, wait)
}

// awaitClientClock keeps a write that is keyed or stamped by the present
// millisecond from returning within it, where the caller's next write would collide with it.
func (c *Call) awaitClientClock() {
	if !c.session.Cluster.spec.SkipsWriteDelay || c.bulk() {
		return
	}
	now := time.Now().UnixMilli()
	collides := c.Timestamp == now || c.Timestamp == now*1000
	for i := range c.bound {
		for _, part := range c.bound[i].plan.shape.parts {
			collides = collides || part.HoldsMillisecond(c.bound[i].values, now)
		}
	}
	if collides {
		time.Sleep(time.Until(time.UnixMilli(now + 1)))
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
