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
		values := s.Original.Values
		if s.Original.Binder != nil {
			var err error
			if values, err = s.Original.Binder.(bindFunc)(info); err != nil {
				return nil, err
			}
		}
		return driverValues(wrapJSONB(info.Args, values, wrapValue)), nil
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
