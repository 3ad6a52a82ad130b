package refusal

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/schema"
)

func (r *reviewer) definition() {
	d := r.Definition
	if d.Object == cql.ViewObject && !r.cassandra {
		r.refuse(r.Span, "use an index with INCLUDE", "YCQL has no materialized views")
		return
	}
	home, exists := r.catalog.Find(d.Object, r.Keyspace, d.Name.Name)
	switch {
	case r.Kind == cql.Create && r.fresh:
		r.create()
	case r.Kind == cql.Create && exists && d.IfNotExists:
		// The server reads no further than an index's table.
		if d.Object == cql.IndexObject && r.Schema == nil {
			r.missing(r.Table.Span, cql.TableObject, r.Table.Name)
		}
	case r.Kind == cql.Create && exists && home == r.Keyspace:
		r.refuse(d.Name.Span, "use ALTER to change it, or add IF NOT EXISTS", "the %s %s already exists", nouns[d.Object], d.Name.Name)
	case r.Kind == cql.Create:
		r.create()
	case d.Object == cql.KeyspaceObject:
		r.keyspaceOptions()
	case !exists && d.IfExists:
	case !exists:
		r.missing(d.Name.Span, d.Object, d.Name.Name)
		if r.Kind == cql.Alter && d.Object == cql.TableObject {
			r.tableOptions()
		}
	case r.Kind == cql.Drop:
		r.drop(home)
	case d.Object == cql.TypeObject:
		r.inTurn(r.columnTypes, r.alterType)
	case r.Schema != nil:
		r.inTurn(r.onCassandra(r.names), r.columnTypes, r.alterTable, r.counters, r.tableOptions)
	}
}

func (r *reviewer) create() {
	r.onCassandra(r.names)()
	switch r.Definition.Object {
	case cql.KeyspaceObject:
		r.keyspaceOptions()
	case cql.TypeObject:
		r.columnTypes()
	case cql.TableObject:
		r.columnTypes()
		r.inTurn(r.primaryKey, r.counters, r.clusteringOrder)
		r.tableOptions()
	case cql.IndexObject:
		r.index()
	case cql.ViewObject:
		r.view()
	}
}

var (
	reserved = strings.Fields(`add allow alter and apply asc authorize batch begin by columnfamily create delete desc describe
		drop entries execute from full grant if in index insert into is keyspace limit materialized modify norecursive not of on or order
		primary rename revoke schema select set table to token truncate unlogged update use using view where with`)
	objectName = regexp.MustCompile(`^\w+$`)
)

func (r *reviewer) names() {
	d := r.Definition
	unreserved := func(span cql.Span, name string, quoted bool) {
		if !quoted && slices.Contains(reserved, name) {
			r.refuse(span, "choose another name, or put it in double quotes everywhere", "%s is a reserved word", name)
		}
	}
	if name := d.Name.Name; name != "" {
		unreserved(d.Name.Span, name, r.Text[d.Name.Span.End-1] == '"')
		if d.Object != cql.TypeObject && !objectName.MatchString(name) {
			r.refuse(d.Name.Span, "choose another name", "the name of a %s takes only letters, digits and underscores", nouns[d.Object])
		}
	}
	for _, column := range d.Columns {
		unreserved(column.Span, column.Name, r.Text[column.Span.Start] == '"')
	}
}

func (r *reviewer) drop(home string) {
	d := r.Definition
	if d.Object == cql.TypeObject {
		if user := r.catalog.UserOf(home, d.Name.Name); user != "" {
			r.refuse(d.Name.Span, "drop that first", "the type %s is still used by %s", d.Name.Name, user)
		}
	}
	if d.Object != cql.TableObject || !r.cassandra {
		return
	}
	if t := r.catalog.Lookup(home, d.Name.Name); t.View {
		r.refuse(d.Name.Span, "use DROP MATERIALIZED VIEW", "%s is a view", t.Name)
	} else if view := r.catalog.ViewOf(t); view != "" {
		r.refuse(d.Name.Span, "drop the view first", "%s still has the view %s", t.Name, view)
	}
}

