package refusal

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/schema"
)

const newColumnFix = "add a column with another name, and copy the data"

func (r *reviewer) alterTable() {
	d := r.Definition
	if len(d.Order) > 0 {
		r.refuse(r.Span, "create a new table, and copy the data", "the clustering order cannot be changed")
	}
	for _, column := range d.Columns {
		r.addColumn(column)
	}
	for _, name := range d.Dropped {
		switch column := r.existing(name); {
		case column == nil:
		case isKey(column):
			r.refuse(r.Span, "create a new table, and copy the data", "the key column %s cannot be dropped", name)
		case r.cassandra && r.indexed([]string{name}):
			r.refuse(r.Span, "drop the index first", "%s has an index, so cannot be dropped", name)
		case r.cassandra && column.Type.Kind == cql.UDT && !column.Type.Frozen:
			r.refuse(r.Span, "leave the column unused", "%s is a user-defined type that is not frozen, so cannot be dropped", name)
		}
	}
	for _, rename := range d.Renamed {
		switch column := r.existing(rename.From); {
		case column == nil:
		case r.Schema.Columns[rename.To] != nil:
			r.refuse(r.Span, "choose another name", "%s already has a column %s", r.Schema.Name, rename.To)
		case r.cassandra && !isKey(column):
			r.refuse(r.Span, newColumnFix, "only key columns can be renamed, and %s is not one", rename.From)
		case r.cassandra && r.indexed([]string{rename.From}):
			r.refuse(r.Span, "drop the index first", "%s has an index, so cannot be renamed", rename.From)
		}
	}
	for _, altered := range d.Altered {
		if r.existing(altered.Name) != nil {
			r.retype(altered)
		}
	}
}

// retype refuses ALTER ... TYPE, which only early releases of Cassandra 3 have.
func (r *reviewer) retype(altered cql.ColumnDefinition) {
	if altered.Type.Kind != cql.Custom && (!r.cassandra || r.version >= 4) {
		r.refuse(altered.Span, newColumnFix, "the type of %s cannot be changed", altered.Name)
	}
}

// existing returns a column that ALTER changes, and refuses one that the table lacks.
func (r *reviewer) existing(name string) *schema.Column {
	column := r.Schema.Columns[name]
	if column == nil && !r.Definition.IfColumn {
		r.refuse(r.Span, spellingFix, "%s has no column %s", r.Schema.Name, name)
	}
	return column
}

func (r *reviewer) addColumn(column cql.ColumnDefinition) {
	switch old := r.catalog.Dropped(r.Schema, column.Name); {
	case r.Schema.Columns[column.Name] != nil:
		if !r.Definition.IfColumn {
			r.refuse(column.Span, "leave it out, or choose another name", "%s already has a column %s", r.Schema.Name, column.Name)
		}
	case column.Static && len(r.Schema.Clustering) == 0:
		r.refuse(column.Span, "leave out STATIC", "%s can be static only in a table with clustering columns", column.Name)
	case old == nil || !r.cassandra:
	case old.Type.Kind == cql.Counter:
		r.refuse(column.Span, "choose another name", "the counter %s was dropped, so cannot be added again", column.Name)
	case r.version >= 4 && (column.Static != (old.Kind == schema.Static) || !mayReplace(column.Type, old.Type)):
		r.refuse(column.Span, "choose another name", "%s was dropped as %s, so cannot be added again in another form", column.Name, Spell(old.Type))
	}
}

// mayReplace reports whether Cassandra might read a dropped column's cells as a new type.
func mayReplace(added, dropped cql.Type) bool {
	if added.MultiCell() != dropped.MultiCell() {
		return false
	}
	if added.Kind == dropped.Kind || added.Kind == cql.Blob || added.Kind == cql.Custom || added.Kind >= cql.Tuple {
		return true
	}
	alike := [][]cql.TypeKind{{cql.Text, cql.ASCII}, {cql.UUID, cql.TimeUUID}, {cql.BigInt, cql.Timestamp, cql.Time}, {cql.Date, cql.Int}}
	return slices.ContainsFunc(alike, func(kinds []cql.TypeKind) bool {
		return slices.Contains(kinds, added.Kind) && slices.Contains(kinds, dropped.Kind)
	})
}

func (r *reviewer) alterType() {
	d := r.Definition
	udt, _ := r.catalog.Type(r.Keyspace, d.Name.Name)
	if !r.cassandra || len(d.Dropped) > 0 {
		r.refuse(r.Span, "create a new type", "this server cannot change a type in this way")
		return
	}
	for _, field := range d.Columns {
		if slices.Contains(udt.Fields, field.Name) && !d.IfColumn {
			r.refuse(field.Span, "choose another name", "%s already has a field %s", udt.Name, field.Name)
		} else if ddl.Mentions(field.Type, udt.Name) {
			r.refuse(field.Span, "keep a key in its place", "the type %s cannot hold itself", udt.Name)
		}
	}
	for _, rename := range d.Renamed {
		if !slices.Contains(udt.Fields, rename.From) && !d.IfColumn {
			r.refuse(r.Span, spellingFix, "%s has no field %s", udt.Name, rename.From)
		} else if len(d.Renamed) == 1 && rename.From != rename.To && slices.Contains(udt.Fields, rename.To) {
			r.refuse(r.Span, "choose another name", "%s already has a field %s", udt.Name, rename.To)
		}
	}
	for _, altered := range d.Altered {
		r.retype(altered)
	}
}
