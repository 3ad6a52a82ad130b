package rewrite

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/server"
)

func typeOf(t testing.TB, text string) cql.Type {
	t.Helper()
	typ, err := cql.ParseType(text)
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func encode(typ cql.Type, items ...string) []byte {
	var parts [][]byte
	for _, item := range items {
		parts = append(parts, []byte(item))
	}
	return cql.AppendCollection(nil, parts, typ)
}

func decode(data []byte, typ cql.Type) (items []string) {
	parts, _ := cql.Elements(data, typ)
	for _, part := range parts {
		items = append(items, string(part))
	}
	return items
}

// letters encodes a collection with one item for each letter, and "null" as null.
func letters(typ cql.Type, text string) []byte {
	if text == "null" {
		return nil
	}
	return encode(typ, strings.Split(text, "")...)
}

var keys = cql.Type{Kind: cql.SetOf}

func describe(change Change, reason Reason, typ cql.Type) string {
	text := string(reason)
	if change.Prepend != nil {
		text += strings.Join(decode(change.Prepend, typ), "") + "+"
	}
	if change.Add != nil {
		text += "+" + strings.Join(decode(change.Add, typ), "")
	}
	if change.Subtract != nil {
		text += "-" + strings.Join(decode(change.Subtract, keys), "")
	}
	return text
}

func TestPlan(t *testing.T) {
	const set, dictionary, list = "set<text>", "map<text, text>", "list<text>"
	for _, test := range []struct{ typ, before, after, cassandra, ycql string }{
		{set, "abcd", "dcbae", "+e", "+e"},
		{set, "abcd", "abcd", "+", "+"},
		{set, "abcde", "bcde", "-a", "-a"},
		{set, "aabcde", "bbcde", "-a", "-a"},
		{set, "abcdefghi", "bcdefghijj", "+j-a", "not-atomic"},
		{set, "null", "ab", "+ab", "not-cheaper"},
		{set, "ab", "abcd", "+cd", "not-cheaper"},
		{set, "abcd", "ab", "not-cheaper", "not-cheaper"},
		{set, "abcd", "", "empty", "empty"},
		{set, "abcd", "null", "empty", "empty"},
		{dictionary, "a1b1c1d1e1", "a2b1c1d1e1", "+a2", "+a2"},
		{dictionary, "a1b1c1d1e1", "b1c1d1e1", "-a", "-a"},
		{dictionary, "a1b1c1d1e1f1g1h1i1j1", "b2c1d1e1f1g1h1i1j1", "+b2-a", "not-atomic"},
		{dictionary, "a1", "a1a2", "elements", "elements"},
		{dictionary, "a1a2", "a1", "elements", "elements"},
		{list, "abab", "ababa", "+a", "+a"},
		{list, "abcd", "xabcd", "x+", "x+"},
		{list, "null", "aa", "+aa", "not-cheaper"},
		{list, "abcd", "xabcdy", "reordered", "reordered"},
		{list, "abcde", "abcd", "reordered", "reordered"},
	} {
		typ := typeOf(t, test.typ)
		for kind, want := range map[server.Kind]string{server.Cassandra: test.cassandra, server.YCQL: test.ycql} {
			change, reason := Plan(letters(typ, test.before), letters(typ, test.after), typ, kind)
			if got := describe(change, reason, typ); got != want {
				t.Errorf("%s from %s to %s on %s: got %s, want %s", test.typ, test.before, test.after, kind, got, want)
			}
		}
	}
}

func TestElementsThatBytesDoNotTellApart(t *testing.T) {
	for _, test := range []struct {
		typ, element string
		planned      bool
	}{
		{"decimal", "000000010a", false},
		{"frozen<set<int>>", "00000001" + "0000000400000001", false},
		{"frozen<list<int>>", "00000001" + "0000000400000001", true},
		{"frozen<list<decimal>>", "00000001" + "00000005000000010a", false},
		{"tuple<int, text>", "0000000400000001" + "00000000", true},
		{"tuple<int, text>", "0000000400000001", false},
		{"tuple<int, text>", "0000000400000001" + "ffffffff", false},
		{"varint", "0080", true},
		{"varint", "ff7f", true},
		{"varint", "0001", false},
		{"varint", "ff80", false},
		{"boolean", "02", false},
		{"float", "3f800000", true},
		{"float", "80000000", false},
		{"double", "7ff8000000000001", false},
		{"int", "", false},
	} {
		element, _ := hex.DecodeString(test.element)
		typ := typeOf(t, "set<"+test.typ+">")
		if _, reason := Plan(nil, encode(typ, string(element)), typ, server.Cassandra); (reason == "") != test.planned {
			t.Errorf("%s %s: reason %q", test.typ, test.element, reason)
		}
	}
	times := typeOf(t, "list<timestamp>")
	value := encode(times, slices.Repeat([]string{"12345678"}, 8)...)
	if _, reason := Plan(value, value, times, server.YCQL); reason != Elements {
		t.Errorf("timestamps on YCQL: reason %q", reason)
	}
}

// A change, applied as the server would, gives the new value. Removal wins over adding.
func TestChangeEqualsOverwrite(t *testing.T) {
	typ := typeOf(t, "map<text, text>")
	flatten := func(m map[string]string) []byte {
		var items []string
		for key, value := range m {
			items = append(items, key, value)
		}
		return encode(typ, items...)
	}
	planned := 0
	rapid.Check(t, func(t *rapid.T) {
		key, value := rapid.StringMatching("[a-h]{0,2}"), rapid.StringMatching("[01]?")
		before := rapid.MapOfN(key, value, rapid.IntRange(0, 30).Draw(t, "size"), 60).Draw(t, "before")
		after := maps.Clone(before)
		maps.Copy(after, rapid.MapOfN(key, value, 0, 3).Draw(t, "put"))
		for _, gone := range rapid.SliceOfN(key, 0, 3).Draw(t, "removed") {
			delete(after, gone)
		}
		kind := rapid.SampledFrom([]server.Kind{server.Cassandra, server.YCQL}).Draw(t, "server")
		change, reason := Plan(flatten(before), flatten(after), typ, kind)
		if reason != "" {
			return
		}
		planned++
		for entry := range slices.Chunk(decode(change.Add, typ), 2) {
			before[entry[0]] = entry[1]
		}
		for _, gone := range decode(change.Subtract, keys) {
			delete(before, gone)
		}
		if !maps.Equal(before, after) || kind == server.YCQL && (change.Add == nil) == (change.Subtract == nil) {
			t.Fatalf("%s gives %v, want %v", describe(change, reason, typ), before, after)
		}
	})
	if planned == 0 {
		t.Error("nothing was planned")
	}
}

func TestSetsWithRepeatsInAnyOrder(t *testing.T) {
	typ, planned := typeOf(t, "set<text>"), 0
	asSet := func(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
	rapid.Check(t, func(t *rapid.T) {
		element := rapid.StringMatching("[a-f]{0,2}")
		before := rapid.SliceOfN(element, 20, 60).Draw(t, "before")
		from := rapid.IntRange(0, 17).Draw(t, "from")
		after := slices.Replace(slices.Clone(before), from, from+rapid.IntRange(0, 3).Draw(t, "cut"), rapid.SliceOfN(element, 0, 6).Draw(t, "put")...)
		if rapid.Bool().Draw(t, "shuffle") {
			after = rapid.Permutation(after).Draw(t, "order")
		}
		change, reason := Plan(encode(typ, before...), encode(typ, after...), typ, server.Cassandra)
		if reason != "" {
			return
		}
		planned++
		got := slices.DeleteFunc(append(before, decode(change.Add, typ)...), func(e string) bool { return slices.Contains(decode(change.Subtract, keys), e) })
		if !slices.Equal(asSet(got), asSet(after)) {
			t.Fatalf("%s gives %q, want %q", describe(change, reason, typ), asSet(got), asSet(after))
		}
	})
	if planned == 0 {
		t.Error("nothing was planned")
	}
}

func TestTombstonesStayFew(t *testing.T) {
	const writes, size = 5000, 12
	typ := typeOf(t, "set<text>")
	var window []string
	held, most, total := 0, 0, 0
	for i := range writes {
		before := encode(typ, window...)
		window = append(window[max(0, len(window)-size):], fmt.Sprint("item ", i))
		change, reason := Plan(before, encode(typ, window...), typ, server.Cassandra)
		held += len(decode(change.Subtract, keys))
		if reason != "" {
			held = 0
		}
		most, total = max(most, held), total+held
	}
	if mean := total / writes; mean < 10 || mean >= 20 || most > 250 {
		t.Errorf("the set held %d tombstones on average, and at most %d", mean, most)
	}
}

func FuzzPlan(f *testing.F) {
	types := []cql.Type{typeOf(f, "set<varint>"), typeOf(f, "map<tuple<int, frozen<list<text>>>, blob>"), typeOf(f, "list<text>")}
	f.Add(letters(types[0], "abcde"), letters(types[0], "abcd"), uint8(0))
	f.Fuzz(func(t *testing.T, before, after []byte, which uint8) {
		change, reason := Plan(before, after, types[int(which)%len(types)], server.Cassandra)
		if written := change.Add != nil || change.Subtract != nil || change.Prepend != nil; written != (reason == "") {
			t.Errorf("change %v, reason %q", change, reason)
		}
	})
}

func BenchmarkPlan(b *testing.B) {
	typ := typeOf(b, "set<text>")
	var items []string
	for i := range 501 {
		items = append(items, fmt.Sprint("item ", i))
	}
	before, after := encode(typ, items[:500]...), encode(typ, items[1:]...)
	for b.Loop() {
		Plan(before, after, typ, server.Cassandra)
	}
}
