package engine

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/weigh"
)

// Footprint is what a write touches, and so which others it must follow and
// which it can travel with. Keys are hashes.
type Footprint struct {
	// Path leads from the table to the partition to the row. The write stays
	// within Path[Depth-1]. Keys that the server takes for equal have equal paths.
	Path  [3]uint64
	Depth int
	// Commutes is set if its order among other such writes to its row does not matter.
	Commutes bool

	// Partition is equal only for writes to one partition.
	Partition uint64
	// Destination is equal for writes that one node serves best, and zero if none is known.
	Destination uint64
	// Weight is the most that it adds to Cassandra's figure for the size of a batch.
	Weight int

	Alone        bool // it cannot be in a batch
	Counter      bool
	Idempotent   bool
	OwnTimestamp bool
}

var footprintSeed = maphash.MakeSeed()

func extend(hash uint64, part []byte) uint64 {
	return maphash.Comparable(footprintSeed, [2]uint64{hash, maphash.Bytes(footprintSeed, part)})
}

// survey sets the write's footprint.
func (w *Write) survey(settings *check.Settings) {
	shape := w.plan.shape
	s, cassandra := weigh.Expand(shape.parts[0], w.values), shape.kind == server.Cassandra
	w.Path[0], w.Depth = maphash.Comparable(footprintSeed, [2]string{s.Keyspace, s.Table.Name}), 1
	w.Counter = writesCounters(s)
	if s.Timestamp != nil {
		given, _ := (&dml.Operand{Term: s.Timestamp}).Value(w.values)
		w.OwnTimestamp = !given.Unset
	}
	// A list that is set twice with one timestamp holds its items twice.
	w.Idempotent = shape.idempotent && (!w.OwnTimestamp || shape.kind == server.YCQL || !maySetList(s))

	var partBuffer [4][]byte
	var typeBuffer [4]cql.Type
	parts, types, known := partitionKey(s.Partition, w.values, partBuffer[:0], typeBuffer[:0], !cassandra)
	if !known {
		if w.Alone = true; generates(s.Partition, "uuid", "now") {
			w.Path[1], w.Depth = rand.Uint64(), 2
		}
		return
	}
	w.Partition, w.Path[1], w.Depth = w.Path[0], w.Path[0], 2
	for i, part := range parts {
		w.Partition = extend(w.Partition, part)
		// Cassandra hashes a partition key as it is, once any set or map in it is sorted.
		if t := &s.Partition[i].Column.Type; !cassandra || holdsSetOrMap(*t) {
			part = canonical(part, t.Kind)
		}
		w.Path[1] = extend(w.Path[1], part)
	}
	if shape.cluster.routes(settings) {
		if at, known := position(shape.kind, parts, types); known {
			w.Destination = shape.destination(at)
		}
	}
	oneRow := w.surveyRow(s, parts[:0])
	if shape.kind != server.YCQL {
		w.Weight = weigh.Bound(s, w.values)
	}
	// YCQL refuses a batch with a write to many rows. During ALTER TABLE it can apply
	// part of a batch and answer UNPREPARED, and the driver then sends all of it again.
	w.Alone = !cassandra && (!oneRow || !w.Idempotent)
}

// surveyRow narrows the footprint if the write stays within one row, and reports whether it does.
func (w *Write) surveyRow(s *dml.Statement, buffer [][]byte) bool {
	if len(s.Clustering) < len(s.Schema.Clustering) || writesStatic(s, w.values) {
		return false
	}
	row := w.Path[1]
	if parts, known := dml.Key(buffer, s.Clustering, w.values); known {
		for i, part := range parts {
			row = extend(row, canonical(part, s.Clustering[i].Column.Type.Kind))
		}
	} else if s.Kind == cql.Insert && generates(s.Clustering, "uuid") {
		// Not now(), whose rows must sort in the order of their writes.
		row = rand.Uint64()
	} else {
		return false
	}
	if w.Commutes = w.Counter && s.Kind == cql.Update; len(s.Clustering) > 0 {
		w.Path[2], w.Depth = row, 3
	}
	return true
}

// generates reports whether the server makes up a part of a key, which is then new.
func generates(key []dml.Restriction, functions ...string) bool {
	return slices.ContainsFunc(key, func(r dml.Restriction) bool {
		return len(r.Choices) == 1 && r.Choices[0].Term.Kind == cql.Call && slices.Contains(functions, r.Choices[0].Term.Name)
	})
}

// canonical returns the same bytes for values that compare equal, such as the
// decimals 1.0 and 1.00, if need be by returning none.
func canonical(value []byte, kind cql.TypeKind) []byte {
	switch kind {
	case cql.ASCII, cql.Text, cql.Blob, cql.Bool, cql.UUID, cql.TimeUUID, cql.Inet, cql.Date, cql.Time, cql.Timestamp,
		cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt:
		return value
	case cql.VarInt:
		for len(value) > 0 && (value[0] == 0 || value[0] == 0xff) {
			value = value[1:]
		}
		return value
	case cql.Float32, cql.Double:
		// The comparison leaves out both zeros and every NaN.
		if len(value) == 4 && math.Abs(float64(math.Float32frombits(binary.BigEndian.Uint32(value)))) > 0 ||
			len(value) == 8 && math.Abs(math.Float64frombits(binary.BigEndian.Uint64(value))) > 0 {
			return value
		}
	}
	return nil
}

func holdsSetOrMap(t cql.Type) bool {
	return t.Kind == cql.SetOf || t.Kind == cql.Map || slices.ContainsFunc(t.Args, holdsSetOrMap)
}

// destination names Cassandra's replicas in any order, or YCQL's tablet leader.
func (s *shape) destination(position int64) (hash uint64) {
	picker := s.cluster.Topology.Pick(topology.Route{Table: s.tables[0], Position: position, Known: true})
	for _, node := range picker.AppendReplicas(make([]*topology.Node, 0, 8)) {
		if hash += maphash.Comparable(footprintSeed, node); s.kind == server.YCQL {
			break
		}
	}
	return hash
}

func writesCounters(s *dml.Statement) bool {
	if s.Kind != cql.Delete || s.Schema == nil {
		return len(s.Writes) > 0 && s.Writes[0].Target.Type.Kind == cql.Counter
	}
	for _, column := range s.Schema.Columns {
		if column.Kind == schema.Regular || column.Kind == schema.Static {
			return column.Type.Kind == cql.Counter // all are, or none
		}
	}
	return false
}

func writesStatic(s *dml.Statement, values dml.Values) bool {
	for i := range s.Writes {
		if w := &s.Writes[i]; w.Target.Kind == schema.Static {
			if v, _ := w.Operand.Value(values); !v.Unset {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.Selectors, func(deleted cql.Selector) bool {
		column := s.Schema.Columns[deleted.Column]
		return column == nil || column.Kind == schema.Static
	})
}

func maySetList(s *dml.Statement) bool {
	return s.Schema == nil || s.JSONValue != nil || slices.ContainsFunc(s.Writes, func(w dml.Write) bool {
		return w.Op == cql.Set && w.Target.Type.Kind == cql.List && !w.Target.Type.Frozen
	})
}
