// Package weigh measures writes as Cassandra does when it applies its batch
// size thresholds, and counts the partitions that they touch.
package weigh

import (
	"encoding/binary"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// What the server's dataSize methods count, in bytes.
const (
	partitionOverhead = 29 // per table and partition, with its static row
	rowOverhead       = 21
	expiryOverhead    = 12 // for the row of an INSERT with a TTL
	cellOverhead      = 20
	multiCellOverhead = 12 // per non-frozen collection or UDT
	rangeOverhead     = 12
	rangeListOverhead = 4 // per partition with any range deletion
	counterSize       = 36
	listPathSize      = 16
)

// Bound returns the most that one execution of s can add to a batch's Size,
// which is less where statements share a partition, row or cell. Without a
// schema it can only estimate. Removal from a list is taken to match one stored
// item for each that it names.
func Bound(s *dml.Statement, values dml.Values) int {
	s = Expand(s, values)
	if s.Schema == nil {
		return estimate(s, values)
	}
	row := KeySize(s.Clustering, values)
	switch {
	case deletesPartition(s):
		row = 0
	case deletesRange(s):
		row = rangeListOverhead + rangeOverhead + 2*row + slice(s, values).size
	case ttlOf(s, values) > 0 && s.Kind == cql.Insert:
		row += rowOverhead + expiryOverhead
	default:
		row += rowOverhead + slice(s, values).size
	}
	var last *schema.Column
	eachChange(s, values, func(c change) {
		if c.column != last && c.column.Type.MultiCell() {
			row += multiCellOverhead
		}
		last = c.column
		if c.kind == writeCell {
			row += c.cellSize()
		}
	})
	perPartition := partitionOverhead + min(KeyCount(s.Clustering, values), maxKeys)*int64(row)
	return int(min(min(KeyCount(s.Partition, values), maxKeys)*min(perPartition, 1<<31), 1<<31-1))
}

// estimate takes every value in s for a cell.
func estimate(s *dml.Statement, values dml.Values) int {
	size := partitionOverhead + rowOverhead + expiryOverhead
	add := func(term *cql.Term) {
		v, _ := Value(nil, &dml.Operand{Term: term}, values)
		size += cellOverhead + len(v.Bytes)
	}
	for _, a := range s.Assignments {
		add(a.Value)
	}
	for _, r := range s.Where {
		add(r.Value)
	}
	if s.JSONValue != nil {
		add(s.JSONValue)
	}
	return size
}

func deletesRows(s *dml.Statement) bool { return s.Kind == cql.Delete && len(s.Selectors) == 0 }

// DeletesPartition reports whether s is known to delete whole partitions.
func DeletesPartition(s *dml.Statement) bool { return s.Partition != nil && deletesPartition(s) }

func deletesPartition(s *dml.Statement) bool {
	return deletesRows(s) && len(s.Where) <= len(s.Schema.PartitionKey)
}

func deletesRange(s *dml.Statement) bool {
	return deletesRows(s) && len(s.Clustering) < len(s.Schema.Clustering)
}

// slice returns the bounds that s puts on clustering columns past those it fixes.
func slice(s *dml.Statement, values dml.Values) (bounds key) {
	for i := range s.Where {
		r := &s.Where[i]
		if r.Value == nil || !r.Tuple && (r.Op == cql.Eq || r.Op == cql.In) {
			continue
		}
		terms := []*cql.Term{r.Value}
		if r.Tuple && r.Value.Kind == cql.TupleTerm {
			terms = r.Value.Items
		}
		bounds.hash += uint64(r.Op)
		for j, name := range r.Columns[:min(len(r.Columns), len(terms))] {
			if column := s.Schema.Columns[name]; column != nil {
				bounds = bounds.with(termBytes(terms[j], column.Type, values))
			}
		}
	}
	return bounds
}

// ttlOf returns the TTL of what s writes: 0 for none, and 1 for one that is unknown.
func ttlOf(s *dml.Statement, values dml.Values) int {
	switch ttl, known := s.TTLValue.Value(values); {
	case s.TTL == nil || ttl.Unset:
		return s.Schema.DefaultTTL
	case !known:
		return 1
	case len(ttl.Bytes) == 4:
		return int(binary.BigEndian.Uint32(ttl.Bytes))
	}
	return 0
}
