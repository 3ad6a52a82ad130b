package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/gocql/gocql"
)

// decodeCommon spares the commonest destinations the driver's reflection, which
// costs more than decoding them does. It reports whether it has filled dest.
func decodeCommon(as gocql.Type, data []byte, dest any) bool {
	switch d := dest.(type) {
	case *string:
		if isText(as) {
			*d = string(data)
			return true
		}
	case *int:
		return decodeInteger(as, data, d)
	case *int64:
		return decodeInteger(as, data, d)
	case *float64:
		if as == gocql.TypeDouble && len(data) == 8 {
			*d = math.Float64frombits(binary.BigEndian.Uint64(data))
			return true
		}
	case *time.Time:
		if as == gocql.TypeTimestamp && len(data) == 8 {
			*d = time.UnixMilli(int64(binary.BigEndian.Uint64(data))).UTC()
			return true
		}
	case *gocql.UUID:
		if (as == gocql.TypeUUID || as == gocql.TypeTimeUUID) && len(data) == len(d) {
			*d = gocql.UUID(data)
			return true
		}
	}
	return false
}

func decodeInteger[T int | int64](as gocql.Type, data []byte, dest *T) bool {
	switch {
	case as == gocql.TypeInt && len(data) == 4:
		*dest = T(int32(binary.BigEndian.Uint32(data)))
		return true
	case as == gocql.TypeBigInt && len(data) == 8:
		if n := int64(binary.BigEndian.Uint64(data)); int64(T(n)) == n {
			*dest = T(n)
			return true
		}
	}
	return false
}
