package cql

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func mustParse(t testing.TB, text string) *Statement {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%.200q): %v", text, err)
	}
	return s
}

func mustTerm(t testing.TB, source string) *Term {
	t.Helper()
	return mustParse(t, "INSERT INTO t (v) VALUES ("+source+")").Assignments[0].Value
}

func mustType(t testing.TB, s string) Type {
	t.Helper()
	typ, err := ParseType(s)
	if err != nil {
		t.Fatalf("ParseType(%q): %v", s, err)
	}
	return typ
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func source(t *Term) string {
	if t == nil {
		return ""
	}
	return t.Source
}

// positions are statements with their literals marked: «ordinary» and ‹Cassandra only›.
var positions = []string{
	"INSERT INTO t (a, b, c, d, e) VALUES («1», «'x'», null, ?, 1h30m) IF NOT EXISTS USING TTL «5» AND TIMESTAMP «-6»",
	"INSERT INTO t JSON «'{}'» DEFAULT UNSET",
	"INSERT INTO t (a, b, c, d) VALUES («[1, 2]», «{}», «{'a': [1]}», «{0x, 0xff}») USING TTL ? IF NOT EXISTS",
	"INSERT INTO t (a, b, c, d, e, f) VALUES ([?], {1, null}, [now()], [{f: 1}], {(1, 2)}, [1s])",
	"INSERT INTO t (a, b, c) VALUES ({f: ‹1›, g: ?, h: {i: ‹{2}›}}, (‹1›, null, ‹'x'›), {f: 1, f: 2})",
	"INSERT INTO t (a, b, c, d, e, f) VALUES (f(1), 1 + 2, (int)1, CAST(1 AS int), - 1, (frozen<list<int>>)[1])",
	"INSERT INTO t (a, b, c, d, e) VALUES (NaN, -Infinity, «-0.0», «-0.5», «['\x00']»)",
	"UPDATE t USING TTL «1» SET a = «true», m[«'k'»] = «2», u.f = «$$it's$$» WHERE k = «3» IF m[«'j'»] > «4» AND u.f IN («5», null)",
	"UPDATE t SET a = a + ‹1›, b = b - ‹2›, c += ‹3›, d -= ‹4›, e = e -5, f = f + 6 + 7 WHERE k = ?",
	"UPDATE t SET l = «[1]» + l, s = s - «{2}», m = m + «{3: 4}», v = w + 5 WHERE k = :k",
	"UPDATE t SET j->'a'->0 = ‹'1'› WHERE k = «1» IF j->>'b' = ‹'2'› ELSE ERROR RETURNS STATUS AS ROW WITH o = {'p': true}",
	"UPDATE t SET a = «1» WHERE k = «2» IF NOT EXISTS OR (a = ‹3› AND b <> ‹4›)",
	"UPDATE t SET a = «1» WHERE k = «2» IF n + 1 <= ‹5› AND (b = «6») AND NOT c = ‹7›",
	"UPDATE t SET a = :1 WHERE k = 2",
	"DELETE m[«'k'»], u.f, c FROM t USING TIMESTAMP «1» WHERE k IN («1», «1», ?) AND (c, d) > (‹2›, ‹3›) IF EXISTS",
	"SELECT m['k'], s[1..2], s[..3], f(1), (int)2, a * 2, 'x' AS y FROM t WHERE k = «1» PER PARTITION LIMIT «2» LIMIT «3» ALLOW FILTERING",
	"SELECT * FROM t WHERE token(k) > «-5» AND token(k) <= token(6) AND s CONTAINS «7» AND m CONTAINS KEY «8» AND m[«9»] = «10»",
	"SELECT * FROM t WHERE (a, b) IN ((‹1›, ‹2›), ?) AND c IN () AND d LIKE 'x%' AND expr(i, 'q') ORDER BY v ANN OF [1.0] LIMIT ?",
	"SELECT * FROM t WHERE partition_hash(k) >= «0» IF v = «1» LIMIT «2» OFFSET «3»",
	"BEGIN UNLOGGED BATCH USING TIMESTAMP «1» INSERT INTO t (a) VALUES («2») DELETE FROM u WHERE k = «3»; APPLY BATCH;;",
	"BEGIN TRANSACTION UPDATE t SET a = «1» WHERE k = «2»; END TRANSACTION;",
	"START TRANSACTION; DELETE FROM t WHERE k = «1»;COMMIT;",
	"SELECT*FROM t -- 1\r\nWHERE/* '2' */k=«3»// 4\n",
	"CREATE INDEX i ON t (v) WHERE w = 1",
	`SELECT a x, count(b) "Y" FROM t WHERE k = «1» ORDER BY j->'a'->>'b' DESC, c LIMIT «2» -- 3`,
	"UPDATE t USING TTL 1 AND TIMESTAMP ? AND TTL «2» AND TIMESTAMP «3» SET a = «4» WHERE k = «5»;--",
	"SELECT CAST(a AS integer), CAST(b AS double precision), CAST(c AS float(10)) FROM t",
}

var unmark = strings.NewReplacer("«", "", "»", "", "‹", "", "›", "").Replace

func TestLiteralPositions(t *testing.T) {
	for _, want := range positions {
		s := mustParse(t, unmark(want))
		var edits []Edit
		for _, literal := range s.Literals {
			format := "«%s»"
			if literal.CassandraOnly {
				format = "‹%s›"
			}
			edits = append(edits, Edit{literal.Span, fmt.Sprintf(format, literal.Source)})
		}
		equal(t, "literals", s.Rewrite(edits), want)
	}
}

func TestTermKinds(t *testing.T) {
	for kind, sources := range map[TermKind][]string{
		String:       {"''", "''''", `'\'`, "$$$$", "$$'$ $$", "'--'"},
		Integer:      {"0", "-1", "007", "12345678"},
		Float:        {"1.", "1.e2", "-1.5E-3", "1e5", "nan", "-NaN", "-infinity"},
		Boolean:      {"true", "FALSE"},
		Null:         {"NuLL"},
		Hex:          {"0x", "0XaB", "0x1d"},
		UUIDTerm:     {"12345678-1234-1234-1234-123456789012", "1234567e-1234-1234-1234-12345678901d", "DEADBEEF-dead-beef-dead-beefdeadbeef"},
		DurationTerm: {"1d", "-1Mo2w", "1ms", "5µs", "P1Y2D", "-PT1H", "P2W", "P1DT2S", "P0001-02-03T04:05:06"},
		Marker:       {"?", ":a", `: "A"`},
		Call:         {"now()", "ks.f(1, ?)", `"F"(g())`},
		Expression:   {"-?", "(int)?", "(ks.u){a: 1}", "(timeuuid)now()", "(map<int, text>){}", "(int)(int)null"},
	} {
		for _, source := range sources {
			if term := mustTerm(t, source); term.Kind != kind || term.Source != source {
				t.Errorf("%s: got kind %d for %q, want %d", source, term.Kind, term.Source, kind)
			}
		}
	}
}

func TestSelect(t *testing.T) {
	s := mustParse(t, ` select JSON distinct A, "B""c" AS x, m[?], u.f, count(*), COUNT(1), ks.f(max(a), b + c), cast(a as text), j->>'a'
		FROM Shop."Users" where a = :One group by a, b order by c desc, d ;`)
	equal(t, "table", s.Table.Keyspace+"."+s.Table.Name, "shop.Users")
	var got []string
	for _, c := range s.Selectors {
		got = append(got, fmt.Sprint(c.Column, "|", source(c.Subscript), c.Field, "|", c.Function, "|", c.Star, c.Columns, c.Calls, c.Alias))
	}
	equal(t, "selectors", got, []string{
		"a|||false [a] []", `B"c|||false [B"c] []x`, "m|?||false [m] []", "u|f||false [u] []",
		"||count|true [] [count]", "||count|true [] [count]", "||ks.f|false [a b c] [ks.f max]", "||cast|false [a] [cast]", "j|||false [j] []",
	})
	equal(t, "modifiers", s.JSON && s.Distinct, true)
	equal(t, "where", s.Text[s.WhereSpan.Start:s.WhereSpan.End], "a = :One")
	equal(t, "marker", fmt.Sprint(s.Markers[1].Name, s.Markers[1].Index), "one1")
	equal(t, "grouping", fmt.Sprint(s.GroupBy, s.OrderBy), "[a b] [c d]")
	equal(t, "span", s.Span, Span{1, len(s.Text) - 2})

	s = mustParse(t, "SELECT json, distinct FROM t LIMIT 1")
	equal(t, "columns named as keywords", fmt.Sprint(s.JSON, len(s.Selectors), s.WhereSpan), "false 2 {28 28}")
}

func TestSyntaxOfYCQL(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT a AS x FROM t ORDER BY c -- note\n":   "",
		"SELECT a x FROM t":                           "x",
		"SELECT a FROM t ORDER BY j->>'b'":            "j->>'b'",
		"SELECT a FROM t -- note":                     "-- note",
		"ALTER TABLE t ADD a DOUBLE PRECISION":        "DOUBLE PRECISION",
		"ALTER TABLE t ADD a float(3), b float(4)":    "float(3)",
		"ALTER TABLE t ADD a real, b list < integer>": "", // on Cassandra, these could be UDTs
	} {
		span := mustParse(t, text).YCQLOnly
		equal(t, text, text[span.Start:span.End], want)
	}
	s := mustParse(t, "SELECT a x FROM t ORDER BY j->>'b' -- note")
	equal(t, "alias and order", fmt.Sprint(s.Selectors[0].Alias, s.OrderBy), "x[j]")
	equal(t, "comments that may be dropped", len(s.Comments), 0)
	equal(t, "the last TTL", mustParse(t, "INSERT INTO t (k) VALUES (0) USING TTL 1 AND TTL 2").TTL.Source, "2")

	var types []string
	const add = "ALTER TABLE t ADD a INTEGER, b real, c double precision, d float(53), e list<integer>, f frozen<real>"
	for _, column := range mustParse(t, add).Definition.Columns {
		types = append(types, column.Type.String())
	}
	equal(t, "types", types, []string{"int", "float", "double", "float", "list<int>", `frozen<"real">`})
	equal(t, "in system_schema, real is a UDT", mustType(t, "real").Kind, UDT)
}