func (r *reviewer) primaryKey() {
	d := r.Definition
	key := slices.Concat(d.PartitionKey, d.Clustering)
	if i := firstRepeat(key, itself); i >= 0 {
		r.refuse(r.Span, "name it once", "%s is in the primary key twice", key[i])
		return
	}
	undeclared := map[string]bool{}
	for _, name := range key {
		undeclared[name] = true
	}
	for _, column := range d.Columns {
		inKey := undeclared[column.Name]
		delete(undeclared, column.Name)
		switch t := column.Type; {
		case column.Static && (inKey || len(d.Clustering) == 0):
			r.refuse(column.Span, "leave out STATIC", "%s can be static only outside the key of a table with clustering columns", column.Name)
		case !inKey:
		case t.Kind == cql.Counter:
			r.refuse(column.Span, "use bigint", "the counter %s cannot be part of the primary key", column.Name)
		case t.MultiCell():
			r.refuse(column.Span, "declare it frozen<"+Spell(t)+">", "%s is not frozen, so cannot be part of the primary key", column.Name)
		case holds(t, cql.Duration) || t.Kind == cql.JSONB:
			r.refuse(column.Span, "use a type that has an order", "%s is of type %s, so cannot be part of the primary key", column.Name, Spell(t))
		}
	}
	for _, name := range key {
		if undeclared[name] {
			r.refuse(r.Span, spellingFix, "the primary key names %s, which is not a column", name)
		}
	}
}

func (r *reviewer) clusteringOrder() {
	d := r.Definition
	for i, name := range d.Order {
		switch {
		case !slices.Contains(d.Clustering, name):
			r.refuse(r.Span, "order by the columns that follow the partition key", "CLUSTERING ORDER names %s, which is not a clustering column", name)
		case r.cassandra && (i >= len(d.Clustering) || d.Clustering[i] != name):
			r.refuse(r.Span, "list them as ("+strings.Join(d.Clustering, ", ")+")", "CLUSTERING ORDER must name the clustering columns in their order")
		default:
			continue
		}
		return
	}
}

func (r *reviewer) counters() {
	d := r.Definition
	// example records, by whether it is a counter, a column outside the key.
	example := map[bool]string{}
	if r.Schema != nil {
		for name, column := range r.Schema.Columns {
			if isCounter := column.Type.Kind == cql.Counter; !isKey(column) {
				example[isCounter] = max(example[isCounter], name)
			}
		}
	}
	for _, column := range d.Columns {
		isCounter := column.Type.Kind == cql.Counter
		switch {
		case slices.Contains(d.PartitionKey, column.Name) || slices.Contains(d.Clustering, column.Name):
		case r.Schema != nil && r.Schema.Columns[column.Name] != nil:
		case example[!isCounter] != "":
			r.refuse(column.Span, "keep the counters in a table of their own, with the same key",
				"%s and %s cannot share a table, since only one is a counter", example[!isCounter], column.Name)
			return
		default:
			example[isCounter] = column.Name
		}
	}
	if ttl, _ := d.Option("default_time_to_live"); r.cassandra && example[true] != "" && strings.Trim(ttl.Value, "0") != "" {
		r.refuse(ttl.Span, "leave it out", "a counter table takes no default_time_to_live")
	}
}

func (r *reviewer) view() {
	d := r.Definition
	base := r.catalog.Lookup(r.Keyspace, d.Base.Name)
	if base == nil {
		r.missing(d.Base.Span, cql.TableObject, d.Base.Name)
		return
	}
	key := slices.Concat(d.PartitionKey, d.Clustering)
	named, added := slices.Clone(key), 0
	for _, selector := range r.Selectors {
		named = append(named, selector.Columns...)
	}
	for i, name := range named {
		if column := base.Columns[name]; column == nil {
			r.refuse(r.Span, spellingFix, "%s has no column %s", base.Name, name)
		} else if i < len(key) && !isKey(column) {
			added++
		}
	}
	whole := slices.Concat(base.PartitionKey, base.Clustering)
	if added > 1 || slices.ContainsFunc(whole, func(column *schema.Column) bool { return !slices.Contains(key, column.Name) }) {
		r.refuse(r.Span, "write to a second table from the application", "a view's key must hold its table's (%s), and at most one other column", list(whole))
	}
	r.inTurn(r.clusteringOrder, r.tableOptions)
}

// templated reports whether text holds a template's variable, which may stand for anything.
func templated(text string) bool { return ddl.Placeholder.MatchString(text) }
