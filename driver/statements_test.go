package driver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

// spellings are literals of each type: the plain ones, the odd ones, and some that the server refuses.
var spellings = map[string][]string{
	"text":     {`'a'`, `'b'`, `''`, `'it''s'`, `$$a'b$$`, `'back\slash'`, `'é世😀'`, `'a?b:c'`, `'-- /* x'`, "'two\nlines'", `'now'`, `'localhost'`, `$$$$`},
	"ascii":    {`'a'`, `'b c'`, `''`, `'é'`, `$$x$$`},
	"tinyint":  {`0`, `1`, `-1`, `127`, `-128`, `128`, `007`, `-0`},
	"smallint": {`0`, `1`, `-32768`, `32767`, `32768`, `1.`},
	"int":      {`0`, `1`, `2`, `-1`, `007`, `-0`, `2147483647`, `-2147483648`, `2147483648`, `1e2`, `'1'`, `+1`, `- 1`, `1 + 1`, `(int)1`},
	"bigint":   {`0`, `1`, `-9223372036854775808`, `9223372036854775807`, `9223372036854775808`, `(int)5`},
	"varint":   {`0`, `1`, `127`, `128`, `-128`, `-129`, `00255`, `-0`, `123456789012345678901234567890`, `-123456789012345678901234567890`},
	"float":    {`0`, `-0`, `1`, `1.`, `1.5`, `1.e2`, `1e39`, `1e-46`, `1.00000017881393432617187499`, `NaN`, `-NaN`, `Infinity`, `-Infinity`, `.5`, `1e309`, `16777217`},
	"double":   {`0`, `-0`, `-0.0`, `1`, `0.1`, `1E+2`, `4.9e-324`, `1e-400`, `1.7976931348623157e308`, `1e309`, `NaN`, `9007199254740993`},
	"decimal":  {`0`, `2`, `1.50`, `3.`, `1e2`, `-0.25`, `1.25E-7`, `123456789012345678901234567890.123`, `NaN`, `1e309`},
	"boolean":  {`true`, `false`, `TRUE`, `False`, `1`, `'true'`},
	"blob":     {`0x`, `0x00`, `0xCAFE`, `0Xcafe01`, `0xabc`, `'ab'`, `textAsBlob('a')`, `(int)1`},
	"uuid":     {`123e4567-e89b-42d3-a456-426614174000`, `123E4567-E89B-12D3-A456-426614174000`, `00000000-0000-0000-0000-000000000000`, `'123e4567-e89b-42d3-a456-426614174000'`},
	"timeuuid": {`50554d6e-29bb-11e5-b345-feff819cdc9f`, `60554D6E-29BB-11E4-B345-FEFF819CDC9F`, `123e4567-e89b-42d3-a456-426614174000`, `minTimeuuid('2020-01-02 03:04:05+0000')`},
	"inet":     {`'1.2.3.4'`, `'::1'`, `'2001:db8::1'`, `'::ffff:1.2.3.4'`, `'010.0.0.1'`, `'127.1'`, `'[::1]'`, `'localhost'`, `''`, `1`},
	"timestamp": {
		`0`, `-1`, `1577934245678`, `'2020'`, `'2020-01-02T03:04:05Z'`, `'2020-01-02 03:04:05.678+02'`, `'2020-01-02 03:04+0200'`,
		`'2020-01-02T03:04:05.678999-02:30'`, `'2020-01-02'`, `'2020-01-02Z'`, `'2020-01-02 03:04:05 PST'`, `'2020-02-30T00:00:00Z'`,
		`'2020-01-02T24:00:00Z'`, `'1500-01-02T03:04:05Z'`, `'1969-12-31T23:59:59.5Z'`, `''`, `'2020-1-2'`, `'2020-01-02t03:04:05z'`,
	},
	"date":     {`'2020-01-02'`, `'1969-12-31'`, `'0001-01-01'`, `1`, `'1'`, `4294967295`, `4294967296`, `-1`, `''`, `'2020-02-30'`, `'2020-1-2'`},
	"time":     {`'01:02:03'`, `'23:59:59.999999999'`, `'01:02:03.5'`, `'1:2:3'`, `0`, `'5'`, `86399999999999`, `86400000000000`, `-1`, `'01:02'`},
	"duration": {`1h30m`, `90m`, `1d`, `P1D`, `-2mo`, `'1h'`, `0`, `30m1h`},
}

