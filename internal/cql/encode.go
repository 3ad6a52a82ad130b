package cql

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxDigits bounds a varint or decimal, whose conversion is worse than linear.
const maxDigits = 1024

// Encode returns the bytes that the server derives from a literal of type t,
// never nil. It reports false wherever they are not certain.
func Encode(term *Term, t Type) ([]byte, bool) {
	var data []byte
	ok := false
	switch {
	case term.Kind == String:
		data, ok = encodeString(Unquote(term), t.Kind)
	case isNumber(term):
		data, ok = encodeNumber(term, t.Kind)
	case term.Kind == Boolean && t.Kind == Bool:
		data, ok = []byte{0}, true
		if equalFold(term.Source, "true") {
			data[0] = 1
		}
	case term.Kind == Hex && t.Kind == Blob:
		data, ok = decodeHex(term.Source[2:])
	case term.Kind == UUIDTerm && (t.Kind == UUID || t.Kind == TimeUUID && term.Source[14] == '1'):
		data, ok = decodeHex(strings.ReplaceAll(term.Source, "-", ""))
	case term.Kind == ListTerm && t.Kind == List, term.Kind == MapTerm && t.Kind == Map,
		term.Kind == SetTerm && (t.Kind == SetOf || t.Kind == Map && len(term.Items) == 0):
		data, ok = encodeCollection(term.Items, t)
	}
	if !ok {
		return nil, false
	}
	return data, true
}

func decodeHex(s string) ([]byte, bool) {
	data, err := hex.DecodeString(s)
	return data, err == nil
}

func encodeString(s string, kind TypeKind) ([]byte, bool) {
	switch kind {
	case Text:
		return []byte(s), utf8.ValidString(s)
	case ASCII:
		return []byte(s), !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
	case JSONB:
		data := []byte(s)
		return data, utf8.Valid(data) && json.Valid(data)
	case Inet:
		addr, err := netip.ParseAddr(s)
		return addr.AsSlice(), err == nil && addr.Zone() == "" && !addr.Is4In6() && addr.String() == s
	case Date:
		days, ok := parseDate(s)
		return bigEndian(days+1<<31, 4), ok
	case Time:
		nanoseconds, ok := parseTime(s)
		return bigEndian(nanoseconds, 8), ok
	case Timestamp:
		milliseconds, ok := parseTimestamp(s)
		return bigEndian(milliseconds, 8), ok
	}
	return nil, false
}

func encodeNumber(term *Term, kind TypeKind) ([]byte, bool) {
	s := term.Source
	switch kind {
	case Float32:
		f, err := strconv.ParseFloat(s, 32)
		return binary.BigEndian.AppendUint32(nil, math.Float32bits(float32(f))), err == nil
	case Double:
		f, err := strconv.ParseFloat(s, 64)
		return binary.BigEndian.AppendUint64(nil, math.Float64bits(f)), err == nil
	case Decimal:
		return encodeDecimal(s)
	case VarInt:
		return appendVarInt(nil, s)
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return nil, false
	}
	switch kind {
	case TinyInt:
		return bigEndian(n, 1), n == int64(int8(n))
	case SmallInt:
		return bigEndian(n, 2), n == int64(int16(n))
	case Int:
		return bigEndian(n, 4), n == int64(int32(n))
	case BigInt, Counter, Timestamp:
		return bigEndian(n, 8), true
	case Date: // the raw value, in which 1970 is 2^31
		return bigEndian(n, 4), s[0] != '-' && n <= math.MaxUint32
	case Time:
		return bigEndian(n, 8), s[0] != '-' && n < nanosecondsPerDay
	}
	return nil, false
}

func bigEndian(n int64, size int) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(n))[8-size:]
}

// appendVarInt appends an integer in two's complement, in the fewest bytes.
func appendVarInt(dst []byte, digits string) ([]byte, bool) {
	if len(digits) > maxDigits {
		return nil, false
	}
	n, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		return nil, false
	}
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	data := n.FillBytes(make([]byte, n.BitLen()/8+1))
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return append(dst, data...), true
}

// encodeDecimal keeps the scale as written: 1.50 is not 1.5.
func encodeDecimal(s string) ([]byte, bool) {
	if _, err := strconv.ParseFloat(s, 64); err != nil {
		return nil, false
	}
	var exponent int64
	if e := strings.IndexAny(s, "eE"); e >= 0 {
		var err error
		exponent, err = strconv.ParseInt(s[e+1:], 10, 16)
		if err != nil {
			return nil, false
		}
		s = s[:e]
	}
	whole, fraction, _ := strings.Cut(s, ".")
	return appendVarInt(bigEndian(int64(len(fraction))-exponent, 4), whole+fraction)
}

func encodeCollection(terms []*Term, t Type) ([]byte, bool) {
	width := len(t.Args) // items per entry
	if width == 0 || len(terms)%width != 0 {
		return nil, false
	}
	items, size := make([][]byte, len(terms)), 4
	for i, term := range terms {
		var ok bool
		items[i], ok = Encode(term, t.Args[i%width])
		if !ok {
			return nil, false
		}
		size += 4 + len(items[i])
	}
	if t.Kind != List && len(items) > width {
		var ok bool
		items, ok = sortEntries(terms, items, width, t.Args[0].Kind)
		if !ok {
			return nil, false
		}
	}
	return AppendCollection(make([]byte, 0, size), items, t), true
}

// sortEntries puts a set or map in the server's order. It fails on a tie, where
// the order, or which of two equal keys survives, is not certain.
func sortEntries(terms []*Term, items [][]byte, width int, key TypeKind) ([][]byte, bool) {
	type entry struct {
		rank  []byte
		index int
	}
	entries := make([]entry, len(items)/width)
	for i := range entries {
		entries[i] = entry{rank(terms[i*width], items[i*width], key), i * width}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.rank, b.rank) })
	sorted := make([][]byte, 0, len(items))
	for i, e := range entries {
		if i > 0 && bytes.Equal(e.rank, entries[i-1].rank) {
			return nil, false
		}
		sorted = append(sorted, items[e.index:e.index+width]...)
	}
	return sorted, true
}

// rank returns bytes that sort as Cassandra sorts the value. Values whose order
// is not certain get the same rank.
func rank(term *Term, data []byte, kind TypeKind) []byte {
	switch kind {
	case ASCII, Text, Blob, Bool, Inet, Date, Time:
		return data
	case TinyInt, SmallInt, Int, BigInt, Timestamp:
		return append([]byte{data[0] ^ 0x80}, data[1:]...)
	case Float32:
		return rankNumber(term.Source, 32)
	case Double, Decimal, VarInt: // rounding may make a tie, but never swaps two numbers
		return rankNumber(term.Source, 64)
	case UUID, TimeUUID:
		version := data[6] >> 4
		if version == 1 {
			return slices.Concat([]byte{version}, data[6:8], data[4:6], data[:4])
		}
		return append([]byte{version}, data...)
	}
	return nil
}

func rankNumber(s string, bitSize int) []byte {
	f, _ := strconv.ParseFloat(s, bitSize) // out of range is an infinity, which sorts as it should
	bits := math.Float64bits(f) | 1<<63
	if f < 0 {
		bits = ^bits
	}
	return binary.BigEndian.AppendUint64(nil, bits)
}
