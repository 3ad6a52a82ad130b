package weigh

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// Batch merges statements as the server does, to give its figure for their
// size. The figure is exact except where it depends on stored data (changing a
// list by index or value), on overlapping range deletions, or on values that
// only the server computes. A statement whose table or key is unknown adds
// nothing. The zero value is empty.
type Batch struct {
	now        int64
	partitions map[uint64]*partition
}

type partition struct {
	static row
	rows   map[key]*row
	ranges map[key]struct{}
}

// never is the timestamp of something that did not happen.
const never = math.MinInt64

type row struct {
	inserted cell
	deleted  int64
	columns  map[string]*column
}

type column struct {
	multiCell bool
	deleted   int64
	cells     map[string]cell // by path
	listItems []cell
}

type cell struct {
	timestamp int64
	ttl       int
	value     []byte
	size      int
}

// beats reports whether the server keeps c rather than other.
func (c cell) beats(other cell) bool {
	switch {
	case c.timestamp != other.timestamp:
		return c.timestamp > other.timestamp
	case (c.value == nil) != (other.value == nil):
		return c.value == nil
	case c.ttl != other.ttl:
		return c.ttl > other.ttl
	}
	return bytes.Compare(c.value, other.value) > 0
}

func newRow() row {
	return row{inserted: cell{timestamp: never}, deleted: never, columns: map[string]*column{}}
}

// Add merges in one execution of s. The batch keeps references into values.
func (b *Batch) Add(s *dml.Statement, values dml.Values) {
	s = Expand(s, values)
	if s.Partition == nil {
		return
	}
	if b.partitions == nil {
		b.now, b.partitions = time.Now().UnixMicro(), map[uint64]*partition{}
	}
	stamp := cell{timestamp: b.now, ttl: ttlOf(s, values)}
	if s.Timestamp != nil {
		if given := termBytes(s.Timestamp, cql.Type{Kind: cql.BigInt}, values); len(given) == 8 {
			stamp.timestamp = int64(binary.BigEndian.Uint64(given))
		}
	}
	table := key{hash: maphash.Comparable(seed, [2]string{s.Keyspace, s.Table.Name})}
	partitions := appendKeys(nil, table, s.Partition, values)
	rows := appendKeys(nil, key{}, s.Clustering, values)
	if len(rows) == 0 {
		return
	}
	for _, k := range partitions[:min(len(partitions), maxKeys/len(rows)+1)] {
		p := b.partitions[k.hash]
		if p == nil {
			p = &partition{static: newRow(), rows: map[key]*row{}, ranges: map[key]struct{}{}}
			b.partitions[k.hash] = p
		}
		for _, clustering := range rows {
			p.add(s, values, clustering, stamp)
		}
	}
}

func (p *partition) add(s *dml.Statement, values dml.Values, clustering key, stamp cell) {
	bounds := slice(s, values)
	at := key{clustering.hash ^ bounds.hash, clustering.size + bounds.size}
	switch {
	case deletesPartition(s):
	case deletesRange(s):
		at.size += clustering.size // both bounds repeat the prefix
		p.ranges[at] = struct{}{}
	case deletesRows(s):
		p.row(at).deleted = max(p.row(at).deleted, stamp.timestamp)
	case s.Kind == cql.Insert && len(s.Clustering) == len(s.Schema.Clustering):
		if r := p.row(at); stamp.beats(r.inserted) {
			r.inserted = stamp
		}
	}
	eachChange(s, values, func(c change) {
		if c.column.Kind == schema.Static {
			p.static.apply(c, stamp)
		} else {
			p.row(at).apply(c, stamp)
		}
	})
}

func (p *partition) row(clustering key) *row {
	if p.rows[clustering] == nil {
		p.rows[clustering] = new(newRow())
	}
	return p.rows[clustering]
}

func (r *row) apply(c change, stamp cell) {
	col := r.columns[c.column.Name]
	if col == nil {
		col = &column{multiCell: c.column.Type.MultiCell(), deleted: never, cells: map[string]cell{}}
		r.columns[c.column.Name] = col
	}
	c.value = normalised(c.value, c.column.Type)
	stamp.value, stamp.size = c.value, c.cellSize()
	switch {
	case c.kind == replaceColumn:
		col.deleted = max(col.deleted, stamp.timestamp-1)
	case c.kind == deleteColumn:
		col.deleted = max(col.deleted, stamp.timestamp)
	case c.inList():
		col.listItems = append(col.listItems, stamp)
	default:
		if old, ok := col.cells[string(c.path)]; !ok || stamp.beats(old) {
			col.cells[string(c.path)] = stamp
		}
	}
}

// normalised orders a frozen set or map and drops its repeats, as the server does.
func normalised(value []byte, t cql.Type) []byte {
	if !t.Frozen || t.Kind != cql.SetOf && t.Kind != cql.Map {
		return value
	}
	items, ok := cql.Elements(value, t)
	if !ok || len(items) == 0 {
		return value
	}
	byKey := func(a, b [][]byte) int { return bytes.Compare(a[0], b[0]) }
	entries := slices.SortedFunc(slices.Chunk(items, len(t.Args)), byKey)
	entries = slices.CompactFunc(entries, func(a, b [][]byte) bool { return byKey(a, b) == 0 })
	return cql.AppendCollection(nil, slices.Concat(entries...), t)
}

// Size returns the figure that the server compares with its thresholds. It
// applies them only to an unconditional batch of more than one partition.
func (b *Batch) Size() int {
	size := 0
	for _, p := range b.partitions {
		size += partitionOverhead + p.static.contentSize()
		for clustering, r := range p.rows {
			size += rowOverhead + clustering.size + r.contentSize()
		}
		if len(p.ranges) > 0 {
			size += rangeListOverhead
		}
		for bounds := range p.ranges {
			size += rangeOverhead + bounds.size
		}
	}
	return size
}

// contentSize leaves out what a deletion of the row or column shadows.
func (r *row) contentSize() int {
	size := 0
	if r.inserted.ttl > 0 && r.inserted.timestamp > r.deleted {
		size += expiryOverhead
	}
	for _, col := range r.columns {
		cells := 0
		count := func(c cell) {
			if c.timestamp > max(r.deleted, col.deleted) {
				cells += c.size
			}
		}
		for _, c := range col.cells {
			count(c)
		}
		for _, c := range col.listItems {
			count(c)
		}
		size += cells
		if col.multiCell && (cells > 0 || col.deleted > r.deleted) {
			size += multiCellOverhead
		}
	}
	return size
}
