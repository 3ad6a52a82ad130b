package cql

import (
	"encoding/hex"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var encodings = []struct{ typ, literal, hex string }{
	{"text", "''", ""},
	{"text", `'é''\'`, "c3a9275c"},
	{"ascii", "$$''$$", "2727"},
	{"tinyint", "-128", "80"},
	{"smallint", "007", "0007"},
	{"int", "-0", "00000000"},
	{"bigint", "-9223372036854775808", "8000000000000000"},
	{"varint", "0", "00"},
	{"varint", "128", "0080"},
	{"varint", "-128", "80"},
	{"varint", "-129", "ff7f"},
	{"float", "1.00000017881393432617187499", "3f800001"},
	{"float", "-0", "80000000"},
	{"float", "1e-46", "00000000"},
	{"double", "1.e2", "4059000000000000"},
	{"decimal", "1.50", "000000020096"},
	{"decimal", "1.", "0000000001"},
	{"decimal", "1e2", "fffffffe01"},
	{"decimal", "-0.0", "0000000100"},
	{"boolean", "TRUE", "01"},
	{"blob", "0x", ""},
	{"blob", "0XaB", "ab"},
	{"timeuuid", "123E4567-e89b-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"},
	{"inet", "'10.0.0.1'", "0a000001"},
	{"inet", "'::1'", "00000000000000000000000000000001"},
	{"date", "1", "00000001"},
	{"date", "'1969-12-31'", "7fffffff"},
	{"time", "'00:00:01.5'", "0000000059682f00"},
	{"timestamp", "-1", "ffffffffffffffff"},
	{"timestamp", "'1970-01-01T02:00:00.005+02:00'", "0000000000000005"},
	{"timestamp", "'1969-12-31 23:30-0030'", "0000000000000000"},
	{"timestamp", "'1970-01-01Z'", "0000000000000000"},
	{"list<tinyint>", "[2, 2]", "0000000200000001020000000102"},
	{"set<tinyint>", "{1, -1}", "0000000200000001ff0000000101"},
	{"map<text, boolean>", "{}", "00000000"},
	{"map<text, tinyint>", "{'b': 1, '': 2}", "0000000200000000000000010200000001620000000101"},
}

func TestEncode(t *testing.T) {
	for _, e := range encodings {
		data, ok := Encode(mustTerm(t, e.literal), mustType(t, e.typ))
		if got := hex.EncodeToString(data); !ok || data == nil || got != e.hex {
			t.Errorf("%s as %s: got %q, %v, want %q", e.literal, e.typ, got, ok, e.hex)
		}
	}
}

func TestEncodeRefuses(t *testing.T) {
	for typ, literals := range map[string][]string{
		"text":     {"1", "null", "?", "'\xff'", "('a')"},
		"ascii":    {"'é'"},
		"jsonb":    {"'{'", "''"},
		"tinyint":  {"128", "1.", "1e1", "'1'", "''", "- 1"},
		"bigint":   {"9223372036854775808"},
		"varint":   {"1.0", strings.Repeat("1", maxDigits+1)},
		"float":    {"NaN", "Infinity", "1e39"},
		"decimal":  {"1e309", "0e99999999999"},
		"blob":     {"0x1", "'a'"},
		"timeuuid": {"123e4567-e89b-42d3-a456-426614174000"},
		"inet":     {"'localhost'", "'010.0.0.1'", "'::ffff:1.2.3.4'", "'fe80::1%1'", "''"},
		"date":     {"-1", "4294967296", "'2020-02-30'", "'2020-1-2'", "'1'"},
		"time":     {"86400000000000", "'24:00:00'", "'1:2:3'", "'01:02:03.'", "'01:02:03.1234567890'"},
		"timestamp": {
			"'now'", "''", "'2020'", "'2020-01-02'", "'2020-01-02 03:04:05'", "'2020-01-02 03:04:05 PST'", "'2020-02-30T00:00:00Z'",
			"'2020-01-02t03:04:05Z'", "'2020-01-02T24:00:00Z'", "'2020-01-02T03:04:05.5Z'", "'1500-01-02T03:04:05Z'", "'2020-01-02T03:04+2'",
		},
		"duration":        {"1h"},
		"list<int>":       {"{1}", "[null]", "[?]"},
		"set<decimal>":    {"{1.0, 1.00}"},
		"set<float>":      {"{1.00000001, 1.00000002}"},
		"set<list<int>>":  {"{[2], [1]}"},
		"map<int, int>":   {"{1: 1, 01: 2}", "{1, 2}"},
		"tuple<int, int>": {"(1, 2)"},
	} {
		for _, literal := range literals {
			if data, ok := Encode(mustTerm(t, literal), mustType(t, typ)); ok {
				t.Errorf("%.40s as %s: got %x", literal, typ, data)
			}
		}
	}
}

func TestFixedAtPrepare(t *testing.T) {
	udt := Type{Kind: UDT, Fields: []string{"a", "b"}, Args: []Type{{Kind: Text}, {Kind: Inet}}}
	for _, c := range []struct {
		literal string
		typ     Type
		want    bool
	}{
		{"$$NoW$$", Type{Kind: Timestamp}, true},
		{"'now'", Type{Kind: Text}, false},
		{"toDate('now')", Type{Kind: Date}, true},
		{"'localhost'", Type{Kind: Inet}, true},
		{"(inet)'localhost'", Type{Kind: Inet}, true},
		{"'10.0.0.1'", Type{Kind: Inet}, false},
		{"{'now': 1}", mustType(t, "map<text, timestamp>"), false},
		{"{'a': 'now'}", mustType(t, "map<text, timestamp>"), true},
		{"{b: '::1', a: 'db'}", udt, false},
		{"{b: 'db'}", udt, true},
	} {
		equal(t, c.literal, FixedAtPrepare(mustTerm(t, c.literal), c.typ), c.want)
	}
}

func TestStringsRoundTrip(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want := rapid.StringOfN(rapid.RuneFrom([]rune("a'\"$-/*;\\\n é")), 1, 12, -1).Draw(r, "text")
		s, err := Parse("UPDATE t SET " + QuoteName(want) + " = '" + strings.ReplaceAll(want, "'", "''") + "' WHERE k = 1")
		if err != nil {
			r.Fatal(err)
		}
		a := s.Assignments[0]
		if data, _ := Encode(a.Value, Type{Kind: Text}); a.Column != want || string(data) != want {
			r.Fatalf("got column %q and value %q", a.Column, data)
		}
	})
}

func TestVarIntSetsAreSorted(t *testing.T) {
	typ := mustType(t, "set<varint>")
	rapid.Check(t, func(r *rapid.T) {
		want := rapid.SliceOfDistinct(rapid.Int64Range(-1<<52, 1<<52), rapid.ID).Draw(r, "elements")
		var sources []string
		for _, n := range want {
			sources = append(sources, strconv.FormatInt(n, 10))
		}
		data, _ := Encode(mustTerm(t, "{"+strings.Join(sources, ",")+"}"), typ)
		elements, _ := Elements(data, typ)
		var got []int64
		for _, element := range elements {
			n := new(big.Int).SetBytes(element)
			if element[0] >= 0x80 {
				n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(element))))
			}
			got = append(got, n.Int64())
		}
		slices.Sort(want)
		if !slices.Equal(got, want) {
			r.Fatalf("got %v, want %v", got, want)
		}
	})
}
