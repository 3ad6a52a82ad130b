package standin

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/route"
)

type column struct {
	name string
	typ  cql.Type
}

// table is a table or an index. An index holds no rows: its reads filter the base table.
type table struct {
	keyspace, name string
	id             []byte
	columns        []column // the partition key, the clustering columns, then the rest
	hashed, keys   int      // how many columns the partition key and the primary key have
	static         []string
	transactional  bool
	defaultTTL     int
	version        int // statements prepared at another version are stale
	tablets        []Tablet
	base           *table          // of an index
	definition     *cql.Definition // as created
	predicate      []cql.Relation  // of a partial index
	indexes        []*table

	buckets map[int][]*row // sorted, by hash/bucketWidth
}

const bucketWidth = 64

type row struct {
	hash  int
	key   [][]byte
	cells map[string]cell // a deleted cell stays, for its timestamp
}

// rowMarker names the cell that only INSERT writes, which keeps a row without values alive.
const rowMarker = ""

type cell struct {
	value          []byte
	timestamp, ttl int64
}

func (t *table) partitionKey() []column { return t.columns[:t.hashed] }
func (t *table) primaryKey() []column   { return t.columns[:t.keys] }

// position returns a column's index, or -1.
func (t *table) position(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return c.name == name })
}

func (t *table) column(name string) (column, error) {
	if i := t.position(name); i >= 0 {
		return t.columns[i], nil
	}
	return column{}, qlError(undefinedColumn, "Column doesn't exist")
}

func (t *table) isKey(name string) bool { return t.position(name) < t.keys }

func (t *table) hash(key [][]byte) int {
	types := make([]cql.Type, t.hashed)
	for i := range types {
		types[i] = t.columns[i].typ
	}
	hash, certain := route.PartitionHash(key[:t.hashed], types)
	if !certain { // any stable hash will do, since no client can know the server's
		return int(uint16(route.Token(key[:t.hashed])))
	}
	return int(hash)
}

// order compares rows by hash and then by as much of the key as both have.
func (t *table) order(a, b *row) int {
	order := cmp.Compare(a.hash, b.hash)
	for i := 0; order == 0 && i < min(len(a.key), len(b.key)); i++ {
		if a.key[i] == nil || b.key[i] == nil { // a static row comes first in its partition
			order = cmp.Compare(len(a.key[i]), len(b.key[i]))
		} else {
			order = compare(a.key[i], b.key[i], t.columns[i].typ)
		}
	}
	return order
}

// row returns the row with this primary key, adding an empty one if there is none.
func (t *table) row(key [][]byte) *row {
	r := &row{hash: t.hash(key), key: key}
	bucket := t.buckets[r.hash/bucketWidth]
	i, found := slices.BinarySearchFunc(bucket, r, t.order)
	if found {
		return bucket[i]
	}
	r.cells = map[string]cell{}
	t.buckets[r.hash/bucketWidth] = slices.Insert(bucket, i, r)
	return r
}

// scan yields the live rows from start up to and including a hash.
func (t *table) scan(start *row, last int) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		for b := start.hash / bucketWidth; b <= last/bucketWidth; b++ {
			i, _ := slices.BinarySearchFunc(t.buckets[b], start, t.order)
			for _, r := range t.buckets[b][i:] {
				if r.hash > last || t.shows(r) && !yield(r) {
					return
				}
			}
		}
	}
}

func (t *table) get(r *row, name string) []byte {
	if i := t.position(name); i < t.keys {
		return r.key[i]
	}
	if slices.Contains(t.static, name) {
		return t.staticCells(r)[name].value
	}
	return r.cells[name].value
}

func (r *row) live() bool {
	for _, c := range r.cells {
		if c.value != nil {
			return true
		}
	}
	return false
}
