package convert

import (
	"math/big"
	"reflect"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// cellSizes has the size of each kind of scalar that has only one.
var cellSizes = [cql.Vector + 1]int{
	cql.TinyInt: 1, cql.SmallInt: 2, cql.Int: 4, cql.Float32: 4, cql.Date: 4,
	cql.BigInt: 8, cql.Counter: 8, cql.Double: 8, cql.Time: 8, cql.Timestamp: 8, cql.UUID: 16, cql.TimeUUID: 16,
}

// DecodeScalar decodes a cell into target, which must be settable, where the
// driver would get it wrong. If it reports false, the cell is for the driver to decode.
func DecodeScalar(kind cql.TypeKind, data []byte, target reflect.Value) (bool, error) {
	// The driver would read a cell of another size as zero.
	if size := cellSizes[kind]; size != 0 && len(data) != 0 && len(data) != size {
		return true, Refuse(target.Type(), cql.Type{Kind: kind}, "the cell has %d bytes, not %d", len(data), size)
	}
	switch target.Kind() {
	case reflect.Array:
		if (kind == cql.UUID || kind == cql.TimeUUID) && isUUID(target.Type()) {
			target.SetZero()
			copy(target.Bytes(), data)
			return true, nil
		}
	case reflect.Uint, reflect.Uint64:
		// Unlike the narrower types, a varint holds a large unsigned number as a positive one.
		if kind == cql.VarInt && len(data) > 0 && data[0] >= 0x80 {
			return true, Refuse(target.Type(), cql.Type{Kind: kind}, "the value is negative")
		}
	case reflect.Struct:
		// The driver would write over the digits, which a copy of the last row still shares.
		if target.Type() == reflect.TypeFor[big.Int]() {
			target.SetZero()
		}
	}
	return false, nil
}

// Bytes returns a cell's bytes for a destination that holds old.
//
// The driver always writes into old, and so into an earlier row that the caller
// has kept. Here old is used only where the caller plainly lends it: it is
// empty, as buffer[:0] is, or it is exactly as large as the cell, as array[:]
// is. A new slice has spare capacity, so that it is never taken for the latter.
func Bytes(old, data []byte) []byte {
	switch {
	case data == nil:
		return nil
	case len(old) == 0 && cap(old) >= len(data), len(old) == len(data) && cap(old) == len(data):
		return append(old[:0], data...)
	case len(data) == 0:
		return []byte{}
	}
	fresh := make([]byte, len(data)+1)
	copy(fresh, data)
	return fresh[:len(data)]
}
