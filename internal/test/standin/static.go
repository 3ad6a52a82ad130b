package standin

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// A partition's static cells are in a row of their own, whose clustering key is null.

func staticColumns(d *cql.Definition) (names []string) {
	for _, c := range d.Columns {
		if c.Static {
			names = append(names, c.Name)
		}
	}
	return names
}

func (t *table) staticKey(key [][]byte) [][]byte {
	return slices.Concat(key[:t.hashed], make([][]byte, t.keys-t.hashed))
}

func (t *table) isStatic(r *row) bool { return len(t.static) > 0 && r.key[t.keys-1] == nil }

// staticCells returns nil if the partition of r has no static row.
func (t *table) staticCells(r *row) map[string]cell {
	bucket := t.buckets[r.hash/bucketWidth]
	i, found := slices.BinarySearchFunc(bucket, &row{hash: r.hash, key: t.staticKey(r.key)}, t.order)
	if !found {
		return nil
	}
	return bucket[i].cells
}

// shows reports whether a read returns r. It returns a static row only if the partition has no other.
func (t *table) shows(r *row) bool {
	if !t.isStatic(r) {
		return r.live()
	}
	partition := &row{hash: r.hash, key: r.key[:t.hashed]}
	return r.live() && !slices.ContainsFunc(t.buckets[r.hash/bucketWidth], func(other *row) bool {
		return other != r && other.live() && t.order(partition, other) == 0
	})
}

func (p *plan) writesStatic() bool {
	return p.Kind != cql.Select && slices.ContainsFunc(p.assignments(), func(a cql.Assignment) bool {
		return slices.Contains(p.table.static, a.Column)
	})
}

func (p *plan) writesOnlyStatic() bool {
	t := p.table
	return !p.Conditional && !p.fixes(t.primaryKey()) && !slices.ContainsFunc(p.assignments(), func(a cql.Assignment) bool {
		return t.position(a.Column) >= t.hashed && !slices.Contains(t.static, a.Column)
	})
}
