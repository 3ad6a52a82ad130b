package weigh

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
)

// maxKeys bounds the keys that are followed for one statement, since several INs multiply.
const maxKeys = 1 << 16

// KeyCount returns how many keys the restrictions name, repeats included. A
// list without a value counts as one.
func KeyCount(restrictions []dml.Restriction, values dml.Values) int64 {
	count := int64(1)
	for i := range restrictions {
		r := &restrictions[i]
		choices := int64(len(r.Choices))
		if r.List {
			if v, ok := r.Choices[0].Value(values); ok && len(v.Bytes) >= 4 {
				choices = int64(binary.BigEndian.Uint32(v.Bytes))
			}
		}
		count = min(count*choices, 1<<30)
	}
	return count
}

// KeySize returns the bytes in the longest key that the restrictions name.
func KeySize(restrictions []dml.Restriction, values dml.Values) int {
	var scratch [64]byte
	size := 0
	for i := range restrictions {
		r, longest := &restrictions[i], 0
		for j := range r.Choices {
			v, _ := Value(scratch[:], &r.Choices[j], values)
			if !r.List {
				longest = max(longest, len(v.Bytes))
				continue
			}
			for rest, ok := skipCount(v.Bytes), true; ok; {
				var item []byte
				item, rest, ok = cql.NextElement(rest)
				longest = max(longest, len(item))
			}
		}
		size += longest
	}
	return size
}

func skipCount(collection []byte) []byte { return collection[min(4, len(collection)):] }

// key identifies a partition or a row by a hash, whose collisions are too rare to matter here.
type key struct {
	hash uint64
	size int
}

func (k key) with(part []byte) key {
	return key{maphash.Comparable(seed, [2]uint64{k.hash, maphash.Bytes(seed, part)}), k.size + len(part)}
}

// appendKeys appends the keys that extend prefix by the restrictions, leaving
// out any that needs a missing value.
func appendKeys(keys []key, prefix key, restrictions []dml.Restriction, values dml.Values) []key {
	if len(restrictions) == 0 {
		return append(keys, prefix)
	}
	var scratch [64]byte
	r := &restrictions[0]
	for i := 0; i < len(r.Choices) && len(keys) < maxKeys; i++ {
		v, ok := Value(scratch[:], &r.Choices[i], values)
		before := len(keys)
		if ok && !r.List {
			keys = appendKeys(keys, prefix.with(v.Bytes), restrictions[1:], values)
		}
		for rest := skipCount(v.Bytes); ok && r.List && len(keys) < maxKeys; {
			var item []byte
			item, rest, ok = cql.NextElement(rest)
			if ok {
				keys = appendKeys(keys, prefix.with(item), restrictions[1:], values)
				ok = len(keys) > before
			}
		}
		if len(keys) == before {
			break // a later column has no choice, so neither will the next try
		}
	}
	return keys
}

// Partitions counts the distinct partitions of a batch. A statement whose key
// is unknown adds none, so the count never overstates. The zero value is empty,
// and allocates only once it holds more than one partition.
type Partitions struct {
	// ByTable tells tables apart, as YCQL does. Cassandra makes one mutation of
	// all that share a keyspace and a key.
	ByTable bool

	first  uint64
	any    bool
	others map[uint64]struct{}

	last       *dml.Statement
	lastValues dml.Values
}

// Add counts the partitions that one execution of s writes.
func (p *Partitions) Add(s *dml.Statement, values dml.Values) {
	s = Expand(s, values)
	if s.Partition == nil || s == p.last && sameKeys(s.Partition, values, p.lastValues) {
		return
	}
	p.last, p.lastValues = s, values
	scope := [2]string{s.Keyspace}
	if p.ByTable {
		scope[1] = s.Table.Name
	}
	var few [4]key
	for _, k := range appendKeys(few[:0], key{hash: maphash.Comparable(seed, scope)}, s.Partition, values) {
		switch {
		case !p.any:
			p.first, p.any = k.hash, true
		case k.hash == p.first:
		case p.others == nil:
			p.others = map[uint64]struct{}{k.hash: {}}
		default:
			p.others[k.hash] = struct{}{}
		}
	}
}

// sameKeys reports whether two executions are certain to name the same keys.
func sameKeys(restrictions []dml.Restriction, a, b dml.Values) bool {
	for i := range restrictions {
		for j := range restrictions[i].Choices {
			choice := &restrictions[i].Choices[j]
			x, certain := choice.Value(a)
			if y, also := choice.Value(b); !certain || !also || !bytes.Equal(x.Bytes, y.Bytes) {
				return false
			}
		}
	}
	return true
}

// Count returns the number of distinct partitions so far.
func (p *Partitions) Count() int {
	if !p.any {
		return 0
	}
	return 1 + len(p.others)
}