var scalarTypes = slices.Sorted(maps.Keys(spellings))

// composites are the other columns of table v.
var composites = map[string]string{
	"l": "list<int>", "s": "set<text>", "m": "map<text, double>", "sd": "set<decimal>", "su": "set<uuid>", "mt": "map<timestamp, inet>",
	"fs": "frozen<set<int>>", "fm": "frozen<map<varint, list<text>>>", "nest": "map<int, frozen<set<float>>>",
	"tup": "tuple<int, text>", "u": "address", "fu": "frozen<address>", "lu": "list<frozen<address>>", "vec": vectorType(),
}

// vectorType gives a list on Cassandra 4.1, which has no vectors.
func vectorType() string {
	if testcluster.Is41() {
		return "frozen<list<float>>"
	}
	return "vector<float, 2>"
}

// keyTables spread the types that can be keys over partition and clustering columns.
var keyTables = map[string][]string{
	"k1": {"text", "varint", "timestamp", "double"},
	"k2": {"uuid", "float", "timeuuid", "decimal"},
	"k3": {"inet", "date", "time", "blob"},
	"k4": {"frozen<set<int>>", "frozen<address>", "tinyint", "frozen<list<text>>"},
}

func differentialSchema() []string {
	columns := "k int, c int, st int static"
	for _, typ := range scalarTypes {
		columns += fmt.Sprintf(", c_%s %[1]s", typ)
	}
	for _, name := range slices.Sorted(maps.Keys(composites)) {
		columns += ", " + name + " " + composites[name]
	}
	ddl := []string{
		"CREATE TYPE address (street text, zip int, tags frozen<set<int>>)",
		"CREATE TABLE v (" + columns + `, "Mixed Case" int, PRIMARY KEY (k, c))`,
		"CREATE TABLE hits (k int PRIMARY KEY, n counter)",
	}
	for _, name := range slices.Sorted(maps.Keys(keyTables)) {
		t := keyTables[name]
		ddl = append(ddl, fmt.Sprintf("CREATE TABLE %s (a %s, b %s, c %s, d %s, v int, PRIMARY KEY ((a, b), c, d)) WITH CLUSTERING ORDER BY (c DESC, d ASC)",
			name, t[0], t[1], t[2], t[3]))
	}
	return ddl
}

// generator writes statements, most of them valid.
type generator struct {
	*rand.Rand
	values []any // for the markers of the statement being written
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) chance(percent int) bool       { return g.IntN(100) < percent }

func (g *generator) maybe(percent int, write func() string) string {
	if g.chance(percent) {
		return write()
	}
	return ""
}

func (g *generator) several(most int, write func() string) string {
	items := make([]string, g.IntN(most+1))
	for i := range items {
		items[i] = write()
	}
	return strings.Join(items, ", ")
}

