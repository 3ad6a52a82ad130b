package codec

import (
	"encoding/binary"
	"math"
	"reflect"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/convert"
)

// decodeCommon spares the commonest destinations the driver's reflection, which
// costs more than decoding them does. It reports whether it has filled dest.
func decodeCommon(as gocql.Type, data []byte, dest any) bool {
	switch d := dest.(type) {
	case *string:
		return isText(as) && d != nil && set(d, string(data))
	case *[]byte:
		return (as == gocql.TypeBlob || isText(as)) && d != nil && set(d, convert.Bytes(*d, data))
	case *int:
		return decodeInteger(as, data, d)
	case *int64:
		return decodeInteger(as, data, d)
	case *int32:
		return decodeInteger(as, data, d)
	case *int16:
		return decodeInteger(as, data, d)
	case *int8:
		return decodeInteger(as, data, d)
	case *bool:
		return as == gocql.TypeBoolean && len(data) == 1 && set(d, data[0] != 0)
	case *float32:
		return as == gocql.TypeFloat && len(data) == 4 && set(d, math.Float32frombits(binary.BigEndian.Uint32(data)))
	case *float64:
		return as == gocql.TypeDouble && len(data) == 8 && set(d, math.Float64frombits(binary.BigEndian.Uint64(data)))
	case *time.Time:
		if as == gocql.TypeDate && len(data) == 4 {
			days := int64(binary.BigEndian.Uint32(data)) - 1<<31 // since 1970
			return set(d, time.Unix(days*24*60*60, 0).UTC())
		}
		return as == gocql.TypeTimestamp && len(data) == 8 && set(d, time.UnixMilli(int64(binary.BigEndian.Uint64(data))).UTC())
	case *gocql.UUID:
		return (as == gocql.TypeUUID || as == gocql.TypeTimeUUID) && len(data) == 16 && set(d, gocql.UUID(data))
	}
	return false
}

// decodeNamed is decodeCommon for named strings and integers, such as identifiers and enums.
func decodeNamed(as gocql.Type, data []byte, target reflect.Value) bool {
	var n int64
	switch {
	case target.Kind() == reflect.String && isText(as):
		target.SetString(string(data))
	case target.CanInt() && decodeInteger(as, data, &n) && !target.OverflowInt(n):
		target.SetInt(n)
	default:
		return false
	}
	return true
}

// set stores value, and reports false if dest is nil.
func set[T any](dest *T, value T) bool {
	if dest == nil {
		return false
	}
	*dest = value
	return true
}

func decodeInteger[T int | int64 | int32 | int16 | int8](as gocql.Type, data []byte, dest *T) bool {
	var n int64
	switch {
	case as == gocql.TypeInt && len(data) == 4:
		n = int64(int32(binary.BigEndian.Uint32(data)))
	case (as == gocql.TypeBigInt || as == gocql.TypeCounter) && len(data) == 8:
		n = int64(binary.BigEndian.Uint64(data))
	case as == gocql.TypeSmallInt && len(data) == 2:
		n = int64(int16(binary.BigEndian.Uint16(data)))
	case as == gocql.TypeTinyInt && len(data) == 1:
		n = int64(int8(data[0]))
	default:
		return false
	}
	return int64(T(n)) == n && set(dest, T(n))
}