func TestRelations(t *testing.T) {
	for text, want := range map[string]Relation{
		"a != 1":                {Columns: []string{"a"}, Op: NotEq},
		"((a >= 1))":            {Columns: []string{"a"}, Op: GreaterEq},
		"a NOT IN ?":            {Columns: []string{"a"}, Op: NotIn},
		"(date) IN ((1))":       {Columns: []string{"date"}, Op: In, Tuple: true},
		"(a, b) < (1, 2)":       {Columns: []string{"a", "b"}, Op: Less, Tuple: true},
		"TOKEN(a, b) <= 1":      {Columns: []string{"a", "b"}, Op: LessEq, Function: "token"},
		"a[1] = 1":              {Columns: []string{"a"}, Op: Eq, Partial: true},
		"a IS NOT NULL":         {Columns: []string{"a"}},
		"a BETWEEN 1 AND 2":     {Columns: []string{"a"}},
		"ttl(a) = 1":            {Columns: []string{"a"}},
		"a=1 AND b=2 OR c=3":    {Columns: []string{"a", "b", "c"}},
		"NOT (a = 1 AND b = 2)": {Columns: []string{"a", "b"}},
	} {
		where := mustParse(t, "SELECT * FROM t WHERE "+text).Where
		got := where[0]
		equal(t, text+": has a value", got.Value != nil, want.Op != OtherOp)
		got.Span, got.Value = Span{}, nil
		equal(t, text, append([]Relation{got}, where[1:]...), []Relation{want})
	}
}

