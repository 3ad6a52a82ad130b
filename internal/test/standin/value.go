package standin

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
)

var (
	intType    = cql.Type{Kind: cql.Int}
	bigintType = cql.Type{Kind: cql.BigInt}
	textType   = cql.Type{Kind: cql.Text}
)

// evaluate returns a term's value as the server would store it.
func evaluate(term *cql.Term, t cql.Type, values dml.Values) (dml.Value, error) {
	var data []byte
	switch term.Kind {
	case cql.Null:
	case cql.Marker:
		if term.Index >= len(values) || values[term.Index].Unset {
			return dml.Value{Unset: true}, nil
		}
		data = values[term.Index].Bytes
	case cql.Call, cql.Expression:
		return dml.Value{}, lacks("functions and expressions as values")
	case cql.ListTerm, cql.SetTerm, cql.MapTerm:
		if !t.IsCollection() {
			return dml.Value{}, qlError(typeMismatch, "Not a collection")
		}
		items := make([][]byte, len(term.Items))
		for i, item := range term.Items {
			v, err := evaluate(item, t.Args[i%len(t.Args)], values)
			if err != nil {
				return v, err
			}
			items[i] = v.Bytes
			if v.Bytes == nil {
				return v, errNullElement
			}
		}
		data = cql.AppendCollection(nil, items, t)
	default:
		var ok bool
		data, ok = encodeConstant(term, t)
		if !ok {
			return dml.Value{}, qlError(typeMismatch, "The stand-in cannot read this literal as %s", t)
		}
	}
	data, err := normalise(data, t)
	return dml.Value{Bytes: data}, err
}

var (
	errNullElement = qlError(invalidArguments, "null is not supported inside collections")
	errMalformed   = qlError(invalidArguments, "Unexpected value length")
)

// normalise checks a value, and sorts sets, maps and jsonb objects.
func normalise(data []byte, t cql.Type) ([]byte, error) {
	switch size := typeInfo[t.Kind].size; {
	case data == nil, t.Kind == cql.Text, t.Kind == cql.ASCII, t.Kind == cql.Blob:
		return data, nil
	case len(data) == 0:
		return nil, nil
	case size != 0 && len(data) != size:
		return nil, errMalformed
	case t.Kind == cql.JSONB:
		return normaliseJSON(data)
	case !t.IsCollection():
		return data, nil
	}
	items, ok := cql.Elements(data, t)
	if !ok {
		return nil, errMalformed
	}
	for i, item := range items {
		var err error
		items[i], err = normalise(item, t.Args[i%len(t.Args)])
		if err != nil {
			return nil, err
		}
		if items[i] == nil {
			return nil, errNullElement
		}
	}
	return collection(slices.Collect(slices.Chunk(items, len(t.Args))), t), nil
}

func normaliseJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var document any
	if !json.Valid(data) || decoder.Decode(&document) != nil {
		return nil, qlError(executionError, "JSON text is corrupt")
	}
	return json.Marshal(document)
}

// entries splits a stored collection into elements, or pairs of key and value.
func entries(data []byte, t cql.Type) [][][]byte {
	items, _ := cql.Elements(data, t)
	return slices.Collect(slices.Chunk(items, len(t.Args)))
}

// collection is the reverse of entries. Of equal keys, the last wins.
func collection(entries [][][]byte, t cql.Type) []byte {
	if t.Kind != cql.List {
		order := func(a, b [][]byte) int { return compare(a[0], b[0], t.Args[0]) }
		slices.Reverse(entries)
		slices.SortStableFunc(entries, order)
		entries = slices.CompactFunc(entries, func(a, b [][]byte) bool { return order(a, b) == 0 })
	}
	return cql.AppendCollection(nil, slices.Concat(entries...), t)
}

func isInteger(t cql.Type) bool {
	return slices.Contains([]cql.TypeKind{cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt, cql.Counter}, t.Kind)
}

// compare orders two values that are not null. Types without a case go by their bytes.
func compare(a, b []byte, t cql.Type) int {
	switch {
	case isInteger(t), t.Kind == cql.Timestamp, t.Kind == cql.Time:
		return cmp.Compare(integer(a), integer(b))
	case t.Kind == cql.Float32:
		return cmp.Compare(math.Float32frombits(uint32(integer(a))), math.Float32frombits(uint32(integer(b))))
	case t.Kind == cql.Double:
		return cmp.Compare(math.Float64frombits(uint64(integer(a))), math.Float64frombits(uint64(integer(b))))
	}
	return bytes.Compare(a, b)
}

// integer decodes a signed big-endian number; null is 0.
func integer(data []byte) (n int64) {
	for i, b := range data {
		n = n<<8 | int64(b)
		if i == 0 {
			n = int64(int8(b))
		}
	}
	return n
}

func encodeInteger(n int64, t cql.Type) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(n))[8-typeInfo[t.Kind].size:]
}

func encodeBool(b bool) []byte {
	if b {
		return []byte{1}
	}
	return []byte{0}
}
