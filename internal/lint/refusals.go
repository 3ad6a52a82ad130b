package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// refusal is a reason why the server would not run a statement. Only certain ones are given.
type refusal struct {
	span                cql.Span
	table, message, fix string
}

func refusalsOfBlock(s *cql.Statement, kind server.Kind) []refusal {
	switch {
	case s.Kind == cql.Batch && kind == server.YCQL:
		return []refusal{{span: s.Span, message: "YCQL has no BEGIN BATCH", fix: "use the driver's Batch, or BEGIN TRANSACTION"}}
	case s.Kind == cql.Transaction && kind == server.Cassandra:
		return []refusal{{span: s.Span, message: "Cassandra has no transaction blocks", fix: "use BEGIN BATCH, or lint with --server ycql"}}
	case s.YCQLOnly != (cql.Span{}) && s.YCQLOnly.Start < s.Span.End && kind == server.Cassandra:
		return []refusal{{span: s.YCQLOnly, message: "only YCQL has this syntax", fix: "check for a missing comma or AS, or lint with --server ycql"}}
	}
	return nil
}

func refusalOfTable(s *dml.Statement) refusal {
	return refusal{s.Span, qualified(s), "there is no table " + qualified(s), "check the spelling, or add the file that creates it"}
}

type reviewer struct {
	*dml.Statement
	kind  server.Kind
	found []refusal
}

func (r *reviewer) refuse(span cql.Span, fix, format string, args ...any) {
	r.found = append(r.found, refusal{span, qualified(r.Statement), fmt.Sprintf(format, args...), fix})
}

func refusals(s *dml.Statement, kind server.Kind) []refusal {
	r := reviewer{Statement: s, kind: kind}
	switch {
	case s.Definition != nil:
		r.definition()
	case s.Schema == nil || !s.Kind.IsDML() || !r.columnsExist():
	case s.Kind == cql.Select:
		r.read()
	default:
		r.write()
	}
	return r.found
}

func (r *reviewer) definition() {
	d := r.Definition
	if d.Object == cql.ViewObject && r.kind == server.YCQL {
		r.refuse(r.Span, "use an index with INCLUDE", "YCQL has no materialized views")
	}
	if d.Object != cql.TableObject {
		return
	}
	// counters records, by whether it is a counter, a column outside the key.
	counters := map[bool]string{}
	if r.Kind == cql.Alter && r.Schema != nil {
		for name, column := range r.Schema.Columns {
			isCounter := column.Type.Kind == cql.Counter
			if (column.Kind == schema.Regular || column.Kind == schema.Static) && name > counters[isCounter] {
				counters[isCounter] = name
			}
		}
	}
	for _, column := range d.Columns {
		isCounter := column.Type.Kind == cql.Counter
		switch {
		case column.Type.Kind == cql.JSONB && r.kind == server.Cassandra:
			r.refuse(column.Span, "use text, or lint with --server ycql", "Cassandra has no jsonb type")
		case slices.Contains(d.PartitionKey, column.Name) || slices.Contains(d.Clustering, column.Name):
			if isCounter {
				r.refuse(column.Span, "use bigint", "the counter %s cannot be part of the primary key", column.Name)
			}
		case counters[!isCounter] != "":
			r.refuse(column.Span, "keep the counters in a table of their own, with the same key",
				"%s and %s cannot share a table, since only one is a counter", counters[!isCounter], column.Name)
			return
		default:
			counters[isCounter] = column.Name
		}
	}
}

func (r *reviewer) columnsExist() bool {
	exists := func(span cql.Span, names ...string) {
		for _, name := range names {
			if name != "" && r.Schema.Columns[name] == nil {
				r.refuse(span, "check the spelling; a name with capitals needs double quotes", "%s has no column %s", r.Schema.Name, name)
			}
		}
	}
	for _, selector := range r.Selectors {
		exists(selector.Span, selector.Column)
	}
	for _, assignment := range r.Assignments {
		exists(assignment.ColumnSpan, assignment.Column)
	}
	for _, relation := range r.Where {
		exists(relation.Span, relation.Columns...)
	}
	return len(r.found) == 0
}

