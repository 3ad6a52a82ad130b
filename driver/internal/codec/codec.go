// Package codec converts between Go values and the bytes of CQL cells. Every
// bound value and every scanned cell passes through it. All of it is safe for
// concurrent use.
package codec

import (
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
)

// Marshal encodes a bound value, which may be UnsetValue. A panic comes back as an error.
func Marshal(info gocql.TypeInfo, value any) (encoded dml.Value, err error) {
	defer fault.Recover(&err)
	if value == any(gocql.UnsetValue) {
		return dml.Value{Unset: true}, nil
	}
	encoded.Bytes, err = gocql.Marshal(jsonbAsText[gocql.Marshaler](info, value), value)
	return encoded, err
}

// Append is Marshal, but puts the bytes of the commonest values at the end of buffer.
func Append(buffer *[]byte, info gocql.TypeInfo, value any) (dml.Value, error) {
	grown := appendCommon(*buffer, info, value)
	if grown == nil {
		return Marshal(info, value)
	}
	encoded := slices.Clip(grown[len(*buffer):])
	*buffer = grown
	return dml.Value{Bytes: encoded}, nil
}

// Unmarshal decodes a cell into dest; nil data is null. It may panic on a bad
// destination, so the caller defers [fault.Recover], once for a whole row.
func Unmarshal(info gocql.TypeInfo, data []byte, dest any) error {
	if decodeCommon(info.Type(), data, dest) {
		return nil
	}
	return gocql.Unmarshal(jsonbAsText[gocql.Unmarshaler](info, dest), data, dest)
}

// NewValue returns a pointer to a zero value of the Go type that RowData and MapScan use for info.
func NewValue(info gocql.TypeInfo) (dest any, err error) {
	defer fault.Recover(&err)
	return jsonbAsText[gocql.Unmarshaler](info, nil).NewWithError()
}
