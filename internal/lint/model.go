package lint

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/refusal"
	"github.com/cqlguard/cqlguard/internal/rule"
)

var (
	// fewValues matches the columns that by custom hold one of a handful of values.
	fewValues = regexp.MustCompile(`(?i)^(gender|sex|status|severity|priority)$`)
	// bucketName matches those that by custom cut a series into parts.
	bucketName = regexp.MustCompile(`(?i)bucket|shard|period|window|slot|partition|chunk|segment|epoch|yymm|ymd|(^|_)(date|time|minute|hour|day|week|month|quarter|year)|(day|date|hour|month)$`)
)

// model applies the rules about a table's design to a CREATE or ALTER TABLE.
func (l *Linter) model(s *dml.Statement) (problems []Problem) {
	d := s.Definition
	raise := func(r *rule.Rule, span cql.Span, message string) {
		problems = append(problems, l.Raise(r, cql.Name{Keyspace: s.Keyspace, Name: s.Table.Name}, span, message)...)
	}
	if grace, _ := d.Option("gc_grace_seconds"); grace.Value == "0" {
		raise(rule.ZeroGrace, grace.Span, "with gc_grace_seconds = 0, a replica that misses a delete brings the data back")
	}
	if s.Kind == cql.Alter && s.Schema != nil {
		for _, column := range d.Columns {
			if old := l.catalog.Dropped(s.Schema, column.Name); old != nil && s.Schema.Columns[column.Name] == nil && !old.Type.Equal(column.Type) {
				raise(rule.ColumnRetyped, column.Span, column.Name+" was dropped as "+refusal.Spell(old.Type)+", and old data may be read as the new type")
			}
		}
	}
	if s.Kind != cql.Create {
		return problems
	}

	columns := map[string]cql.ColumnDefinition{}
	for _, column := range d.Columns {
		columns[column.Name] = column
	}
	// Without clustering columns, a small key makes an ordinary lookup table.
	hasMany := func(name string) bool {
		kind := columns[name].Type.Kind
		return kind != cql.Bool && (len(d.Clustering) == 0 || !fewValues.MatchString(name) && (kind != cql.TinyInt || len(d.PartitionKey) > 1))
	}
	isBucket := func(name string) bool { return isTime(columns[name].Type) || bucketName.MatchString(name) }
	key := strings.Join(d.PartitionKey, ", ")
	switch {
	case !slices.ContainsFunc(d.PartitionKey, hasMany):
		raise(rule.TinyPartitionKey, columns[d.PartitionKey[0]].Span, "the partition key ("+key+") has very few values, so a few nodes hold all the data")
	case len(d.Clustering) == 0 || slices.ContainsFunc(d.PartitionKey, isBucket) || l.expires(s):
	case columns[d.Clustering[0]].Type.Kind == cql.Timestamp || columns[d.Clustering[0]].Type.Kind == cql.TimeUUID:
		raise(rule.UnboundedPartition, columns[d.Clustering[0]].Span, "the rows of each ("+key+") are ordered by time and never expire, so a partition only grows")
	}
	return problems
}

func isTime(t cql.Type) bool { return t.Kind == cql.Date || t.Kind == cql.Timestamp }

// expires reports whether a new table has a TTL, gets one from a later migration,
// or has the compaction that is meant for writes that carry one.
func (l *Linter) expires(s *dml.Statement) bool {
	ttl, _ := s.Definition.Option("default_time_to_live")
	compaction, _ := s.Definition.Option("compaction")
	final := l.history.final.Lookup(s.Keyspace, s.Table.Name)
	return cmp.Or(ttl.Value, "0") != "0" || final != nil && final.DefaultTTL > 0 || strings.Contains(compaction.Entries["class"], "TimeWindow")
}
