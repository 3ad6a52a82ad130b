package driver

import (
	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/adapter"
	"github.com/cqlguard/cqlguard/internal/engine"
)

// link is one driver session of a set of connections.
type link struct {
	adapter.Link
	connector *connector
	cluster   *engine.Cluster
}

// newLink returns a link that is not yet open. Each cluster has one that is shared.
func (c *connector) newLink(cluster *engine.Cluster, shared bool) *link {
	l := &link{connector: c, cluster: cluster}
	l.Topology, l.Shared, l.ReadyWithOneHost = cluster.Topology, shared, c.policy.readyWithOneHost
	if custom := c.policy.custom; custom != nil {
		l.Custom = &adapter.CustomPolicy{
			Listener: custom,
			Init:     func() { custom.Init(newSession(cluster.Borrow(c.cfg.Keyspace), &c.cfg)) },
			Pick:     func(query gocql.ExecutableQuery) NextHost { return custom.Pick(query) },
		}
	}
	return l
}

// Close implements transport.Link.
func (l *link) Close() {
	l.Link.Close()
	if l.Shared {
		l.connector.spare.close()
	}
}
