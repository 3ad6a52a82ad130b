package scan_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

// rangeSpy counts the range statements that are prepared, to show that a read was
// split, and the bytes that are received.
type rangeSpy struct {
	received atomic.Int64
	seen     atomic.Int64
	spoil    int64 // how many of the first are made invalid
}

func (s *rangeSpy) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return spiedConn{conn, s}, err
}

type spiedConn struct {
	net.Conn
	spy *rangeSpy
}

func (c spiedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.spy.received.Add(int64(n))
	return n, err
}

func (c spiedConn) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(`") <= ?`)) && !bytes.Contains(data, []byte(`token("k") FROM "`)) && !bytes.Contains(data, []byte(`"n") FROM "`)) {
		if c.spy.seen.Add(1) <= c.spy.spoil {
			data = bytes.Replace(data, []byte("<= ?"), []byte("<= !"), 1)
		}
	}
	return c.Conn.Write(data)
}

type mapScanner interface {
	MapScan(map[string]any) bool
	Close() error
}

func lines(t testing.TB, iter mapScanner) (all []string) {
	t.Helper()
	for row := map[string]any{}; iter.MapScan(row); row = map[string]any{} {
		all = append(all, fmt.Sprint(row))
	}
	if err := iter.Close(); err != nil {
		t.Fatal(err)
	}
	return all
}

const (
	rowColumns = " (k int, c int, v text, PRIMARY KEY (k, c))"
	pageSize   = 25
)

var squares = map[int]int{1: 1, 2: 4, 3: 9, 4: 16, 5: 25, 6: 36}

func loadShapes(t *testing.T) (keyspace string, plain *gocql.Session) {
	keyspace = testkit.Keyspace(t, 1,
		"CREATE TABLE empty"+rowColumns, "CREATE TABLE tiny"+rowColumns, "CREATE TABLE skewed"+rowColumns,
		"CREATE TABLE wide"+rowColumns+" WITH CLUSTERING ORDER BY (c DESC)", "CREATE TABLE deleted"+rowColumns,
		`CREATE TABLE "Quoted" ("Te""nant" text, n int, "Order" int, pair tuple<int, text>, tags set<int>, PRIMARY KEY (("Te""nant", n), "Order"))`,
		"CREATE TABLE statics (k int, c int, s int static, v text, PRIMARY KEY (k, c))",
		"CREATE TYPE point (x int)", "CREATE TABLE frozens (k int PRIMARY KEY, p frozen<point>, m frozen<map<int, int>>)")
	plain = testkit.Plain(t, keyspace)
	insert := func(table string, count int, partition func(i int) int) {
		load(t, plain, "INSERT INTO "+table+" (k, c, v) VALUES (?, ?, ?)", count, func(i int) []any { return []any{partition(i), i, fmt.Sprint("v", i%3)} })
	}
	insert("tiny", 3, func(i int) int { return i })
	insert("skewed", 2400, func(i int) int { return min(i, 1200) })
	insert("wide", 3000, func(i int) int { return i / 100 })
	insert("deleted", 3000, func(i int) int { return i / 10 })
	insert("statics", 900, func(i int) int { return i / 3 * 2 })
	load(t, plain, "INSERT INTO statics (k, s) VALUES (?, ?)", 600, func(i int) []any { return []any{i, i} })
	load(t, plain, `INSERT INTO "Quoted" ("Te""nant", n, "Order", pair, tags) VALUES (?, ?, ?, (1, 'a'), ?)`, 1200, func(i int) []any {
		return []any{fmt.Sprint("t", i%2), i / 6, i, []int{i, 1}}
	})
	load(t, plain, "INSERT INTO frozens (k, p, m) VALUES (?, {x: 1}, ?)", 500, func(i int) []any { return []any{i, squares} })
	// A third of the ring is deleted whole, and elsewhere runs of rows and single ones.
	for iter, k := plain.Query("SELECT DISTINCT k FROM deleted WHERE token(k) > 0 AND token(k) < 6000000000000000000").Iter(), 0; iter.Scan(&k); {
		testkit.Exec(t, plain, fmt.Sprint("DELETE FROM deleted WHERE k = ", k))
	}
	load(t, plain, "DELETE FROM deleted WHERE k = ? AND c > ? AND c < ?", 100, func(i int) []any { return []any{i, i * 10, i*10 + 7} })
	load(t, plain, "DELETE FROM deleted WHERE k = ? AND c = ?", 500, func(i int) []any { return []any{200 + i/10, 2000 + i} })
	return keyspace, plain
}

