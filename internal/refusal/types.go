package refusal

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// spellings gives the CQL for names that other databases and languages have.
var spellings = map[string]string{
	"string": "text", "char": "text", "integer": "int", "long": "bigint", "short": "smallint", "bool": "boolean",
	"datetime": "timestamp", "bytes": "blob", "binary": "blob", "numeric": "decimal", "real": "float", "json": "text",
	"list": "list<...>", "set": "set<...>", "map": "map<..., ...>",
}

// holds reports whether t is or contains a kind of type. It does not look inside a UDT.
func holds(t cql.Type, kind cql.TypeKind) bool {
	return t.Kind == kind || t.Kind != cql.UDT && slices.ContainsFunc(t.Args, func(arg cql.Type) bool { return holds(arg, kind) })
}

// columnTypes checks the columns or fields that a statement declares.
func (r *reviewer) columnTypes() {
	d := r.Definition
	if i := firstRepeat(d.Columns, func(c cql.ColumnDefinition) string { return c.Name }); i >= 0 && !d.IfColumn {
		r.refuse(d.Columns[i].Span, "keep one of the two", "%s is declared twice", d.Columns[i].Name)
	}
	for _, column := range d.Columns {
		r.inTurn(func() { r.dataType(column, column.Type, false) }, r.onCassandra(func() { r.outermost(column) }))
		if match := ycqlType.FindStringSubmatch(r.Text[column.Span.Start:column.Span.End]); match != nil && r.cassandra && !holds(column.Type, cql.UDT) {
			r.userType(column, strings.ToLower(match[1]))
		}
	}
}

// ycqlType finds, after a column's name, the names that the parser reads as YCQL's numbers.
var ycqlType = regexp.MustCompile(`(?i)^\w+(?:\s+|[\w\s<,]*[<,]\s*)(integer|real)\b`)

// outermost checks what depends on whether a type is that of a column or of a field.
func (r *reviewer) outermost(column cql.ColumnDefinition) {
	t, isField := column.Type, r.Definition.Object == cql.TypeObject
	udt, _ := r.catalog.Type(r.Keyspace, t.Name)
	switch {
	case isField && t.Kind == cql.Counter:
		r.refuse(column.Span, "use bigint", "a type cannot hold the counter %s", column.Name)
	case t.Kind != cql.UDT || t.Frozen:
	case isField:
		r.refuse(column.Span, "write frozen<"+t.Name+">", "%s must be frozen inside another type", t.Name)
	case r.Kind == cql.Create && slices.ContainsFunc(udt.Args, cql.Type.MultiCell):
		r.refuse(column.Span, "write frozen<"+t.Name+">", "%s must be frozen, since it holds a collection that is not", t.Name)
	}
}

// dataType checks t, which is all or part of a column's type. Frozen says that what holds t is.
func (r *reviewer) dataType(column cql.ColumnDefinition, t cql.Type, frozen bool) {
	switch {
	case t.Kind == cql.UDT:
		r.userType(column, t.Name)
	case t.Kind == cql.JSONB && r.cassandra:
		r.refuse(column.Span, "use text, or lint with --server ycql", "Cassandra has no jsonb type")
	case t.Kind == cql.Vector && (!r.cassandra || r.version < 5):
		r.refuse(column.Span, "use frozen<list<float>>", "only Cassandra 5 and later have vectors")
	case t.Frozen && len(t.Args) == 0 && t.Kind != cql.Custom:
		r.refuse(column.Span, "leave out frozen", "only a collection, tuple or user-defined type can be frozen")
	case r.cassandra && (t.Kind == cql.SetOf || t.Kind == cql.Map) && t.Args[0].Kind == cql.Duration:
		r.refuse(column.Span, "use a list", "durations have no order, so cannot be the elements of a set or the keys of a map")
	}
	frozen = frozen || t.Frozen
	for _, arg := range t.Args {
		switch {
		case arg.Kind == cql.Counter && t.Kind != cql.Vector:
			r.refuse(column.Span, "use bigint", "%s cannot hold counters", column.Name)
		case arg.MultiCell() && !frozen && r.isKnown(arg):
			r.refuse(column.Span, "write "+Spell(t), "what %s holds must be frozen", column.Name)
		default:
			r.dataType(column, arg, frozen)
		}
	}
}

// isKnown is false for a name that may be a misspelt simple type.
func (r *reviewer) isKnown(t cql.Type) bool {
	_, known := r.catalog.Type(r.Keyspace, t.Name)
	return known || t.Kind != cql.UDT
}

func (r *reviewer) userType(column cql.ColumnDefinition, name string) {
	_, known := r.catalog.Type(r.Keyspace, name)
	switch {
	case known:
	case r.cassandra && spellings[name] != "":
		r.missing(column.Span, cql.TypeObject, name)
		r.review.Refusals[len(r.review.Refusals)-1].Fix = "write " + spellings[name]
	default:
		r.missing(column.Span, cql.TypeObject, name)
	}
}
