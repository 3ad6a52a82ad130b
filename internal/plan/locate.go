package plan

import (
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Partition is a partition key, by column, with its table.
type Partition struct {
	Keyspace, Table string
	Parts           [][]byte // nil if the key is not known
	Types           []cql.Type
}

// Partition returns the first partition that the statement names for certain.
func (b *Bound) Partition() (Partition, bool) {
	for _, part := range b.Shape.Parts {
		if parts, ok := dml.Key(nil, part.Partition, b.Values); ok && len(parts) > 0 {
			return Partition{part.Keyspace, part.Table.Name, parts, appendTypes(nil, part.Partition)}, true
		}
	}
	return Partition{}, false
}

// Locate returns the table and the position of the first partition that the
// statement names for certain. A routing key, if there is one, stands for that partition.
func (b *Bound) Locate(routingKey []byte) (table topology.Table, position int64, known bool) {
	s := b.Shape
	if routingKey != nil && len(s.Parts) > 0 {
		position, known = hashKey(s.Server, [][]byte{routingKey}, []cql.Type{{Kind: cql.Blob}})
	}
	for i, part := range s.Parts {
		key, table := part.Partition, s.Tables[i].Placement
		if s.routingKey != nil {
			key, table = s.routingKey, s.routingTable
		}
		if routingKey == nil {
			position, known = Position(s.Server, key, b.Values)
		}
		if known {
			return table, position, true
		}
	}
	return topology.Table{}, 0, false
}

// Position returns a partition key's token on Cassandra and its hash on YCQL, if the key is certain.
func Position(kind server.Kind, key []dml.Restriction, values dml.Values) (int64, bool) {
	var partBuffer [4][]byte
	parts, ok := dml.Key(partBuffer[:0], key, values)
	switch {
	case !ok || len(parts) == 0:
		return 0, false
	case kind != server.YCQL:
		return hashKey(kind, parts, nil)
	}
	var typeBuffer [4]cql.Type
	return hashKey(kind, parts, appendTypes(typeBuffer[:0], key))
}

func appendTypes(types []cql.Type, key []dml.Restriction) []cql.Type {
	for _, r := range key {
		types = append(types, r.Column.Type)
	}
	return types
}

func hashKey(kind server.Kind, parts [][]byte, types []cql.Type) (int64, bool) {
	switch kind {
	case server.Cassandra:
		return route.Token(parts), true
	case server.YCQL:
		hash, ok := route.PartitionHash(parts, types)
		return int64(hash), ok
	}
	return 0, false
}
