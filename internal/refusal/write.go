package refusal

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// block checks a batch or transaction block as a whole.
func (r *reviewer) block(parts []*dml.Statement) {
	switch {
	case r.Kind == cql.Batch && !r.cassandra:
		r.refuse(r.Span, "use the driver's Batch, or BEGIN TRANSACTION", "YCQL has no BEGIN BATCH")
	case r.Kind == cql.Transaction && r.cassandra:
		r.refuse(r.Span, "use BEGIN BATCH, or lint with --server ycql", "Cassandra has no transaction blocks")
	case r.TTL != nil:
		r.refuse(r.TTL.Span, "put USING TTL on each statement", "a batch takes no TTL")
	case r.cassandra:
		r.inTurn(r.clauses, func() { r.batch(parts) })
	}
}

func (r *reviewer) batch(parts []*dml.Statement) {
	for _, part := range parts {
		if part.Schema == nil || parts[0].Schema == nil {
			continue
		}
		switch counters := hasCounters(part.Schema); {
		case counters && r.BatchType == cql.Logged, !counters && r.BatchType == cql.CounterBatch, counters != hasCounters(parts[0].Schema):
			r.refuse(part.Span, "send the counters in a COUNTER batch of their own", "a batch of this kind cannot write to %s", part.Table.Name)
		case r.Conditional && part.Schema != parts[0].Schema:
			r.refuse(part.Span, "use one batch for each table", "a batch with conditions cannot span tables")
		case r.Timestamp != nil && (counters || part.Timestamp != nil):
			r.refuse(part.Span, "leave out the batch's USING TIMESTAMP", "the batch's timestamp cannot apply to this statement")
		default:
			continue
		}
		return
	}
}

func (r *reviewer) writable() {
	switch counters := hasCounters(r.Schema); {
	case r.Schema.View && r.cassandra:
		r.refuse(r.Table.Span, "write to its table", "a materialized view takes no writes")
	case counters && r.Kind == cql.Insert:
		r.refuse(r.Span, "use UPDATE with SET c = c + ?", "a counter table takes no INSERT")
	case counters && r.cassandra && (r.TTL != nil || r.Timestamp != nil || r.Conditional):
		r.refuse(r.Span, "leave it out", "a counter table takes no TTL, TIMESTAMP or IF")
	}
}

func (r *reviewer) assignments() {
	replaces := map[string]bool{}
	for i := range r.Assignments {
		a := &r.Assignments[i]
		column := r.Schema.Columns[a.Column]
		replaced, repeated := replaces[a.Column]
		switch {
		case repeated && (replaced || a.Op == cql.Set) && (r.cassandra || r.Kind == cql.Insert):
			r.refuse(a.ColumnSpan, "keep one of the two", "%s is set twice", a.Column)
		case isKey(column) && r.Kind == cql.Update:
			r.refuse(a.ColumnSpan, "insert a row with the new key, and delete the old one", "the key column %s cannot be SET", a.Column)
		case isKey(column) && isNull(a.Value):
			r.refuse(a.Span, "give it a value", "the key column %s cannot be null", a.Column)
		default:
			r.inTurn(r.onCassandra(func() { r.operation(a, column) }), func() { r.assigned(a, column) })
		}
		replaces[a.Column] = a.Op == cql.Set
	}
}

// operation checks that a column's type has the operation.
func (r *reviewer) operation(a *cql.Assignment, column *schema.Column) {
	t, possible := column.Type, false
	switch a.Op {
	case cql.Set:
		possible = t.Kind != cql.Counter
	case cql.Add, cql.Subtract:
		// Cassandra 4.1 added arithmetic on numbers and strings in conditional writes.
		possible = t.Kind == cql.Counter || t.IsCollection() && !t.Frozen || r.Conditional && len(t.Args) == 0
	case cql.Prepend:
		possible = t.Kind == cql.List && !t.Frozen
	case cql.SetElement:
		possible = (t.Kind == cql.List || t.Kind == cql.Map) && !t.Frozen
	case cql.SetField:
		possible = t.Kind == cql.UDT && !t.Frozen
	}
	switch {
	case possible:
	case t.Kind == cql.Counter:
		r.refuse(a.Span, "write "+a.Column+" = "+a.Column+" + ?", "the counter %s can only be added to or subtracted from", a.Column)
	case a.Op == cql.SetComputed:
		r.refuse(a.Span, "put a string in single quotes, or compute the value in the application", "%s cannot be set from another column", a.Column)
	default:
		r.refuse(a.Span, "set the whole column to a value", "%s is of type %s, which cannot be changed in this way", a.Column, Spell(t))
	}
}

func (r *reviewer) assigned(a *cql.Assignment, column *schema.Column) {
	switch t := column.Type; {
	case a.Op == cql.Subtract && t.Kind == cql.Map:
		r.value(a.Column, a.Value, cql.Type{Kind: cql.SetOf, Args: t.Args[:1]})
	case a.Op == cql.SetElement && (t.Kind == cql.Map || t.Kind == cql.List):
		r.subscript(column, a.Subscript)
		r.value(a.Column, a.Value, t.Args[len(t.Args)-1])
	case a.Op == cql.SetField:
		r.value(a.Column+"."+a.Field, a.Value, r.fieldOf(a.Span, column, a.Field))
	case a.Op <= cql.Prepend:
		r.value(a.Column, a.Value, t)
	}
}

