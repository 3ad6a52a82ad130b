package convert

import (
	"math"
	"math/big"
	"net"
	"reflect"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
)

const millisecondsPerDay = 24 * 60 * 60 * 1000

var (
	uuidType = reflect.TypeFor[[16]byte]()

	firstTimestamp = time.UnixMilli(math.MinInt64)
	lastTimestamp  = time.UnixMilli(math.MaxInt64).Add(time.Millisecond - 1)
)

// Scalar returns a value that the driver encodes rightly in the place of one
// that it would garble, or an *Error if there is none. Any other value comes
// back unchanged. The value must be neither nil nor a pointer.
func Scalar(kind cql.TypeKind, value any) (any, error) {
	switch kind {
	case cql.BigInt, cql.Counter:
		// The driver would send the fewest bytes that hold the number, and not eight.
		if n, ok := value.(big.Int); ok {
			if !n.IsInt64() {
				return nil, outOfRange(kind, value)
			}
			return n.Int64(), nil
		}
	case cql.Timestamp:
		if t, ok := value.(time.Time); ok && !FitsTimestamp(t) {
			return nil, outOfRange(kind, value)
		}
	case cql.Date:
		return startOfDay(value)
	case cql.Duration:
		// The driver would encode a named integer as a bigint.
		if v := reflect.ValueOf(value); v.Kind() == reflect.Int64 {
			return v.Int(), nil
		}
	case cql.Inet:
		// The driver would store null.
		if ip, ok := value.(net.IP); ok && len(ip) > 0 && ip.To16() == nil {
			return nil, Refuse(reflect.TypeOf(value), cql.Type{Kind: kind}, "an address has 4 or 16 bytes, not %d", len(ip))
		}
	case cql.UUID, cql.TimeUUID:
		if v := reflect.ValueOf(value); isUUID(v.Type()) {
			return v.Convert(uuidType).Interface(), nil
		}
	}
	return value, nil
}

// FitsTimestamp reports whether t's milliseconds since 1970 fit in 64 bits.
func FitsTimestamp(t time.Time) bool { return !t.Before(firstTimestamp) && !t.After(lastTimestamp) }

func isUUID(t reflect.Type) bool { return t.Kind() == reflect.Array && t.ConvertibleTo(uuidType) }

// startOfDay rounds down to midnight in UTC. The driver rounds towards 1970,
// which is upwards before then, and lets the number of the day wrap.
func startOfDay(value any) (any, error) {
	var milliseconds int64
	switch v := value.(type) {
	case int64:
		milliseconds = v
	case time.Time:
		if v.IsZero() {
			return value, nil
		}
		if !FitsTimestamp(v) {
			return nil, outOfRange(cql.Date, value)
		}
		milliseconds = v.UnixMilli()
	default:
		return value, nil
	}
	day := milliseconds / millisecondsPerDay
	if milliseconds%millisecondsPerDay < 0 {
		day--
	}
	if day < math.MinInt32 || day > math.MaxInt32 {
		return nil, outOfRange(cql.Date, value)
	}
	return day * millisecondsPerDay, nil
}

func outOfRange(kind cql.TypeKind, value any) error {
	return Refuse(reflect.TypeOf(value), cql.Type{Kind: kind}, "the value is out of range")
}

// Encoded is a value that is already encoded, and so can be bound only to its own type.
type Encoded struct {
	Type  cql.Type
	Bytes []byte // nil for null
}

// As returns the bytes for a marker of type t.
func (e Encoded) As(t cql.Type) ([]byte, error) {
	if !t.Equal(e.Type) {
		return nil, Refuse(nil, t, "the type was %s when the value was encoded", e.Type)
	}
	return e.Bytes, nil
}
