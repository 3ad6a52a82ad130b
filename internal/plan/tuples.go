package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/convert"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// gocql cannot bind a marker that stands for a whole tuple: it wants a value for
// each element, and then finds no type for the extra ones. So such a statement is
// replaced by one with (?, ?), or null, in the marker's place.

// splits reports whether the driver miscounts a marker of this type.
func splits(t cql.Type) bool { return t.Kind == cql.Tuple && len(t.Args) > 1 }

func hasTuples(markers []transport.Marker) bool {
	return slices.ContainsFunc(markers, func(m transport.Marker) bool { return splits(m.Type) })
}

// Spread is a statement whose tuples are spread over markers for their elements.
type Spread struct {
	Statement
	// HasNull is set if a null tuple has become the literal null.
	HasNull bool
}

// SpreadTuples rewrites a statement whose shape has TupleMarkers. The error is a
// [*Misfit] if one value is to blame.
func (p *Plan) SpreadTuples(s *Statement, inBatch bool) (*Spread, error) {
	description := p.Shape.TupleMarkers
	values, err := valuesByMarker(s.Args, description, inBatch)
	if err != nil {
		return nil, err
	}
	spread, copied := &Spread{Statement: Statement{Idempotent: s.Idempotent}}, 0
	var text strings.Builder
	for i, marker := range description.Markers {
		if !splits(marker.Type) {
			spread.Values = append(spread.Values, values[i])
			continue
		}
		encoded, err := description.Encoder.Encode(new([]byte{}), i, values[i])
		if err == nil && encoded.Unset {
			err = convert.Refuse(nil, marker.Type, "a tuple cannot be UnsetValue; leave its column out of the statement")
		}
		text.WriteString(s.Text[copied:p.markerSpans[i].Start])
		copied = p.markerSpans[i].End
		if err == nil {
			err = spread.writeTerm(&text, marker.Type, encoded.Bytes)
		}
		if err != nil {
			return nil, &Misfit{marker.Name, err}
		}
		spread.HasNull = spread.HasNull || encoded.Null()
	}
	spread.Text = text.String() + s.Text[copied:]
	return spread, nil
}

// writeTerm writes the term for one encoded value, and adds the values of its markers.
func (s *Spread) writeTerm(text *strings.Builder, t cql.Type, data []byte) error {
	switch {
	case !splits(t):
		text.WriteString("?")
		s.Values = append(s.Values, convert.Encoded{Type: t, Bytes: data})
		return nil
	case data == nil:
		text.WriteString(" null ")
		return nil
	}
	separator := "("
	for _, elementType := range t.Args {
		element, rest, ok := cql.NextField(data)
		if !ok {
			break
		}
		text.WriteString(separator)
		if err := s.writeTerm(text, elementType, element); err != nil {
			return err
		}
		data, separator = rest, ", "
	}
	if len(data) > 0 {
		return convert.Refuse(nil, t, "the bytes from its Marshaler are not such a tuple")
	}
	text.WriteString(")")
	return nil
}

// valuesByMarker returns the caller's values in the order of the markers, without names.
func valuesByMarker(args transport.Args, description *transport.Description, inBatch bool) ([]any, error) {
	if args.Binder != nil {
		given, err := args.Binder.Values(description)
		if err != nil {
			return nil, err
		}
		args = transport.Args{Values: given}
	}
	markers := description.Markers
	if len(args.Values) != len(markers) {
		return nil, fmt.Errorf("gocql: expected %d values send got %d", len(markers), len(args.Values))
	}
	if args.Named() && inBatch {
		return nil, errNamedInBatch
	}
	values, byName := slices.Clone(args.Values), map[string]any{}
	for i, value := range slices.Backward(values) {
		if named, ok := value.(*transport.NamedValue); ok {
			values[i], byName[named.Name] = named.Value, named.Value
		}
	}
	if !args.Named() {
		return values, nil
	}
	for i, marker := range markers {
		value, ok := byName[marker.Name]
		if !ok {
			return nil, fmt.Errorf("cqlguard: no value is named %s", marker.Name)
		}
		values[i] = value
	}
	return values, nil
}

var errNamedInBatch = errors.New("cqlguard: in a batch, values go by position and not by name")
