package route

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// PartitionHash returns YCQL's partition_hash of a key given as wire values. It
// reports false for a null or malformed value, and where the bytes that the
// server hashes are not certain: varint, decimal, an empty frozen collection,
// and a frozen set or map whose order only the server knows.
func PartitionHash(parts [][]byte, types []cql.Type) (uint16, bool) {
	if len(parts) == 0 || len(parts) != len(types) {
		return 0, false
	}
	var buffer [ordinaryKey]byte
	key := buffer[:0]
	for i, part := range parts {
		var ok bool
		if types[i].IsCollection() || types[i].Kind == cql.UDT {
			// This buffer is separate from key, which the recursive call would otherwise move to the heap.
			var flat []byte
			flat, ok = appendFrozen(nil, part, types[i])
			key = append(key, flat...)
		} else {
			key, ok = appendScalar(key, part, types[i].Kind)
		}
		if !ok {
			return 0, false
		}
	}
	h := jenkins(key)
	return uint16(h>>48 ^ 3*(h>>32) ^ 5*(h>>16) ^ 7*h), true
}

func appendScalar(key, value []byte, kind cql.TypeKind) ([]byte, bool) {
	if !wellFormed(value, kind) {
		return key, false
	}
	switch {
	case kind == cql.Bool:
		return append(key, min(value[0], 1)), true
	case kind == cql.Timestamp:
		millis := int64(binary.BigEndian.Uint64(value))
		micros := millis * 1000
		return binary.BigEndian.AppendUint64(key, uint64(micros)), micros/1000 == millis
	case kind == cql.Float32 && math.IsNaN(float64(math.Float32frombits(binary.BigEndian.Uint32(value)))):
		return binary.BigEndian.AppendUint32(key, 0x7fc00000), true
	case kind == cql.Double && math.IsNaN(math.Float64frombits(binary.BigEndian.Uint64(value))):
		return binary.BigEndian.AppendUint64(key, 0x7ff8000000000000), true
	}
	return append(key, value...), true
}

// wellFormed reports whether value is a non-null scalar that can be hashed.
func wellFormed(value []byte, kind cql.TypeKind) bool {
	switch kind {
	case cql.Text, cql.ASCII, cql.Blob:
		return value != nil
	case cql.Bool, cql.TinyInt:
		return len(value) == 1
	case cql.SmallInt:
		return len(value) == 2
	case cql.Int, cql.Date, cql.Float32:
		return len(value) == 4
	case cql.BigInt, cql.Time, cql.Timestamp, cql.Double:
		return len(value) == 8
	case cql.UUID, cql.TimeUUID:
		return len(value) == 16
	case cql.Inet:
		return len(value) == 4 || len(value) == 16
	}
	return false
}

// appendFrozen appends the scalars inside a value, without counts or lengths.
func appendFrozen(key, value []byte, t cql.Type) ([]byte, bool) {
	if t.Kind == cql.UDT {
		return appendFields(key, value, t.Args)
	}
	if !t.IsCollection() {
		return appendScalar(key, value, t.Kind)
	}
	items, ok := cql.Elements(value, t)
	if !ok || len(items) == 0 || len(t.Args) == 0 {
		return key, false
	}
	entries := slices.Collect(slices.Chunk(items, len(t.Args)))
	if t.Kind != cql.List && len(entries) > 1 {
		entries, ok = sortEntries(entries, t.Args[0].Kind)
		if !ok {
			return key, false
		}
	}
	for _, entry := range entries {
		for i, item := range entry {
			key, ok = appendFrozen(key, item, t.Args[i])
			if !ok {
				return key, false
			}
		}
	}
	return key, true
}

func appendFields(key, value []byte, types []cql.Type) ([]byte, bool) {
	if len(value) == 0 {
		return key, false
	}
	for _, t := range types {
		field, rest, ok := cql.NextElement(value)
		if ok && field != nil {
			key, ok = appendFrozen(key, field, t)
		}
		if !ok {
			return key, false
		}
		value = rest
	}
	return key, len(value) == 0
}

// sortEntries puts a set's elements or a map's pairs in the server's order.
func sortEntries(entries [][][]byte, kind cql.TypeKind) ([][][]byte, bool) {
	var signBit byte
	switch kind {
	case cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt, cql.Timestamp, cql.Time:
		signBit = 0x80
	case cql.Text, cql.ASCII, cql.Blob, cql.Date:
	default:
		return nil, false
	}
	if slices.ContainsFunc(entries, func(entry [][]byte) bool { return !wellFormed(entry[0], kind) }) {
		return nil, false
	}
	slices.SortFunc(entries, func(a, b [][]byte) int {
		if signBit == 0 {
			return bytes.Compare(a[0], b[0])
		}
		return cmp.Or(cmp.Compare(a[0][0]^signBit, b[0][0]^signBit), bytes.Compare(a[0], b[0]))
	})
	count, isSet := len(entries), len(entries[0]) == 1
	entries = slices.CompactFunc(entries, func(a, b [][]byte) bool { return bytes.Equal(a[0], b[0]) })
	// Which value a repeated map key keeps is the server's choice.
	return entries, isSet || len(entries) == count
}

// jenkins is Bob Jenkins' 64-bit lookup8 with YugabyteDB's constants.
func jenkins(data []byte) uint64 {
	const start, seed = 0xe08c1d668b756f82, 97
	size := uint64(len(data))
	var a, b, c uint64 = start, start, seed
	for ; len(data) >= 24; data = data[24:] {
		a, b, c = mix(a+word(data), b+word(data[8:]), c+word(data[16:]))
	}
	var tail [24]byte
	copy(tail[:], data)
	// The lowest byte of the last word is left to the length.
	_, _, c = mix(a+word(tail[:]), b+word(tail[8:]), c+word(tail[16:])<<8+size)
	return c
}

func word(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

func mix(a, b, c uint64) (_, _, _ uint64) {
	round := func(x, y, z uint) {
		a = (a - b - c) ^ c>>x
		b = (b - c - a) ^ a<<y
		c = (c - a - b) ^ b>>z
	}
	round(43, 9, 8)
	round(38, 23, 5)
	round(35, 49, 11)
	round(12, 18, 22)
	return a, b, c
}