func TestAssignments(t *testing.T) {
	for text, want := range map[string]struct {
		op    AssignOp
		value string
	}{
		"c = 1 + 2":      {Set, "1 + 2"},
		"c = C + ?":      {Add, "?"},
		"c += {1}":       {Add, "{1}"},
		"c = c-1":        {Subtract, "1"},
		"c = c - -1":     {Subtract, "-1"},
		"c = [1] + c":    {Prepend, "[1]"},
		"c[0] = 1":       {SetElement, "1"},
		"c.f = 1":        {SetField, "1"},
		"c->'a' = '1'":   {SetJSONPath, "'1'"},
		"c = d + 1":      {SetComputed, "d + 1"},
		"c = 1 - c":      {SetComputed, "1 - c"},
		"c = c - 1 + 2":  {SetComputed, "c - 1 + 2"},
		"c[0] = c[0]+ 1": {SetComputed, "c[0]+ 1"},
	} {
		a := mustParse(t, "UPDATE t SET "+text+" WHERE k = 1").Assignments[0]
		equal(t, text, fmt.Sprintln(a.Column, a.Op, a.Value.Source), fmt.Sprintln("c", want.op, want.value))
	}
}

func TestBatch(t *testing.T) {
	s := mustParse(t, "BEGIN COUNTER BATCH DELETE FROM a WHERE k = ?; INSERT INTO b (k) VALUES (?) IF NOT EXISTS APPLY BATCH")
	equal(t, "batch", fmt.Sprint(s.Kind, s.BatchType, s.Conditional, len(s.Markers)), "BATCH 2 true 2")
	first, second := s.Children[0], s.Children[1]
	equal(t, "first", fmt.Sprintln(first.Redacted(), first.Conditional), "DELETE FROM a WHERE k = ? false\n")
	equal(t, "second", fmt.Sprint(second.IfNotExists, second.Conditions, second.Assignments[0].Value.Index), "true [] 1")
}