// restriction returns the first relation on a column, outside token().
func (r *reviewer) restriction(column *schema.Column) *cql.Relation {
	for i := range r.Where {
		if relation := &r.Where[i]; relation.Function == "" && slices.Contains(relation.Columns, column.Name) {
			return relation
		}
	}
	return nil
}

// gap refuses a restriction on a clustering column unless those before it are fixed.
func (r *reviewer) gap(fix string) bool {
	var open *schema.Column
	for _, column := range r.Schema.Clustering {
		relation := r.restriction(column)
		switch {
		case open != nil && relation != nil && !slices.Contains(relation.Columns, open.Name):
			r.refuse(relation.Span, "restrict "+open.Name+" with = or IN"+fix,
				"the clustering column %s is restricted, but %s before it is not fixed", column.Name, open.Name)
			return true
		case open == nil && (relation == nil || relation.Op != cql.Eq && relation.Op != cql.In):
			open = column
		}
	}
	return false
}

func (r *reviewer) indexed(names []string) bool {
	return slices.ContainsFunc(r.Schema.Indexes, func(index schema.Index) bool {
		return slices.ContainsFunc(index.Columns, func(name string) bool { return slices.Contains(names, name) })
	})
}

func (r *reviewer) read() {
	key := strings.Join(check.Names(r.Schema.PartitionKey), ", ")
	usesIndex := slices.ContainsFunc(r.Where, func(relation cql.Relation) bool { return len(relation.Columns) == 0 || r.indexed(relation.Columns) })
	if len(r.OrderBy) > 0 && r.Partition == nil && !r.indexed(r.OrderBy) && (r.kind == server.Cassandra || !usesIndex) {
		r.refuse(r.Span, "restrict the partition key ("+key+") with = or IN, or sort in the application", "ORDER BY only sorts within partitions, and none is named")
		return
	}
	// YCQL filters without being told to.
	if r.kind != server.Cassandra || r.AllowFiltering || usesIndex || r.gap(", or keep a second table in the other order") {
		return
	}
	for _, relation := range r.Where {
		column := r.Schema.Columns[relation.Columns[0]]
		if relation.Function == "" && (r.Partition == nil || column.Kind == schema.Regular || column.Kind == schema.Static) {
			r.refuse(relation.Span, "restrict the whole partition key ("+key+") and then only clustering columns, or keep a second table keyed by "+column.Name,
				"restricting %s needs ALLOW FILTERING here", column.Name)
			return
		}
	}
}

func (r *reviewer) write() {
	if r.Kind == cql.Insert {
		for _, column := range r.Schema.Columns {
			if column.Type.Kind == cql.Counter {
				r.refuse(r.Span, "use UPDATE with SET c = c + ?", "a counter table takes no INSERT")
				return
			}
		}
	}
	for _, relation := range r.Where {
		for _, name := range relation.Columns {
			if kind := r.Schema.Columns[name].Kind; kind == schema.Regular || kind == schema.Static {
				r.refuse(relation.Span, "name the rows by their key, and test other columns with IF", "the WHERE of a write takes only key columns, and %s is not one", name)
				return
			}
		}
	}
	if r.JSON || r.Kind == cql.Delete && r.Partition != nil && r.gap("") {
		return
	}
	required := r.Schema.PartitionKey
	if slices.ContainsFunc(r.Writes, func(w dml.Write) bool { return w.Target.Kind == schema.Regular }) {
		required = slices.Concat(required, r.Schema.Clustering)
	}
	for _, column := range required {
		if r.restriction(column) == nil && !slices.ContainsFunc(r.Assignments, func(a cql.Assignment) bool { return a.Column == column.Name }) {
			r.refuse(r.Span, "give each of "+strings.Join(check.Names(required), ", "), "the key column %s is missing", column.Name)
			return
		}
	}
}
