package standin

import (
	"bytes"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/route"
)

// chooseIndex returns the table or index that serves a SELECT. A partial index
// also wins over the table if both can be read by their partition keys.
func (p *plan) chooseIndex() *table {
	if p.fixes(p.table.primaryKey()) || slices.ContainsFunc(p.Where, boundsHash) {
		return p.table
	}
	for _, index := range p.table.indexes {
		partial := len(index.predicate) > 0
		if p.fixes(index.partitionKey()) && p.implies(index.predicate) && (partial || !p.fixes(p.table.partitionKey())) {
			return index
		}
	}
	return p.table
}

// implies reports whether the WHERE clause repeats each relation of an index's
// predicate. Only a constant matches, whatever is later bound to a marker.
func (p *plan) implies(predicate []cql.Relation) bool {
	for _, needed := range predicate {
		same := func(r cql.Relation) bool {
			return r.Op == needed.Op && slices.Equal(r.Columns, needed.Columns) && r.Value != nil && r.Value.Source == needed.Value.Source
		}
		if !slices.ContainsFunc(p.Where, same) {
			return false
		}
	}
	return true
}

// checkUnique refuses a row's new state if another row has the same values in a unique index.
func (t *table) checkUnique(changed *row) error {
	for _, index := range t.indexes {
		if !index.definition.Unique || !changed.live() {
			continue
		}
		for other := range t.scan(&row{}, route.MaxHash) {
			differs := func(c cql.IndexTarget) bool { return !bytes.Equal(t.get(changed, c.Column), t.get(other, c.Column)) }
			if t.order(changed, other) != 0 && !slices.ContainsFunc(index.definition.Targets, differs) {
				return qlError(executionError, "Duplicate value disallowed by unique index %s", index.name)
			}
		}
	}
	return nil
}

// withRows returns a copy of an index that holds the matching rows of its table, in the index's order.
func (t *table) withRows(matches func(*row) bool) *table {
	index := *t
	index.buckets = map[int][]*row{}
	index.columns = slices.Concat(t.primaryKey(), t.base.columns) // the table may have gained some
	for r := range t.base.scan(&row{}, route.MaxHash) {
		if !matches(r) {
			continue
		}
		var key [][]byte
		for _, c := range t.primaryKey() {
			key = append(key, t.base.get(r, c.name))
		}
		index.row(key).cells = r.cells
	}
	return &index
}