// rejected are texts with ^ where parsing stops.
var rejected = []string{
	"^",
	"^secret",
	"^\uFEFFSELECT * FROM t",
	"SELECT * FROM t ^// secret",
	"SELECT k, ^* FROM t", // YCQL parses this, and then refuses it
	"SELECT a b ^c FROM t",
	"DELETE a ^b FROM t WHERE k = 1",
	"SELECT * FROM t ^/* /* secret */",
	"SELECT * FROM t ^/*/",
	"SELECT * FROM t; ^SELECT * FROM t",
	"SELECT ^FROM t",
	`SELECT ^"" FROM t`,
	"SELECT * FROM t WHERE k = ^'secret",
	"SELECT * FROM t WHERE k = ^$$secret$",
	"SELECT * FROM t WHERE k = 'a'\n^'secret'",
	"SELECT * FROM t WHERE k = ^secret",
	"SELECT * FROM t WHERE k = ^1AND c = 2",
	"SELECT * FROM t WHERE k = 1^-1",
	"SELECT * FROM t WHERE k = ^0xsecret",
	"SELECT * FROM t WHERE k = ^1h30",
	"SELECT * FROM t WHERE k = ^-now()",
	"SELECT * FROM t WHERE k = ^.5",
	"SELECT * FROM t WHERE k = ^$1",
	"SELECT * FROM t WHERE k = :^2 AND c = :1",
	"SELECT * FROM t WHERE k IN ^[1]",
	"SELECT * FROM t WHERE k = [1,^]",
	"SELECT * FROM t LIMIT ^'secret'",
	"INSERT INTO t ^JSON$$secret$$",
	"INSERT INTO t (a, b) VALUES ('secret'^)",
	"UPDATE t USING TTL 1 AND ^SET a = 1 WHERE k = 1",
	"CREATE TABLE t (a float(^x) PRIMARY KEY)",
	"UPDATE t SET a = 1^",
	"BEGIN BATCH ^SELECT * FROM t APPLY BATCH",
	"CREATE TABLE t (a int^)",
	"CREATE TABLE t (a int PRIMARY KEY, PRIMARY KEY ^(a))",
	"ALTER TABLE t^",
}

func TestSyntaxErrors(t *testing.T) {
	for _, marked := range rejected {
		_, err := Parse(strings.Replace(marked, "^", "", 1))
		e, ok := errors.AsType[*SyntaxError](err)
		if !ok || e.Err != nil || e.Offset != strings.Index(marked, "^") || strings.Contains(e.Error(), "secret") {
			t.Errorf("%q: got %v", marked, err)
		}
	}
}

