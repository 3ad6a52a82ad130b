package topology

import (
	"context"
	"regexp"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/server"
)

// ycqlRelease is the Cassandra version that every YCQL server claims to be.
const ycqlRelease = "3.9-SNAPSHOT"

// detect tells the servers apart by system.partitions, which only YCQL has. A
// refusal may also be a missing permission, so the version has the last word.
func (t *Topology) detect(ctx context.Context, node *Node) server.Kind {
	const probe = "SELECT table_name FROM system.partitions WHERE keyspace_name = 'system'"
	class, _ := t.source.SelectOn(ctx, node, probe, nil, func(scan func(...any)) { scan(nil) })
	if class == fault.None {
		return server.YCQL
	}
	var release string
	switch {
	case class != fault.Permanent || t.readLocal(ctx, node, "release_version", &release) != nil:
		return server.Unknown
	case release == ycqlRelease:
		return server.YCQL
	}
	return server.Cassandra
}

// apacheRelease matches the versions of Apache Cassandra 4 and later. DataStax's
// servers add a fourth number or a build, and the others claim to be 3.x.
var apacheRelease = regexp.MustCompile(`^([4-9]|\d\d)\.\d+(\.\d+)?(-(SNAPSHOT|alpha\d*|beta\d*|rc\d*))?$`)

// identify finds out whether a server that speaks like Cassandra is Apache's own.
// It reports false if the node did not answer.
func (t *Topology) identify(ctx context.Context, node *Node) bool {
	if t.identified {
		return true
	}
	// Any role may read this table, which ScyllaDB, Amazon Keyspaces and Cosmos DB lack.
	const probe = "SELECT keyspace_name FROM system_virtual_schema.keyspaces"
	class, _ := t.source.SelectOn(ctx, node, probe, nil, func(scan func(...any)) { scan(nil) })
	var release string
	if class == fault.Permanent || class == fault.None && t.readLocal(ctx, node, "release_version", &release) == nil {
		t.apache.Store(apacheRelease.MatchString(release))
		t.identified = true
	}
	return t.identified
}

func (t *Topology) readLocal(ctx context.Context, node *Node, column string, dest any) error {
	text := "SELECT " + column + " FROM system.local WHERE key = 'local'"
	_, err := t.source.SelectOn(ctx, node, text, nil, func(scan func(...any)) { scan(dest) })
	return err
}
