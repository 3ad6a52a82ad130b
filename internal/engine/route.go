package engine

import (
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// locate sets the call's route, by the first statement that names one partition.
func (c *Call) locate() {
	c.route.Local = isLocal(c.Consistency)
	c.route.Ordered = c.Consistency == serial || c.Consistency == localSerial || c.serverStamped()
	c.route.RingOrder = c.RingOrder && c.session.Cluster.Topology.Kind() != server.YCQL
	for _, b := range c.bound {
		c.route.Ordered = c.route.Ordered || b.plan.shape.conditional
		c.route.AnyReplica = c.Consistency == one && b.plan.shape.reads
	}
	if !c.session.Cluster.routes(c.settings) {
		return
	}
	var partBuffer [4][]byte
	var typeBuffer [4]cql.Type
	for _, b := range c.bound {
		s := b.plan.shape
		for i, part := range s.parts {
			key, table := part.Partition, s.tables[i]
			if s.indexKey != nil {
				key, table = s.indexKey, s.index
			}
			parts, types, ok := partitionKey(key, b.values, partBuffer[:0], typeBuffer[:0], s.kind == server.YCQL)
			if c.RoutingKey != nil {
				parts, types, ok = append(parts[:0], c.RoutingKey), append(types[:0], cql.Type{Kind: cql.Blob}), true
			}
			if ok {
				c.route.Table = table
				if c.route.Position, c.route.Known = position(s.kind, parts, types); c.route.Known {
					return
				}
			}
		}
	}
	// As in gocql, a statement that was not analysed is taken to be in the session's keyspace.
	if cluster := c.session.Cluster; c.RoutingKey != nil && c.Target() == nil && cluster.Topology.Kind() == server.Cassandra {
		replication := cluster.Schema.Replication(c.session.Keyspace)
		c.route.Table = cluster.Topology.Table(c.session.Keyspace, "", replication)
		c.route.Position, c.route.Known = route.Token([][]byte{c.RoutingKey}), true
	}
}

func isLocal(consistency uint16) bool {
	return consistency == localOne || consistency == localQuorum || consistency == localSerial
}

// routes reports whether requests go to replicas.
func (c *Cluster) routes(settings *check.Settings) bool {
	return !settings.Disabled(guard.Routing) && !c.spec.RoundRobin
}

func partitionKey(key []dml.Restriction, values dml.Values, parts [][]byte, types []cql.Type, typed bool) ([][]byte, []cql.Type, bool) {
	parts, ok := dml.Key(parts, key, values)
	if typed {
		for _, r := range key {
			types = append(types, r.Column.Type)
		}
	}
	return parts, types, ok && len(parts) > 0
}

// position returns a key's token on Cassandra, and its hash on YCQL.
func position(kind server.Kind, parts [][]byte, types []cql.Type) (int64, bool) {
	switch kind {
	case server.Cassandra:
		return route.Token(parts), true
	case server.YCQL:
		hash, ok := route.PartitionHash(parts, types)
		return int64(hash), ok
	}
	return 0, false
}

// Partition is a partition key, by column, with its table.
type Partition struct {
	Keyspace, Table string
	Parts           [][]byte // nil if the key is not known
	Types           []cql.Type
}

// Partition returns the first partition that an analysed call names for
// certain, or else only its first table.
func (c *Call) Partition() Partition {
	for _, b := range c.bound {
		for _, part := range b.plan.shape.parts {
			if parts, types, ok := partitionKey(part.Partition, b.values, nil, nil, true); ok {
				return Partition{part.Keyspace, part.Table.Name, parts, types}
			}
		}
	}
	if target := c.Target(); target != nil {
		return Partition{Keyspace: target.Keyspace, Table: target.Table.Name}
	}
	return Partition{}
}

// Replicas returns the nodes that hold a running call's partition, if they are known.
func (c *Call) Replicas() []*topology.Node {
	picker := c.session.Cluster.Topology.Pick(c.route)
	return picker.Replicas()
}