func TestNotAnalysed(t *testing.T) {
	for _, text := range []string{
		"GRANT ALL ON t TO r", "DESCRIBE TABLES", "LIST ROLES", "EXPLAIN SELECT * FROM t",
		"CREATE ROLE r WITH PASSWORD = 'x'", "CREATE OR REPLACE FUNCTION f()", "DROP AGGREGATE a",
	} {
		if _, err := Parse(text); !errors.Is(err, ErrNotAnalysed) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestLimits(t *testing.T) {
	const where = "SELECT * FROM t WHERE "
	for name, text := range map[string]string{
		"lists":      where + "k = " + strings.Repeat("[", 10000),
		"sets":       where + "k = " + strings.Repeat("{", 10000),
		"tuples":     where + "k = " + strings.Repeat("(", 10000),
		"calls":      where + "k = " + strings.Repeat("f(", 10000),
		"hints":      where + "k = " + strings.Repeat("(int)", 10000),
		"subscripts": where + strings.Repeat("m[", 10000),
		"conditions": where + strings.Repeat("(", 10000),
		"negations":  where + strings.Repeat("NOT ", 10000),
		"types":      "CREATE TYPE t (f " + strings.Repeat("list<", 10000),
		"tokens":     where + "k = 1" + strings.Repeat(";", MaxTokens),
		"length":     strings.Repeat(" ", MaxLength+1),
	} {
		var err error
		if size := allocated(func() { _, err = Parse(text) }); !errors.Is(err, ErrLimit) || size > 1<<20 {
			t.Errorf("%s: got %v after allocating %d bytes", name, err, size)
		}
	}
	mustTerm(t, strings.Repeat("[", MaxDepth)+strings.Repeat("]", MaxDepth))
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLargeLiteralIsNotCopied(t *testing.T) {
	body := strings.Repeat("ab", 5<<20)
	for _, literal := range []string{"'" + body + "'", "$$" + body + "$$", "0x" + body, "'" + strings.Repeat("''", 5<<20) + "'"} {
		text := "INSERT INTO t (v) VALUES (" + literal + ")"
		var s *Statement
		if size := allocated(func() { s = mustParse(t, text) }); size > 1<<20 || s.Literals[0].Source != literal {
			t.Errorf("%.5s: allocated %d bytes for a literal of %d", literal, size, len(s.Literals[0].Source))
		}
	}
}

func TestMemoryIsLinear(t *testing.T) {
	for _, shape := range [][3]string{
		{"SELECT * FROM t WHERE k IN (", "1, ", "1)"},
		{"SELECT * FROM t WHERE ", "a = 1 OR ", "a = 1"},
		{"SELECT ", "a + ", "a FROM t"},
		{"BEGIN BATCH ", "UPDATE t SET a = {1: 'x'} WHERE k = ?; ", "APPLY BATCH"},
	} {
		cost := func(n int) uint64 {
			text := shape[0] + strings.Repeat(shape[1], n) + shape[2]
			return allocated(func() { mustParse(t, text).Redacted() })
		}
		if small, large := cost(2000), cost(20000); large > 20*small {
			t.Errorf("%q: ten times the text took %d bytes, against %d", shape[1], large, small)
		}
	}
}

var typical = map[string]string{
	"select": "SELECT id, name, email FROM shop.users WHERE id = 42 AND region = 'eu' LIMIT 10",
	"insert": "INSERT INTO shop.users (id, name, tags, score) VALUES (42, 'Ada', {'a', 'b'}, 1.5) USING TTL 60",
	"update": "UPDATE users SET name = 'Ada', visits = visits + 1 WHERE id = 123e4567-e89b-12d3-a456-426614174000",
}

func TestTypicalAllocations(t *testing.T) {
	for name, text := range typical {
		if n := testing.AllocsPerRun(10, func() { _, _ = Parse(text) }); n > 8 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for name, text := range typical {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
