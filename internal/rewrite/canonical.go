package rewrite

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

func holdsTimestamp(t cql.Type) bool {
	return t.Kind == cql.Timestamp || slices.ContainsFunc(t.Args, holdsTimestamp)
}

// canonical reports whether data is in a form in which equal values have equal
// bytes. Decimals have none (1.0 equals 1.00), nor have the sets and maps that a
// driver sends in any order.
func canonical(data []byte, t *cql.Type) bool {
	switch t.Kind {
	case cql.ASCII, cql.Text, cql.Blob:
		return true
	case cql.TinyInt:
		return len(data) == 1
	case cql.SmallInt:
		return len(data) == 2
	case cql.Int, cql.Date:
		return len(data) == 4
	case cql.BigInt, cql.Time, cql.Timestamp:
		return len(data) == 8
	case cql.UUID, cql.TimeUUID:
		return len(data) == 16
	case cql.Inet:
		return len(data) == 4 || len(data) == 16
	case cql.Bool:
		return len(data) == 1 && data[0] <= 1
	case cql.VarInt: // no byte that only repeats the sign
		return len(data) == 1 || len(data) > 1 && int8(data[0]) != int8(data[1])>>7
	case cql.Float32:
		return len(data) == 4 && ordinary(float64(math.Float32frombits(binary.BigEndian.Uint32(data))))
	case cql.Double:
		return len(data) == 8 && ordinary(math.Float64frombits(binary.BigEndian.Uint64(data)))
	case cql.List:
		items, ok := cql.Elements(data, *t)
		return ok && len(data) > 0 && !slices.ContainsFunc(items, func(item []byte) bool { return item == nil || !canonical(item, &t.Args[0]) })
	case cql.Tuple, cql.UDT:
		return canonicalFields(data, t.Args)
	}
	return false
}

func ordinary(f float64) bool { return !math.IsNaN(f) && (f != 0 || !math.Signbit(f)) }

// canonicalFields wants every field, since one that is left off equals a null.
func canonicalFields(data []byte, types []cql.Type) bool {
	for i := range types {
		field, rest, ok := cql.NextElement(data)
		if !ok || field == nil || !canonical(field, &types[i]) {
			return false
		}
		data = rest
	}
	return len(data) == 0 && len(types) > 0
}
