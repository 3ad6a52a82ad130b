package engine

import (
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// findIndexKey routes a SELECT by the index that serves it. A YCQL index has
// tablets of its own, and the server names it as the table of the markers.
func (s *shape) findIndexKey() {
	d := s.description
	if s.kind != server.YCQL || !s.reads || s.entries[0] == nil || d.Table == s.parts[0].Table.Name {
		return
	}
	part, name := s.parts[0], d.Table
	if len(d.Markers) == 0 {
		name = part.LikelyIndex()
	}
	// The server's word also covers a jsonb path, but is missing beside a literal and in protocol 3.
	for _, i := range d.KeyMarkers {
		column := &schema.Column{Type: d.Markers[i].Type}
		s.indexKey = append(s.indexKey, dml.Restriction{Column: column, Choices: []dml.Operand{{Term: s.parsed.Markers[i]}}})
	}
	if s.indexKey == nil {
		s.indexKey = part.IndexKey(name)
	}
	if s.indexKey != nil {
		s.index = s.cluster.Topology.Table(part.Keyspace, name, s.entries[0].Replication)
	}
}
