package driver

import (
	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/codec"
	"github.com/cqlguard/cqlguard/internal/convert"
	"github.com/cqlguard/cqlguard/internal/fault"
)

// ValueError refuses a value or a destination where gocql would lose or garble
// data, or panic. A statement with such a value is not sent. What gocql itself
// refuses keeps gocql's error.
type ValueError = convert.Error

// Marshal is [gocql.Marshal] with the corrections that bound values get: it
// gives the right bytes or a [*ValueError] where gocql would garble the value,
// and it knows vectors. It is safe for concurrent use.
func Marshal(info TypeInfo, value any) ([]byte, error) {
	encoded, err := codec.Marshal(info, value)
	if encoded.Unset {
		return gocql.Marshal(info, value)
	}
	return encoded.Bytes, err
}

// Unmarshal is [gocql.Unmarshal] with the corrections that scanned cells get.
// It is safe for concurrent use.
func Unmarshal(info TypeInfo, data []byte, value any) (err error) {
	defer fault.Recover(&err)
	return codec.Unmarshal(info, data, value)
}