// literal spells a value of a type, or now and then of another.
func (g *generator) literal(typ string) string {
	if g.chance(2) {
		return g.pick("null", "{}", "[]", "()", g.pick(spellings[g.pick(scalarTypes...)]...))
	}
	outer, inner, _ := strings.Cut(strings.TrimSuffix(typ, ">"), "<")
	first, second, _ := strings.Cut(inner, ", ")
	switch outer {
	case "frozen":
		return g.literal(inner)
	case "list":
		return "[" + g.several(3, func() string { return g.literal(inner) }) + "]"
	case "vector":
		return "[" + g.literal(first) + ", " + g.literal(first) + "]"
	case "set":
		return "{" + g.several(3, func() string { return g.pick(spellings[inner]...) }) + "}"
	case "map":
		// Of two equal keys the server keeps either, so these three are all different.
		keys := slices.Clone(spellings[first][:3])
		g.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		return "{" + g.several(3, func() (entry string) {
			entry, keys = keys[0]+": "+g.literal(second), keys[1:]
			return entry
		}) + "}"
	case "tuple":
		return "(" + g.literal(first) + g.maybe(80, func() string { return ", " + g.literal(second) }) + ")"
	case "address":
		return "{" + g.pick("zip: "+g.literal("int"), "tags: "+g.literal("set<int>")) + g.maybe(70, func() string { return ", street: " + g.literal("text") }) + "}"
	}
	if all := spellings[typ]; g.chance(50) {
		return g.pick(all...)
	}
	return g.pick(spellings[typ][:2]...)
}

// key is a small int, as a literal or a marker.
func (g *generator) key() string {
	n := g.IntN(4)
	if g.chance(25) {
		g.values = append(g.values, n)
		return g.pick("?", ":key")
	}
	return fmt.Sprint(n)
}

func (g *generator) row() string { return " WHERE k = " + g.key() + " AND c=" + g.key() }

func (g *generator) column() (name, typ string) {
	if g.chance(40) {
		name = g.pick(slices.Sorted(maps.Keys(composites))...)
		return name, composites[name]
	}
	if g.chance(5) {
		return g.pick("st", `"Mixed Case"`, "C_INT", "no_such_column"), "int"
	}
	typ = g.pick(scalarTypes...)
	return "c_" + typ, typ
}

func (g *generator) using() string {
	return g.maybe(15, func() string {
		return " USING " + g.pick("TTL 100000", "TTL 0", "TTL -1", "TTL 999999999", "TIMESTAMP 5", "TIMESTAMP -9223372036854775808", "TTL 99999 AND TIMESTAMP 7", "TTL null", "TTL '1'")
	})
}

func (g *generator) condition() string {
	return g.maybe(12, func() string {
		name, typ := g.column()
		return " IF " + g.pick("EXISTS", name+g.pick(" = ", " != ", " < ")+g.literal(typ), name+" IN ("+g.literal(typ)+")", "m['a'] = "+g.literal("double"), "u.zip = 1")
	})
}

func (g *generator) assignment() string {
	name, typ := g.column()
	if !g.chance(30) {
		return name + " = " + g.literal(typ)
	}
	return g.pick(
		"l = l + "+g.literal("list<int>"), "l = "+g.literal("list<int>")+" + l", "l -= "+g.literal("list<int>"), "l["+g.literal("int")+"] = 4",
		"s = s + "+g.literal("set<text>"), "s = s - "+g.literal("set<text>"), "m += "+g.literal("map<text, double>"), "m = m - "+g.literal("set<text>"),
		"m["+g.literal("text")+"] = "+g.literal("double"), "u.street = "+g.literal("text"), "u.tags = "+g.literal("set<int>"),
	)
}

func (g *generator) write() string {
	switch name, typ := g.column(); g.IntN(9) {
	case 0, 1:
		return fmt.Sprintf("INSERT INTO v (k, c, %s) VALUES (%s, %s, %s)", name, g.key(), g.key(), g.literal(typ)) +
			g.maybe(8, func() string { return " IF NOT EXISTS" }) + g.using()
	case 2, 3, 4:
		return "UPDATE v" + g.using() + " SET " + g.assignment() + g.maybe(25, func() string { return ", " + g.assignment() }) + g.row() + g.condition()
	case 5:
		return "DELETE " + g.pick("", name, name, "m["+g.literal("text")+"]", "l[0]", "s['a']", "u.zip") + " FROM v" + g.row() + g.condition()
	case 6:
		return "INSERT INTO v JSON " + g.pick(`'{"k": 1, "c": 2, "c_text": "j"}'`, `$${"k": 2, "c": 1}$$ DEFAULT UNSET`, `'{"k": 1'`, `''`)
	}
	table := g.pick(slices.Sorted(maps.Keys(keyTables))...)
	t := keyTables[table]
	return fmt.Sprintf("INSERT INTO %s (a, b, c, d, v) VALUES (%s, %s, %s, %s, %s)", table, g.literal(t[0]), g.literal(t[1]), g.literal(t[2]), g.literal(t[3]), g.key())
}

