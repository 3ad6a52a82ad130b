package weigh

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
)

var seed = maphash.MakeSeed()

// Value returns an operand's bytes in one execution. Where those are not certain
// it builds an approximation in scratch: bytes of the same layout and, as near as can
// be told, the same size, which are equal for equal terms. An approximation is for
// measuring and must never be sent. It reports false for a marker without a value.
func Value(scratch []byte, o *dml.Operand, values dml.Values) (dml.Value, bool) {
	if v, ok := o.Value(values); ok {
		return v, true
	}
	switch {
	case o.Term == nil || o.Term.Kind == cql.Marker:
		return dml.Value{}, false
	case o.Term.Kind == cql.Null:
		return dml.Value{}, true
	case scratch == nil:
		scratch = []byte{} // nil bytes would be a null
	}
	// Building it in place would move the caller's scratch to the heap, as the builder is recursive.
	buffer := buffers.Get().(*[]byte)
	approximation := appendApproximation((*buffer)[:0], o.Term, &o.Type, values)
	scratch = append(scratch[:0], approximation...)
	if cap(approximation) <= maxPooled {
		*buffer = approximation
	}
	buffers.Put(buffer)
	return dml.Value{Bytes: scratch}, true
}

const maxPooled = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

var unknownType cql.Type

func appendApproximation(dst []byte, term *cql.Term, t *cql.Type, values dml.Values) []byte {
	width := fixedWidth(t)
	switch term.Kind {
	case cql.Marker:
		if term.Index < len(values) {
			return append(dst, values[term.Index].Bytes...)
		}
		return dst
	case cql.ListTerm, cql.SetTerm, cql.MapTerm, cql.TupleTerm, cql.UDTTerm:
		if t.Kind != cql.Vector {
			return appendComposite(dst, term, t, values)
		}
		fallthrough
	case cql.Call, cql.Expression:
		if term.Kind == cql.Call && (term.Name == "now" || term.Name == "uuid" || term.Name == "currenttimeuuid") {
			return appendFiller(dst, rand.Uint64(), 16)
		}
		// The result is taken to be as large as the arguments.
		start := len(dst)
		for _, item := range term.Items {
			dst = appendApproximation(dst, item, &unknownType, values)
		}
		if width > 0 {
			return appendFiller(dst[:start], maphash.Bytes(seed, dst[start:]), width)
		}
		return dst
	}
	if term.Kind == cql.Integer && width > 0 && width <= 8 {
		if n, err := strconv.ParseInt(term.Source, 10, 64); err == nil {
			var whole [8]byte
			binary.BigEndian.PutUint64(whole[:], uint64(n))
			return append(dst, whole[8-width:]...)
		}
	}
	if width == 0 {
		switch term.Kind {
		case cql.String:
			return appendUnquoted(dst, term.Source)
		case cql.Hex:
			width = len(term.Source)/2 - 1
		case cql.UUIDTerm:
			width = 16
		default:
			width = (len(term.Source) + 1) / 2
		}
	}
	return appendFiller(dst, maphash.String(seed, term.Source), width)
}

func appendComposite(dst []byte, term *cql.Term, t *cql.Type, values dml.Values) []byte {
	if term.Kind == cql.UDTTerm && len(t.Fields) > 0 {
		for i, field := range t.Fields {
			if at := slices.Index(term.Fields, field); at >= 0 {
				dst = appendElement(dst, term.Items[at], &t.Args[i], values)
			} else {
				dst = appendNull(dst)
			}
		}
		return dst
	}
	switch term.Kind {
	case cql.ListTerm, cql.SetTerm:
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(term.Items)))
	case cql.MapTerm:
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(term.Items)/2))
	}
	for i, item := range term.Items {
		element := &unknownType
		if len(t.Args) > 0 {
			element = &t.Args[i%len(t.Args)]
		}
		dst = appendElement(dst, item, element, values)
	}
	return dst
}

func appendElement(dst []byte, term *cql.Term, t *cql.Type, values dml.Values) []byte {
	if term.Kind == cql.Null || term.Kind == cql.Marker && term.Index < len(values) && values[term.Index].Bytes == nil {
		return appendNull(dst)
	}
	start := len(dst)
	dst = appendApproximation(appendNull(dst), term, t, values)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

func appendNull(dst []byte) []byte { return append(dst, 0xff, 0xff, 0xff, 0xff) }

func appendFiller(dst []byte, pattern uint64, n int) []byte {
	dst = slices.Grow(dst, max(n, 0))
	for i := range n {
		dst = append(dst, byte(pattern>>(i%8*8)))
	}
	return dst
}

func appendUnquoted(dst []byte, source string) []byte {
	if text, ok := strings.CutPrefix(source, "$$"); ok {
		return append(dst, strings.TrimSuffix(text, "$$")...)
	}
	text := strings.TrimSuffix(strings.TrimPrefix(source, "'"), "'")
	for {
		before, after, found := strings.Cut(text, "''")
		dst = append(dst, before...)
		if !found {
			return dst
		}
		dst, text = append(dst, '\''), after
	}
}

// fixedWidth returns 0 for a type whose values vary in size.
func fixedWidth(t *cql.Type) int {
	switch t.Kind {
	case cql.Bool, cql.TinyInt:
		return 1
	case cql.SmallInt:
		return 2
	case cql.Int, cql.Float32, cql.Date:
		return 4
	case cql.BigInt, cql.Counter, cql.Double, cql.Time, cql.Timestamp:
		return 8
	case cql.UUID, cql.TimeUUID:
		return 16
	case cql.Vector:
		if len(t.Args) == 1 {
			return t.Dimension * fixedWidth(&t.Args[0])
		}
	}
	return 0
}
