package guard_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

var batchTables = []string{
	"CREATE TYPE pair (a int, b text)",
	"CREATE TABLE wide (k int, c int, d text, v bigint, t text, st int static, ss set<int> static, PRIMARY KEY (k, c, d))",
	"CREATE TABLE bag (k int PRIMARY KEY, t text, s set<int>, l list<int>, m map<text, int>, f frozen<set<int>>, u pair) WITH default_time_to_live = 600",
	"CREATE TABLE tally (k int, c text, n counter, o counter, PRIMARY KEY (k, c))",
}

// In these, $ and a letter stand for a value that is drawn, and then bound or written as a literal.
var (
	rowWrites = []string{
		"INSERT INTO wide (k, c, d, v, t) VALUES ($i, $i, $t, $i, $n) $U",
		"INSERT INTO wide (k, c, d, st) VALUES ($i, $i, $t, $i) $U",
		"INSERT INTO wide (k, st) VALUES ($i, $i) $U",
		"UPDATE wide $U SET t = $n WHERE k IN ($i, $i) AND c IN ($i, $i) AND d = $t",
		"UPDATE wide $U SET ss = ss + $s WHERE k IN $L",
		"UPDATE wide $U SET st = $i, v = $i WHERE k = $i AND c = $i AND d = $t",
		"DELETE FROM wide $T WHERE k = $i",
		"DELETE FROM wide $T WHERE k = $i AND c = $i AND d = $t",
		"DELETE t, v FROM wide $T WHERE k = $i AND c = $i AND d = $t",
		"INSERT INTO bag (k, s, l, m, f) VALUES ($i, $s, $l, $m, $s) $U",
		`INSERT INTO bag JSON '{"k": 1, "t": "it''s", "s": [3, 1], "m": {"a": 1}, "u": {"b": "x"}}' $U`,
		`INSERT INTO bag JSON '{"k": 2, "l": [1, 1]}' DEFAULT UNSET $U`,
		"UPDATE bag $U SET s = s + $s, l = l + $l, m = m + $m WHERE k = $i",
		"UPDATE bag $U SET s = s - $s, m = m - {'a', 'bb'}, l = $l + l WHERE k = $i",
		"UPDATE bag $U SET m[$t] = $i, u.b = $n WHERE k = $i",
		"UPDATE bag $U SET u = {a: $i, b: $t}, t = $n, s = null WHERE k = $i",
		"UPDATE bag $U SET u = {b: $t} WHERE k = $i",
		"DELETE s, m[$t], u.a FROM bag $T WHERE k = $i",
		"DELETE s[$i], l FROM bag $T WHERE k = $i",
		"DELETE FROM bag $T WHERE k = $i",
	}
	// Each gets a c of its own, since the size of overlapping ranges is only estimated.
	rangeDeletes = []string{
		"DELETE FROM wide WHERE k = $i AND c = %d",
		"DELETE FROM wide WHERE k = $i AND c = %d AND d > $t",
		"DELETE FROM wide WHERE k = $i AND c >= %[1]d AND c < %[1]d5",
		"DELETE FROM wide WHERE k = $i AND (c, d) > (%[1]d, $t) AND (c) < (%[1]d5)",
	}
	counterWrites = []string{
		"UPDATE tally SET n = n + $i WHERE k = $i AND c = $t",
		"UPDATE tally SET n = n - $i, o = o + $i WHERE k = $i AND c = $t",
	}
	placeholder = regexp.MustCompile(`\$\w`)
	serverSize  = regexp.MustCompile(`is of size (\d+),`)
)

func drawValue(t *rapid.T, kind byte) (literal string, value any) {
	small, word := rapid.IntRange(0, 2), rapid.SampledFrom([]string{"a", "bb", "größe"})
	switch kind {
	case 'i':
		n := small.Draw(t, "int")
		return strconv.Itoa(n), n
	case 'n':
		switch small.Draw(t, "absence") {
		case 0:
			return "null", nil
		case 1:
			return "''", gocql.UnsetValue
		}
		fallthrough
	case 't':
		text := word.Draw(t, "text")
		return "'" + text + "'", text
	case 'm':
		key := word.Draw(t, "key")
		return "{'" + key + "': 1, 'z': 2}", map[string]int{key: 1, "z": 2}
	}
	items := append([]int{}, rapid.SliceOfN(small, 0, 3).Draw(t, "items")...)
	brackets := map[byte]string{'s': "{}", 'l': "[]", 'L': "()"}[kind]
	return brackets[:1] + strings.ReplaceAll(strings.Trim(fmt.Sprint(items), "[]"), " ", ", ") + brackets[1:], items
}

func drawEntry(t *rapid.T, template string) (entry gocql.BatchEntry) {
	entry.Stmt = placeholder.ReplaceAllStringFunc(template, func(name string) string {
		using := []string{"", "", "", "USING TIMESTAMP 5", "USING TIMESTAMP 6"}
		switch name {
		case "$U":
			return rapid.SampledFrom(append(using, "USING TTL 60", "USING TTL 0")).Draw(t, "using")
		case "$T":
			return rapid.SampledFrom(using).Draw(t, "using")
		}
		literal, value := drawValue(t, name[1])
		if rapid.Bool().Draw(t, "literal") {
			return literal
		}
		entry.Args = append(entry.Args, value)
		return "?"
	})
	return entry
}

func TestBatchSizeIsTheServers(t *testing.T) {
	session, w := connect(t, testkit.Keyspace(t, 1, batchTables...), guard.Policy{})
	// The server only gives its figure above 5 KiB, for several partitions.
	padding := strings.Repeat("x", 5200)
	rapid.Check(t, func(t *rapid.T) {
		batch, opening, templates := session.NewBatch(gocql.UnloggedBatch), "BEGIN UNLOGGED BATCH ", rowWrites
		if rapid.IntRange(0, 9).Draw(t, "kind") == 9 {
			batch.Type, opening, templates = gocql.CounterBatch, "BEGIN COUNTER BATCH ", counterWrites
			batch.Query("UPDATE tally SET n = n + 1 WHERE k IN (8, 9) AND c = ?", padding)
		} else {
			batch.Query("UPDATE bag SET t = ? WHERE k IN (8, 9)", padding)
			for i, template := range rapid.SliceOfN(rapid.SampledFrom(rangeDeletes), 0, 2).Draw(t, "ranges") {
				batch.Entries = append(batch.Entries, drawEntry(t, fmt.Sprintf(template, []int{10, 1000}[i])))
			}
		}
		for _, template := range rapid.SliceOfN(rapid.SampledFrom(templates), 1, 12).Draw(t, "writes") {
			batch.Entries = append(batch.Entries, drawEntry(t, template))
		}
		text, values := opening, []any(nil)
		for _, entry := range batch.Entries {
			text, values = text+entry.Stmt+";\n", append(values, entry.Args...)
		}

		// Only a batch in text form gets to see the server's warnings.
		iter := session.Query(text+"APPLY BATCH", values...).Iter()
		figure := serverSize.FindStringSubmatch(strings.Join(iter.Warnings(), "\n"))
		if err := errors.Join(iter.Close(), session.ExecuteBatch(batch)); err != nil || figure == nil {
			t.Fatalf("%s\nfigure %v, error %v", text, figure, err)
		}
		found := w.take(guard.BatchSize)
		if len(found) != 2 || fmt.Sprint(found[0].Measure) != figure[1] || found[1].Measure != found[0].Measure {
			t.Fatalf("%s%v\nthe server says %s; as text and as a protocol batch: %v", text, values[1:], figure[1], found)
		}
	})
}