func (g *generator) read() string {
	limit := g.maybe(25, func() string {
		return g.pick(" LIMIT 1", " LIMIT 2", " LIMIT 0", " LIMIT 2147483648", " PER PARTITION LIMIT 1")
	})
	switch name, typ := g.column(); g.IntN(7) {
	case 0:
		return "SELECT " + g.pick("*", name, "JSON k, "+name, "m['a'], l", "count(*)", "c_int + 1", "(int)1 AS one", "CAST(k AS text)") + " FROM v" + g.row()
	case 1:
		return fmt.Sprintf("SELECT k, c, %s FROM v WHERE k IN (%s) AND c %s %s", name, g.several(3, g.key), g.pick(">", "<=", "!="), g.key()) + limit
	case 2:
		return fmt.Sprintf("SELECT k, c FROM v WHERE %s %s %s", name, g.pick("=", "=", ">"), g.literal(typ)) + limit + " ALLOW FILTERING"
	case 3:
		return "SELECT k, c FROM v WHERE " + g.pick(
			"s CONTAINS "+g.literal("text"), "m CONTAINS KEY "+g.literal("text"), "m['a'] = "+g.literal("double"),
			"token(k) > "+g.literal("bigint"), "token(k) >= token("+g.literal("int")+")",
		) + " ALLOW FILTERING"
	}
	table := g.pick(slices.Sorted(maps.Keys(keyTables))...)
	t := keyTables[table]
	pair := "(" + g.literal(t[2]) + ", " + g.literal(t[3]) + ")"
	return fmt.Sprintf("SELECT * FROM %s WHERE a = %s AND b = %s", table, g.literal(t[0]), g.literal(t[1])) +
		g.pick("", " AND c = "+g.literal(t[2]), " AND c < "+g.literal(t[2]), " AND (c, d) > "+pair, " AND (c, d) IN ("+pair+")") + limit
}

// statement returns a text and its values.
func (g *generator) statement() (string, []any) {
	g.values = nil
	var text string
	switch n := g.IntN(100); {
	case n < 55:
		text = g.write()
	case n < 60:
		text = "BEGIN " + g.pick("", "UNLOGGED ") + "BATCH " + g.write() + g.pick("; ", " ") + g.write() + "; APPLY BATCH"
	case n < 65:
		text = "UPDATE hits SET " + g.pick("n = n + 1", "n = n - 2", "n = n -1", "n += 3", "n = n + -9223372036854775808", "n = n - -9223372036854775808", "n = 1", "n = n + 1.5") + " WHERE k = " + g.key()
	default:
		text = g.read()
	}
	switch n := g.IntN(100); {
	case n < 3:
		cut := g.IntN(len(text))
		text = strings.ToValidUTF8(text[:cut]+g.pick("", "'", " ", ")", " x ", "?")+text[cut+1:], "")
	case n < 6 && g.values == nil: // gocql would drop the values
		text = g.pick("/* note */ ", "-- note\n", "// note\r\n") + text
	case n < 12:
		text = g.pick("", " \t\n") + strings.Replace(text, " ", g.pick(" /* ? 'x' */ ", "\n", "\t"), 2) + g.pick("", ";", " ; ;", " -- end")
	case n < 13:
		g.values = append(g.values, 1)
	}
	return text, g.values
}
