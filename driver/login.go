package driver

import (
	"context"
	"net"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/registry"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Login implements registry.Connector. It lets the driver begin a session as it
// would for the caller, and stops it after the control connection.
func (c *connector) Login(ctx context.Context, cluster *engine.Cluster) (node registry.NodeID, err error) {
	defer fault.Recover(&err)
	cfg := c.oneNodeConfig(c.newLink(cluster, false))
	first := &firstHost{filter: c.cfg.HostFilter, once: true}
	cfg.Hosts, cfg.HostFilter, cfg.DisableInitialHostLookup = c.cfg.Hosts, first, true

	// A topology of its own keeps this socket out of the cluster's counts. There
	// is no HostDialer to wrap, since a config with one is never shared.
	cfg.Dialer = cancellableDialer{ctx, c.dialer(topology.New(topology.Config{}, nil), false)}
	session, err := cfg.CreateSession()
	if err == nil {
		session.Close()
	}
	if host := first.host; host != nil {
		return registry.NodeID{HostID: host.HostID(), Address: host.BroadcastAddress().String()}, nil
	}
	return registry.NodeID{}, err
}

// oneNodeConfig configures a session with a control connection and one other, to one node.
func (c *connector) oneNodeConfig(l *link) *gocql.ClusterConfig {
	cfg := c.driverConfig(l, "")
	cfg.NumConns, cfg.HostFilter = 1, &firstHost{filter: c.cfg.HostFilter}
	cfg.PoolConfig.HostSelectionPolicy = gocql.RoundRobinHostPolicy()
	cfg.Events.DisableNodeStatusEvents, cfg.Events.DisableTopologyEvents = true, true
	return cfg
}

func openOnOneNode(shared *link, changes ...func(*gocql.ClusterConfig)) (*link, error) {
	l := shared.connector.newLink(shared.cluster, false)
	cfg := l.connector.oneNodeConfig(l)
	for _, change := range changes {
		change(cfg)
	}
	return l, l.Open(cfg)
}

// firstHost accepts only the first host that the caller's filter does. The driver
// asks first about the host of its control connection, once it has logged in there.
type firstHost struct {
	filter HostFilter // may be nil
	once   bool       // refuse even that host from then on

	mu   sync.Mutex
	host *HostInfo
}

func (f *firstHost) Accept(host *HostInfo) bool {
	if f.filter != nil && !f.filter.Accept(host) {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.host == nil {
		f.host = host
		return true
	}
	// With host lookup off, the driver makes up the ids of the seeds.
	return !f.once && (host.HostID() == f.host.HostID() || host.ConnectAddress().Equal(f.host.ConnectAddress()))
}

// cancellableDialer ends its dials and sockets with ctx, since CreateSession takes no context.
type cancellableDialer struct {
	ctx   context.Context
	inner Dialer
}

func (d cancellableDialer) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	conn, err := d.inner.DialContext(d.ctx, network, address)
	if err == nil {
		context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}
