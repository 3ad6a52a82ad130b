package refusal

import (
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

func (r *reviewer) index() {
	if r.Schema == nil {
		r.inTurn(r.onCassandra(r.indexForm), func() { r.missing(r.Table.Span, cql.TableObject, r.Table.Name) })
		return
	}
	r.inTurn(r.onCassandra(r.indexForm), r.indexColumns, r.onCassandra(r.indexTarget))
}

func (r *reviewer) indexForm() {
	switch d := r.Definition; {
	case d.Unique || len(d.Include) > 0 || len(r.Where) > 0:
		r.refuse(r.Span, "lint with --server ycql", "Cassandra has no unique, covering or partial indexes")
	case d.Custom && d.Using == "":
		r.refuse(r.Span, "add USING 'sai', or leave out CUSTOM", "a custom index needs a class")
	case len(d.Targets) != 1 && (d.Using == "" || isSAI(d)):
		r.refuse(r.Span, "create one index for each column, or lint with --server ycql", "an index takes one column")
	default:
		for _, option := range d.Options {
			if option.Name != "options" {
				r.refuse(option.Span, "leave it out, or lint with --server ycql", "an index has no property %s", option.Name)
			}
		}
	}
}

func isSAI(d *cql.Definition) bool {
	return strings.EqualFold(d.Using, "sai") || strings.HasSuffix(d.Using, "StorageAttachedIndex")
}

func (r *reviewer) indexColumns() {
	names := slices.Clone(r.Definition.Include)
	for _, target := range r.Definition.Targets {
		names = append(names, target.Column)
	}
	for _, name := range names {
		r.existing(name)
	}
}

func (r *reviewer) indexTarget() {
	d := r.Definition
	if len(d.Targets) != 1 {
		return
	}
	target := d.Targets[0]
	column := r.Schema.Columns[target.Column]
	t, refuse := column.Type, func(fix, why string) { r.refuse(target.Span, fix, "%s cannot be indexed %s", column.Name, why) }
	switch {
	case r.Schema.View || hasCounters(r.Schema):
		refuse("keep a second table keyed by it", "in a view or a counter table")
	case !r.fresh && !d.IfNotExists && r.catalog.Duplicate(r.Schema, d) != "":
		refuse("leave this one out", "in the same way as by "+r.catalog.Duplicate(r.Schema, d))
	case column.Kind == schema.PartitionKey && len(r.Schema.PartitionKey) == 1:
		refuse("leave out the index", "since it is the whole partition key")
	case holds(t, cql.Duration):
		refuse("store a number of seconds", "since durations have no order")
	case t.Kind == cql.UDT && !t.Frozen:
		refuse("declare it frozen", "unless it is frozen")
	case t.IsCollection() && t.Frozen:
		if target.Function != "full" && r.version <= LatestCassandra {
			refuse("write FULL("+column.Name+")", "by its elements, since it is frozen")
		}
	case target.Function == "full", target.Function != "" && !t.IsCollection(), (target.Function == "keys" || target.Function == "entries") && t.Kind != cql.Map:
		refuse("name the column alone", "with "+strings.ToUpper(target.Function)+"(), since it is of type "+Spell(t))
	}
}
