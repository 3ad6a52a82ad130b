package driver

import (
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/codec"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/engine"
)

// binder hands one statement's values to the driver once it has prepared it.
// That is the moment to notice that the server's types have changed, since the
// driver prepares again without a word.
type binder struct {
	parcel    *parcel
	statement *engine.Outgoing
	callback  func(*QueryInfo) ([]any, error) // bind, made once
	entry     *gocql.BatchEntry               // nil for a query
	called    bool
}

// decoy replaces a text that must not be prepared again, as its values are handed
// over. If the node has forgotten that text, the driver prepares this one in its
// place, and asks for values a second time.
const decoy = "SELECT key FROM system.local"

func (b *binder) bind(info *QueryInfo) ([]any, error) {
	s, again := b.statement, b.called
	b.called = true
	if s.Description == nil {
		values, err := encodeOriginal(s.Original, info)
		b.parcel.refused = err != nil
		return values, err
	}
	switch guarded := s.Description.Guarded() && !b.parcel.renew; {
	case guarded && again:
		return nil, engine.ErrForgotten
	case !stillDescribes(s.Description, info):
		return nil, engine.ErrStale
	case guarded && b.entry != nil:
		b.entry.Stmt = decoy
	case guarded:
		b.parcel.query = b.parcel.decoy
	}
	return b.parcel.encoded(s), nil
}

// encodeOriginal encodes the caller's own values. The driver could too, but its
// error would not show whether it came from a Marshaler or from the connection.
func encodeOriginal(s *engine.Statement, info *QueryInfo) (values []any, err error) {
	values = s.Values
	if s.Binder != nil {
		values, err = s.Binder.(bindFunc)(info)
	}
	if err != nil || len(values) != len(info.Args) {
		return driverValues(values), err
	}
	encoded := make([]any, len(values))
	for i, value := range values {
		named, isNamed := value.(*engine.NamedValue)
		if isNamed {
			value = named.Value
		}
		bytes, err := codec.Marshal(info.Args[i].TypeInfo, value)
		if err != nil {
			return nil, err
		}
		encoded[i] = (*encodedValue)(&bytes)
		if bytes.Unset {
			encoded[i] = UnsetValue
		}
		if isNamed {
			encoded[i] = gocql.NamedValue(named.Name, encoded[i])
		}
	}
	return encoded, nil
}

func stillDescribes(d *engine.Description, info *QueryInfo) bool {
	known, _ := d.Codec.(*encoder)
	if known == nil {
		return len(info.Args) == 0
	}
	return slices.Equal(known.info.PKeyColumns, info.PKeyColumns) &&
		slices.EqualFunc(known.info.Args, info.Args, func(a, b ColumnInfo) bool { return codec.SameType(a.TypeInfo, b.TypeInfo) })
}

type encodedValue dml.Value

func (v *encodedValue) MarshalCQL(TypeInfo) ([]byte, error) { return v.Bytes, nil }
