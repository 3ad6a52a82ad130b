// Package refusal says why a server would not run a statement. It gives only
// reasons that are certain, and never quotes a literal.
package refusal

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// LatestCassandra is the newest major version whose rules are known.
const LatestCassandra = 5

// Server is what statements are judged for.
type Server struct {
	Kind server.Kind
	// Version is Cassandra's major version. Zero means LatestCassandra.
	Version int
	// Fresh judges each CREATE as if its object did not exist yet.
	Fresh bool
}

// Refusal is one reason.
type Refusal struct {
	Span         cql.Span
	Table        string
	Message, Fix string
	// Missing is set if the reason is an object that the catalog lacks, which is
	// certain only if the catalog is complete.
	Missing *Object
}

// Object names a table, view, type, index or keyspace.
type Object struct {
	Kind           cql.Object
	Keyspace, Name string
}

func (o Object) String() string {
	if o.Keyspace == "" || o.Name == "" || o.Kind == cql.KeyspaceObject {
		return o.Name
	}
	return o.Keyspace + "." + o.Name
}

var nouns = map[cql.Object]string{
	cql.KeyspaceObject: "keyspace", cql.TableObject: "table", cql.TypeObject: "type", cql.IndexObject: "index", cql.ViewObject: "view",
}

// Slot is a place for one value: a marker, or a column of the result.
type Slot struct {
	Name string   // of the column or clause
	Type cql.Type // Custom if unknown
}

// Review is the outcome for one statement.
type Review struct {
	Refusals []Refusal
	// Markers has an entry for each of the statement's markers.
	Markers []Slot
}

// Judge reviews a statement, given its parts from check.Resolve.
func Judge(parsed *cql.Statement, parts []*dml.Statement, catalog *ddl.Catalog, target Server) Review {
	review := Review{Markers: make([]Slot, len(parsed.Markers))}
	begin := func(part *dml.Statement) *reviewer {
		return &reviewer{part, &review, catalog, target.Kind == server.Cassandra, cmp.Or(target.Version, LatestCassandra), target.Fresh}
	}
	if target.Kind == server.Cassandra && parsed.YCQLOnly != (cql.Span{}) && parsed.YCQLOnly.Start < parsed.Span.End {
		begin(&dml.Statement{Statement: parsed}).refuse(parsed.YCQLOnly, "check for a missing comma or AS, or lint with --server ycql", "only YCQL has this syntax")
	}
	if parsed.Kind == cql.Batch || parsed.Kind == cql.Transaction {
		begin(&dml.Statement{Statement: parsed}).block(parts)
	}
	for _, part := range parts {
		begin(part).statement()
	}
	return review
}

// reviewer judges one statement, or one part of a batch.
type reviewer struct {
	*dml.Statement
	review    *Review
	catalog   *ddl.Catalog
	cassandra bool
	version   int
	fresh     bool
}

func (r *reviewer) refuse(span cql.Span, fix, format string, args ...any) {
	table := Object{cql.TableObject, r.Keyspace, r.Table.Name}
	r.review.Refusals = append(r.review.Refusals, Refusal{Span: span, Table: table.String(), Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (r *reviewer) missing(span cql.Span, kind cql.Object, name string) {
	if templated(name) {
		return
	}
	object := Object{kind, r.Keyspace, name}
	r.refuse(span, "check the spelling, or add the file that creates it", "there is no %s %s", nouns[kind], object)
	r.review.Refusals[len(r.review.Refusals)-1].Missing = &object
}

// inTurn runs checks until one refuses, since each takes the earlier ones for granted.
func (r *reviewer) inTurn(checks ...func()) {
	before := len(r.review.Refusals)
	for _, check := range checks {
		check()
		if len(r.review.Refusals) > before {
			return
		}
	}
}

// onCassandra marks a check whose rule YCQL does not share, or is not known to.
func (r *reviewer) onCassandra(check func()) func() {
	if r.cassandra {
		return check
	}
	return func() {}
}

func (r *reviewer) statement() {
	switch {
	case r.Kind == cql.Use || schema.IsSystem(r.Keyspace):
	case r.Definition != nil:
		r.definition()
	case r.Kind == cql.Truncate:
		if r.catalog.Lookup(r.Keyspace, r.Table.Name) == nil {
			r.missing(r.Span, cql.TableObject, r.Table.Name)
		}
	case templated(r.Text[r.Span.Start:r.Table.Span.Start]) || templated(r.Text[r.Table.Span.End:r.Span.End]):
	case r.Schema == nil:
		r.inTurn(r.clauses, func() { r.missing(r.Span, cql.TableObject, r.Table.Name) })
	case r.Kind == cql.Select:
		r.inTurn(r.clauses, r.columnsExist, r.relations, r.onCassandra(r.selectors), r.order, r.onCassandra(r.grouping), r.onCassandra(r.filtering))
	default:
		r.inTurn(r.clauses, r.columnsExist, r.writable, r.assignments, r.relations, r.rows, r.onCassandra(r.deletedColumns), r.conditions)
	}
}

const spellingFix = "check the spelling; a name with capitals needs double quotes"

func (r *reviewer) columnsExist() {
	exist := func(span cql.Span, names ...string) {
		for _, name := range names {
			if name != "" && r.Schema.Columns[name] == nil {
				r.refuse(span, spellingFix, "%s has no column %s", r.Schema.Name, name)
			}
		}
	}
	for _, selector := range r.Selectors {
		exist(selector.Span, selector.Columns...)
	}
	for _, assignment := range r.Assignments {
		exist(assignment.ColumnSpan, assignment.Column)
	}
	for _, relation := range slices.Concat(r.Where, r.Conditions) {
		if relation.Op == cql.OtherOp {
			// A later name may be a value that lost its quotes, which must not be shown.
			exist(relation.Span, relation.Columns[:min(1, len(relation.Columns))]...)
		} else {
			exist(relation.Span, relation.Columns...)
		}
	}
	exist(r.Span, r.OrderBy...)
}

func isKey(column *schema.Column) bool {
	return column.Kind == schema.PartitionKey || column.Kind == schema.Clustering
}

func hasCounters(t *schema.Table) bool {
	for _, column := range t.Columns {
		if column.Type.Kind == cql.Counter {
			return true
		}
	}
	return false
}

// firstRepeat returns the index of the first item whose name came before, or -1.
func firstRepeat[T any](items []T, name func(T) string) int {
	seen := map[string]bool{}
	for i, item := range items {
		if seen[name(item)] {
			return i
		}
		seen[name(item)] = true
	}
	return -1
}

func itself(name string) string { return name }
