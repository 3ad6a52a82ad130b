package dml

import (
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// WritesCounters reports whether s is known to update or delete counters.
func (s *Statement) WritesCounters() bool {
	if s.Kind != cql.Delete || s.Schema == nil {
		return len(s.Writes) > 0 && s.Writes[0].Target.Type.Kind == cql.Counter
	}
	for _, column := range s.Schema.Columns {
		if column.Kind == schema.Regular || column.Kind == schema.Static {
			return column.Type.Kind == cql.Counter // all are, or none
		}
	}
	return false
}
