package registry

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/topology"
)

const (
	// maxLoginAge is how long one login through the seeds vouches for new sessions.
	maxLoginAge = 2 * time.Second
	// A session that finds the login older than renewLoginAge starts the next, so
	// that a steady flow of sessions never waits for one.
	renewLoginAge = time.Second
	// membersTimeout bounds a read of the cluster's nodes.
	membersTimeout = 5 * time.Second
)

// Connector is an engine.Connector whose connections can be shared.
type Connector interface {
	engine.Connector
	// Login resolves the seeds, logs in to one and disconnects. Its error is the one
	// that the driver's CreateSession would give.
	Login(ctx context.Context, cluster *engine.Cluster) (NodeID, error)
}

// NodeID is a node's host id and broadcast address. A cluster restored from
// another's backup can have the same ids, and a new cluster the same addresses.
type NodeID struct{ HostID, Address string }

// errOutdated says that a set must take no more sessions. It never reaches a caller.
var errOutdated = errors.New("the connections no longer stand for their config")

// loginCheck proves, for the sessions that join a set, that their credentials
// still log in and their seeds still lead to its cluster. It is safe for concurrent use.
type loginCheck struct {
	ctx     context.Context
	cancel  context.CancelFunc
	attempt func(context.Context) error

	mu      sync.Mutex
	proven  time.Time // when the latest successful login began
	pending *login
}

type login struct {
	began time.Time
	done  chan struct{}
	err   error
}

func newLoginCheck(proven time.Time, attempt func(context.Context) error) *loginCheck {
	ctx, cancel := context.WithCancel(context.Background())
	return &loginCheck{ctx: ctx, cancel: cancel, attempt: attempt, proven: proven}
}

// verify returns nil once a login has succeeded that began at most maxLoginAge
// before the call. An error is always from a login that began after it.
func (c *loginCheck) verify() error {
	now := time.Now()
	for {
		c.mu.Lock()
		age := now.Sub(c.proven)
		if age > renewLoginAge && c.pending == nil {
			c.pending = &login{began: time.Now(), done: make(chan struct{})}
			go c.run(c.pending)
		}
		pending := c.pending
		c.mu.Unlock()
		if age <= maxLoginAge {
			return nil
		}
		<-pending.done
		if pending.err != nil && !pending.began.Before(now) {
			return pending.err
		}
	}
}

func (c *loginCheck) run(l *login) {
	defer close(l.done)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	l.err = c.attempt(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending, c.proven = nil, l.began
	if l.err != nil {
		c.proven = time.Time{}
	}
}

// close ends a login that is under way, and waits for it. No verify may follow.
func (c *loginCheck) close() {
	c.cancel()
	c.mu.Lock()
	pending := c.pending
	c.mu.Unlock()
	if pending != nil {
		<-pending.done
	}
}

// loginTo returns an attempt for a loginCheck. It gives errOutdated if the seeds
// lead to a node that the cluster does not list.
func loginTo(cluster *engine.Cluster, connector Connector) func(context.Context) error {
	var members map[NodeID]bool
	return func(ctx context.Context) error {
		node, err := connector.Login(ctx, cluster)
		if err != nil {
			return err
		}
		if !members[node] {
			members = readMembers(ctx, cluster)
		}
		if !members[node] {
			return errOutdated
		}
		return nil
	}
}

// readMembers asks one node for itself and its peers. A read that fails leaves
// nodes out, which at worst costs new connections.
func readMembers(ctx context.Context, cluster *engine.Cluster) map[NodeID]bool {
	ctx, cancel := context.WithTimeout(ctx, membersTimeout)
	defer cancel()
	picker := cluster.Topology.Pick(topology.Route{Home: true})
	node := picker.Next()
	if node == nil {
		return nil
	}
	members := map[NodeID]bool{}
	for _, text := range []string{"SELECT host_id, broadcast_address FROM system.local", "SELECT host_id, peer FROM system.peers"} {
		_, _ = cluster.SelectOn(ctx, node, text, nil, func(scan func(...any)) {
			var id string
			var address net.IP
			scan(&id, &address)
			members[NodeID{id, address.String()}] = true
		})
	}
	return members
}