func (r *reviewer) subscript(column *schema.Column, term *cql.Term) {
	key := column.Type.Args[0]
	if column.Type.Kind == cql.List {
		key = cql.Type{Kind: cql.Int}
	}
	r.value("the subscript of "+column.Name, term, key)
}

func (r *reviewer) deletedColumns() {
	for _, selector := range r.Selectors {
		switch column := r.Schema.Columns[selector.Column]; {
		case column == nil:
			r.refuse(selector.Span, "name a column", "a DELETE removes only columns, or their elements or fields")
		case isKey(column):
			r.refuse(selector.Span, "delete the whole row", "the key column %s cannot be deleted", column.Name)
		case selector.Subscript != nil && (!column.Type.IsCollection() || column.Type.Frozen), selector.Field != "" && column.Type.Frozen:
			r.refuse(selector.Span, "delete or set the whole column", "%s is of type %s, which has no parts to delete", column.Name, Spell(column.Type))
		case selector.Subscript != nil:
			r.subscript(column, selector.Subscript)
		case selector.Field != "":
			r.fieldOf(selector.Span, column, selector.Field)
		}
	}
}

// touches reports whether a write sets, deletes or tests a column of that kind.
func (r *reviewer) touches(kind schema.ColumnKind) bool {
	is := func(name string) bool { return r.Schema.Columns[name] != nil && r.Schema.Columns[name].Kind == kind }
	return slices.ContainsFunc(r.Assignments, func(a cql.Assignment) bool { return is(a.Column) }) ||
		slices.ContainsFunc(r.Selectors, func(s cql.Selector) bool { return is(s.Column) }) ||
		slices.ContainsFunc(r.Conditions, func(c cql.Relation) bool { return slices.ContainsFunc(c.Columns, is) })
}

// rows checks how a write names its rows.
func (r *reviewer) rows() {
	if r.JSON {
		return
	}
	onlyStatic := r.touches(schema.Static) && !r.touches(schema.Regular) && !r.touches(schema.Clustering)
	required := r.Schema.PartitionKey
	wholeRow := r.Kind != cql.Delete || r.cassandra && (len(r.Selectors) > 0 || r.Conditional)
	if wholeRow && !onlyStatic {
		required = slices.Concat(required, r.Schema.Clustering)
	}
	// A conditional DELETE of whole rows may test static columns alone.
	onlyStatic = onlyStatic && (r.Kind != cql.Delete || len(r.Selectors) > 0)
	r.inTurn(func() { r.keyRelations(onlyStatic) }, func() { r.wholeKey(required) }, r.onCassandra(func() { r.gap("") }))
}

func (r *reviewer) keyRelations(onlyStatic bool) {
	for _, relation := range r.Where {
		for _, name := range relation.Columns {
			switch column := r.Schema.Columns[name]; {
			case column == nil:
				continue
			case !isKey(column):
				r.refuse(relation.Span, "name the rows by their key, and test other columns with IF", "the WHERE of a write takes only key columns, and %s is not one", name)
			case !r.cassandra:
				continue
			case relation.Function != "":
				r.refuse(relation.Span, "name the partition by its key", "the WHERE of a write takes no token()")
			case relation.Op == cql.In && r.Conditional && len(relation.Value.Items) > 1:
				r.refuse(relation.Span, "send one statement for each row", "a conditional write takes no IN")
			case onlyStatic && column.Kind == schema.Clustering:
				r.refuse(relation.Span, "restrict only the partition key", "a write of static columns alone cannot restrict %s", name)
			default:
				continue
			}
			return
		}
	}
}

func (r *reviewer) wholeKey(required []*schema.Column) {
	for _, column := range required {
		relation := r.restriction(column)
		switch {
		case fixes(relation) || slices.ContainsFunc(r.Assignments, func(a cql.Assignment) bool { return a.Column == column.Name }):
			continue
		case relation == nil:
			r.refuse(r.Span, "give each of "+list(required), "the key column %s is missing", column.Name)
		default:
			r.refuse(relation.Span, "restrict it with =", "this write needs the key column %s to be fixed", column.Name)
		}
		return
	}
}

func (r *reviewer) conditions() {
	for i := range r.Conditions {
		condition := &r.Conditions[i]
		switch {
		case !r.cassandra:
			r.operands(condition)
		case condition.Op == cql.OtherOp:
			if r.version <= LatestCassandra {
				r.refuse(condition.Span, "compare a column with a value, or lint with --server ycql", "Cassandra has no condition of this form")
			}
		case isKey(r.Schema.Columns[condition.Columns[0]]):
			r.refuse(condition.Span, "restrict it in the WHERE, and use IF EXISTS", "IF cannot test the key column %s", condition.Columns[0])
		default:
			r.operands(condition)
		}
	}
}