func TestAgainstGocql(t *testing.T) {
	keyspace, plain := loadShapes(t)
	var spy rangeSpy
	session := connect(t, testkit.Hosts(t), keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer, cfg.PageSize = &spy, pageSize })

	t.Run("unchanged code", func(t *testing.T) {
		for _, c := range []struct {
			text   string
			values []any
			whole  bool
		}{
			{text: "SELECT * FROM empty", whole: true},
			{text: "SELECT * FROM tiny", whole: true},
			{text: "SELECT * FROM skewed"},
			{text: "select v, c from wide; -- all of it\n"},
			{text: "SELECT * FROM deleted"},
			{text: `SELECT * FROM "Quoted"`},
			{text: "SELECT * FROM statics"},
			{text: "SELECT s FROM statics"},
			{text: "SELECT DISTINCT k, s FROM statics"},
			{text: "SELECT JSON k, writetime(v) AS w FROM skewed"},
			{text: "SELECT * FROM skewed WHERE v = 'v1' AND c >= ? /* x */ ALLOW FILTERING", values: []any{5}},
			{text: "SELECT * FROM statics WHERE s > :least ALLOW FILTERING", values: []any{50}},
			{text: "SELECT k FROM skewed LIMIT 700", whole: true},
			{text: "SELECT k, c FROM wide PER PARTITION LIMIT 30", whole: true},
			{text: "SELECT k, count(*) FROM skewed GROUP BY k", whole: true},
			{text: "SELECT max(c), avg(c) FROM skewed", whole: true},
			{text: "SELECT k, c FROM wide WHERE k IN (9, 3, 7, 1)", whole: true},
			{text: "SELECT k, c FROM wide WHERE token(k) > 0", whole: true},
			{text: "SELECT keyspace_name, column_name FROM system_virtual_schema.columns", whole: true},
		} {
			want, before := lines(t, plain.Query(c.text, c.values...).PageSize(pageSize).Iter()), spy.seen.Load()
			// Whether it splits also rests on the reader's pace, which a busy machine can upset.
			for try := 0; try == 0 || try < 10 && !c.whole && spy.seen.Load() == before; try++ {
				same(t, c.text, lines(t, session.Query(c.text, c.values...).Iter()), want)
			}
			if whole := spy.seen.Load() == before; whole != c.whole {
				t.Errorf("%s: left whole: %v", c.text, whole)
			}
		}
	})

	t.Run("ranges that do not prepare", func(t *testing.T) {
		saboteur := &rangeSpy{spoil: 1}
		session := connect(t, testkit.Hosts(t), keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer, cfg.PageSize = saboteur, pageSize })
		const text = "SELECT k FROM frozens WHERE p = ? ALLOW FILTERING"
		point := map[string]any{"x": 1}
		want := lines(t, plain.Query(text, point).Iter())
		testkit.Eventually(t, "a read is split", func() bool {
			same(t, text, lines(t, session.Query(text, point).Iter()), want)
			return saboteur.seen.Load() > 0
		})
	})

	t.Run("a checkpoint with a map among its values", func(t *testing.T) {
		config := scan.Config{Where: "m = ?", Values: []any{squares}, Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
		for range 5 {
			if n, err := scan.Count(t.Context(), session, "frozens", config); n != 500 || err != nil {
				t.Fatalf("counted %d: %v", n, err)
			}
		}
	})

	t.Run("every way to read", func(t *testing.T) {
		const text = "SELECT c FROM deleted"
		want := lines(t, plain.Query(text).Iter())
		rows, err := session.Query(text).Iter().SliceMap()
		var sliced, scanned []string
		for _, row := range rows {
			sliced = append(sliced, fmt.Sprint(row))
		}
		scanner := session.Query(text).Iter().Scanner()
		for c := 0; scanner.Next() && scanner.Scan(&c) == nil; {
			scanned = append(scanned, fmt.Sprintf("map[c:%d]", c))
		}
		if err != nil || scanner.Err() != nil {
			t.Fatal(err, scanner.Err())
		}
		same(t, "SliceMap", sliced, want)
		same(t, "Scanner", scanned, want)
	})

	t.Run("plain gocql resumes at every page state", func(t *testing.T) {
		for _, text := range []string{"SELECT k, c FROM statics", "SELECT k, c, s FROM statics", "SELECT k, c FROM deleted"} {
			want, read := lines(t, plain.Query(text).Iter()), 0
			iter := session.Query(text).Iter()
			for inPage := 0; iter.MapScan(map[string]any{}); {
				read, inPage = read+1, inPage+1
				if inPage < iter.NumRows() {
					if iter.WillSwitchPage() {
						t.Fatalf("%s: the page ends at row %d of %d", text, inPage, iter.NumRows())
					}
					continue
				}
				state := iter.PageState()
				if inPage > pageSize || iter.WillSwitchPage() != (len(state) > 0) || len(state) == 0 && read < len(want) {
					t.Fatalf("%s: after row %d of %d, a page of %d rows has the state %x", text, read, len(want), inPage, state)
				}
				inPage = 0
				if len(state) > 0 {
					same(t, text, lines(t, plain.Query(text).PageSize(4).PageState(state).Iter()), want[read:min(read+4, len(want))])
				}
			}
			if err := iter.Close(); err != nil || read != len(want) {
				t.Fatalf("%s: read %d rows of %d: %v", text, read, len(want), err)
			}
		}
	})

	t.Run("package", func(t *testing.T) {
		for _, c := range []struct{ table, where string }{
			{"empty", ""}, {"tiny", ""}, {"skewed", ""}, {"wide", ""}, {"deleted", ""}, {`"Quoted"`, ""}, {keyspace + ".STATICS", ""},
			{"skewed", "v = 'v1' -- a third"}, {`"Quoted"`, `"Te""nant" = 't1'`}, {`"Quoted"`, "n >= 100 AND tags CONTAINS 1"}, {"wide", "k > 20"},
		} {
			from := " FROM " + c.table
			if c.where != "" {
				from += " WHERE " + c.where + "\nALLOW FILTERING"
			}
			rows, err := plain.Query("SELECT *" + from).Iter().SliceMap()
			if err != nil {
				t.Fatal(err)
			}
			var got, want []string
			for _, row := range rows {
				want = append(want, withoutZeros(row))
			}
			for shard := range 2 {
				for row, err := range scan.Rows(t.Context(), session, c.table, scan.Config{Where: c.where, Shard: shard, Shards: 2}) {
					if err != nil {
						t.Fatal(err)
					}
					values, err := row.Map()
					got = append(got, withoutZeros(values))
					if err != nil {
						t.Fatal(err)
					}
				}
			}
			same(t, from, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
			if n, err := scan.Count(t.Context(), session, c.table, scan.Config{Where: c.where, PageSize: 500}); err != nil || n != int64(len(want)) {
				t.Errorf("%s: counted %d of %d: %v", from, n, len(want), err)
			}
		}
	})

	t.Run("functions among the columns", func(t *testing.T) {
		testkit.Exec(t, plain, "UPDATE tiny USING TTL 1000 SET v = 'v1' WHERE k = 1 AND c = 1")
		type cell struct {
			K, TTLV            int
			TokenK, WritetimeV int64
		}
		rows := 0
		for row, err := range scan.Rows(t.Context(), session, "tiny", scan.Config{Columns: []string{"k", "token(k)", "WRITETIME( V )", `ttl("v")`}}) {
			var got, want cell
			testkit.Must(t, err)
			testkit.Must(t, row.ScanStruct(&got))
			testkit.Must(t, plain.Query("SELECT token(k), writetime(v) FROM tiny WHERE k = ?", got.K).Scan(&want.TokenK, &want.WritetimeV))
			same(t, "names", row.Columns(), []string{"k", "token(k)", "writetime(v)", "ttl(v)"})
			if got.TokenK != want.TokenK || got.WritetimeV != want.WritetimeV || (got.TTLV > 0) != (got.K == 1) {
				t.Errorf("got %+v, want %+v", got, want)
			}
			rows++
		}
		testkit.Equal(t, "rows", rows, 3)
	})

	t.Run("one partition holds half the rows", func(t *testing.T) {
		var token int64
		testkit.Must(t, plain.Query("SELECT token(k) FROM skewed WHERE k = 1200").Scan(&token))
		largest, err := scan.Largest(t.Context(), session, "skewed", 2, scan.Config{})
		if err != nil || len(largest) != 2 || fmt.Sprint(largest[0]) != fmt.Sprint(scan.Partition{Key: []any{1200}, Token: token, Rows: 1200}) || largest[1].Rows != 1 {
			t.Errorf("the largest are %v: %v", largest, err)
		}
		all, err := scan.Largest(t.Context(), session, `"Quoted"`, 1000, scan.Config{})
		if err != nil || len(all) != 400 || all[0].Rows != 3 || all[399].Rows != 3 || len(all[0].Key) != 2 {
			t.Errorf("found %d partitions of a composite key: %v", len(all), err)
		}
		if a, err := scan.Estimate(t.Context(), session, "skewed", 0.5, scan.Config{}); err != nil || a != (scan.Approximation{Rows: 2400}) {
			t.Errorf("the estimate is %+v: %v", a, err)
		}
		// With a predicate it is not counted whole, so the sample either meets the partition or says that it may not have.
		a, err := scan.Estimate(t.Context(), session, "skewed", 0.5, scan.Config{Where: "c >= 0"})
		if err != nil || a.Skewed != (a.Rows > 2400) || a.Skewed == a.AssumesNoOutlier {
			t.Errorf("the estimate with a predicate is %+v: %v", a, err)
		}
	})

	t.Run("count", func(t *testing.T) {
		// Partitions at the very start of the ring make a sample take the table for a huge one.
		keys := firstKeys(5, func(key []byte) bool { return route.Token([][]byte{key}) < math.MinInt64+1<<48 })
		load(t, plain, "INSERT INTO wide (k, c, v) VALUES (?, ?, 'x')", 1500, func(i int) []any { return []any{keys[i/300], i} })
		for text, split := range map[string]bool{
			"SELECT count(*) FROM empty": false, "SELECT count(*) FROM statics": false, "SELECT count(v) FROM wide": false,
			"SELECT count(*) FROM wide": true, "SELECT COUNT(1) AS n FROM wide WHERE v = 'x' ALLOW FILTERING": true,
		} {
			before := spy.seen.Load()
			same(t, text, lines(t, session.Query(text).PageSize(5000).Iter()), lines(t, plain.Query(text).Iter()))
			if split != (spy.seen.Load() > before) {
				t.Errorf("%s: split: %v", text, !split)
			}
		}
	})

	t.Run("a column is added in mid-scan", func(t *testing.T) {
		iter, rows, added := session.Query("SELECT * FROM skewed").Iter(), 0, false
		for row := map[string]any{}; iter.MapScan(row); row = map[string]any{} {
			rows++
			if rows == 300 {
				testkit.Exec(t, plain, "ALTER TABLE skewed ADD a int")
			}
			_, has := row["a"]
			if row["v"] != fmt.Sprint("v", row["c"].(int)%3) || added && !has {
				t.Fatalf("row %d is %v", rows, row)
			}
			added = has
		}
		if err := iter.Close(); err != nil || rows != 2400 {
			t.Errorf("read %d rows: %v", rows, err)
		}
	})
}

// withoutZeros prints a row so that gocql's zero for a null equals Map's nil.
func withoutZeros(row map[string]any) string {
	maps.DeleteFunc(row, func(_ string, value any) bool { return value == nil || value == 0 || value == "" })
	return fmt.Sprint(row)
}
