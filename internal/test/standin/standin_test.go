package standin_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	fork "github.com/yugabyte/gocql"
	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/internal/test/standin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, protocol int, tables ...string) (*standin.Cluster, *gocql.Session) {
	t.Helper()
	c := standin.New(t, standin.Config{})
	config := gocql.NewCluster(c.Hosts...)
	config.Port, config.ProtoVersion, config.Keyspace, config.Logger = c.Port, protocol, "ks", log.New(io.Discard, "", 0)
	config.ReconnectInterval, config.WriteCoalesceWaitTime = 20*time.Millisecond, 0
	config.ReconnectionPolicy = &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
	check(t, c.Exec("CREATE KEYSPACE ks"))
	s, err := config.CreateSession()
	check(t, err)
	t.Cleanup(s.Close)
	for _, table := range tables {
		check(t, s.Query(table).Exec())
	}
	return c, s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rows prints a result as "a b|c d".
func rows(q *gocql.Query) (string, error) {
	iter := q.NoSkipMetadata().Iter()
	found, err := iter.SliceMap()
	var lines []string
	for _, row := range found {
		var values []string
		for _, c := range iter.Columns() {
			values = append(values, fmt.Sprint(row[c.Name]))
		}
		lines = append(lines, strings.Join(values, " "))
	}
	return strings.Join(lines, "|"), errors.Join(err, iter.Close())
}

func TestStatements(t *testing.T) {
	type values = []any
	script := []struct {
		text   string
		values values
		want   string // the rows, or "!" and a part of the error
	}{
		{"INSERT INTO t (k, c, n, s, m, l) VALUES (1, 1, 5, {3, 1}, {'a': 1}, [7])", nil, ""},
		{"UPDATE t SET s = s + ?, m = m - ?, l = ? + l, n = n + 1 WHERE k = 1 AND c = 1", values{[]int{2}, []string{"a"}, []int{6}}, ""},
		{"UPDATE t USING TTL ? SET m[?] = ?, m['c'] = 3, l[1] = 8 WHERE k = ? AND c = 1", values{60, "b", 2, 1}, ""},
		{"SELECT * FROM t WHERE k = 1", nil, "1 1 6 [1 2 3] map[b:2 c:3] [6 8]"},
		{"UPDATE t SET s = s - ? WHERE k = 1 AND c = 1", values{[]int{}}, ""},
		{"DELETE m['b'] FROM t WHERE k = 1 AND c = 1", nil, ""},
		{"SELECT s, m FROM t WHERE k = 1", nil, "[1 2 3] map[c:3]"},
		{"UPDATE t SET s = s + ? WHERE k = 1 AND c = 1", values{[]int(nil)}, ""},
		{"SELECT s FROM t WHERE k = 1", nil, "[]"},
		{"UPDATE t SET l = l + ? WHERE k = 1 AND c = 1", values{nil}, "!ql error -300"},
		{"UPDATE t SET s = s + {1}, s = s - {2} WHERE k = 1 AND c = 1", nil, "!Multiple incompatible"},
		{"UPDATE t USING TIMESTAMP 1 SET s = {1} WHERE k = 1 AND c = 1", nil, "!timestamp"},
		{"UPDATE t SET n = n + ? WHERE k = 1 AND c = 1", values{1}, "!ql error -214"},
		{"UPDATE t SET n = 1 WHERE k = 1 AND c = 1 IF s = {1}", nil, "!ql error -209"},
		{"UPDATE t SET n = 1 WHERE k IN (1, 2) AND c = 1", nil, "!ql error -12"},
		{"BEGIN BATCH INSERT INTO t (k, c) VALUES (9, 9) APPLY BATCH", nil, "!syntax error"},

		{"UPDATE t SET s = {1} WHERE k = 2 AND c = 1", nil, ""},
		{"INSERT INTO t (k, c, s) VALUES (3, 1, {1})", nil, ""},
		{"UPDATE t SET s = s - {1} WHERE k = 2 AND c = 1", nil, ""},
		{"UPDATE t SET s = s - {1} WHERE k = 3 AND c = 1", nil, ""},
		{"SELECT k, partition_hash(k), token(k) FROM t WHERE k IN ?", values{[]int{1, 2}}, "1 4624 -7921831744544702464"},
		{"SELECT count(*), max(k), sum(n) FROM t WHERE partition_hash(k) >= ? AND partition_hash(k) <= ?", values{4624, 65535}, "2 3 6"},
		{"SELECT k FROM t WHERE partition_hash(k) > 4624", nil, "3"},
		{"SELECT k FROM t WHERE partition_hash(k) < 65536", nil, "!ql error -304"},
		{"SELECT k FROM t WHERE partition_hash(k) > 1 AND token(k) > 1", nil, "!ql error -12"},

		{"INSERT INTO t (k, c, n) VALUES (4, 1, 1) USING TIMESTAMP 20", nil, ""},
		{"INSERT INTO t (k, c, n) VALUES (4, 1, 2) USING TIMESTAMP 10", nil, ""},
		{"SELECT n, writetime(n) FROM t WHERE k = 4", nil, "1 20"},
		{"UPDATE t SET n = 2 WHERE k = 4 AND c = 1 IF n = 7", nil, "false 1"},
		{"UPDATE t SET n = 2 WHERE k = 4 AND c = 1 IF n = 7 ELSE ERROR", nil, "!was not satisfied"},
		{"INSERT INTO t (k, c) VALUES (4, 2) IF NOT EXISTS", nil, "true"},
		{"INSERT INTO t (k, c) VALUES (4, 2) IF NOT EXISTS RETURNS STATUS AS ROW", nil, "false  4 2 0 [] map[] []"},
		{"SELECT DISTINCT k FROM t WHERE k = 4", nil, "4"},
		{"SELECT c FROM t WHERE k = 4 LIMIT 1 OFFSET 1", nil, "2"},
		{"DELETE FROM t WHERE k = 4 AND c > 1", nil, ""},
		{"SELECT c FROM t WHERE k = 4", nil, "1"},

		{"BEGIN TRANSACTION UPDATE t SET n = 8 WHERE k = 4 AND c = 1; UPDATE t SET n = 9 WHERE k = 5 AND c = 1 IF EXISTS ELSE ERROR; END TRANSACTION;", nil, "!was not satisfied"},
		{"BEGIN TRANSACTION UPDATE t SET n = n + 2 WHERE k = 4 AND c = 1; END TRANSACTION;", nil, ""},
		{"CREATE INDEX ON t (n)", nil, ""},
		{"ALTER TABLE t ADD extra text", nil, ""},
		{"SELECT k, extra FROM t WHERE n = ?", values{3}, "4 "},
		{"SELECT index_name, options FROM system_schema.indexes WHERE keyspace_name = ?", values{"ks"}, "t_n_idx map[target:n, k, c]"},
		{"SELECT * FROM system.nothing", nil, ""},
		{"TRUNCATE t", nil, ""},
		{"SELECT count(*) FROM t", nil, "0"},
		{"DROP TABLE t", nil, ""},
		{"SELECT count(*) FROM t", nil, "!ql error -301"},
	}
	for _, protocol := range []int{3, 4} {
		_, s := start(t, protocol, `CREATE TABLE t (k int, c int, n int, s set<int>, m map<text, int>, l list<int>,
			PRIMARY KEY (k, c)) WITH transactions = {'enabled': true}`)
		for _, step := range script {
			got, err := rows(s.Query(step.text, step.values...))
			if refusal, refused := strings.CutPrefix(step.want, "!"); refused != (err != nil) ||
				refused && !strings.Contains(err.Error(), refusal) || !refused && got != step.want {
				t.Errorf("v%d: %s: got %q, %v; want %q", protocol, step.text, got, err, step.want)
			}
		}
	}
}

func TestBatchesAndPaging(t *testing.T) {
	c, s := start(t, 0, "CREATE TABLE t (k int PRIMARY KEY, n counter)")
	batch := s.NewBatch(gocql.CounterBatch)
	for i := range 200 {
		batch.Query("UPDATE t SET n = n + ? WHERE k = ?", 2, i%100)
	}
	check(t, s.ExecuteBatch(batch))
	if writes := c.TakeRequests(standin.Write); len(writes) != 1 || !writes[0].Batch || len(writes[0].Statements) != 200 {
		t.Errorf("logged %d writes", len(writes))
	}
	var hashes []int
	iter := s.Query("SELECT partition_hash(k), n FROM t").PageSize(7).Iter()
	for hash, n := 0, 0; iter.Scan(&hash, &n); hashes = append(hashes, hash) {
		if n != 4 {
			t.Errorf("counter is %d", n)
		}
	}
	check(t, iter.Close())
	if pages := len(c.TakeRequests(standin.Read)); len(hashes) != 100 || !slices.IsSorted(hashes) || pages != 15 {
		t.Errorf("%d pages gave %v", pages, hashes)
	}
}

// The fork hashes and reads system.partitions on its own, so it checks the stand-in's tablets.
func TestForkFindsLeaders(t *testing.T) {
	c, _ := start(t, 0, "CREATE TYPE point (x int, y int)", "CREATE TABLE t (a text, b int, j jsonb, p frozen<point>, PRIMARY KEY ((a, b)))")
	c.Split("ks.t")
	config := fork.NewCluster(c.Hosts...)
	config.Port, config.Keyspace = c.Port, "ks"
	s, err := config.CreateSession()
	check(t, err)
	defer s.Close()
	hits := func() (hits int) {
		for i := range 50 {
			check(t, s.Query("INSERT INTO t (a, b, j) VALUES (?, ?, ?)", "key", i, `{"b": 1, "a": 2}`).Exec())
		}
		for _, r := range c.TakeRequests(standin.Write) {
			if r.Leader {
				hits++
			}
		}
		return hits
	}
	// A node may still be connecting.
	for deadline := time.Now().Add(time.Minute); hits() != 50; {
		if time.Now().After(deadline) {
			t.Fatal("the fork misses leaders")
		}
	}
	c.MoveLeaders()
	if hits() != 0 {
		t.Error("leaders did not move")
	}
	var document string
	check(t, s.Query("SELECT j FROM t WHERE a = 'key' AND b = 1").Scan(&document))
	if document != `{"a":2,"b":1}` {
		t.Errorf("jsonb is %s", document)
	}
	metadata, err := s.KeyspaceMetadata("ks")
	check(t, err)
	if len(metadata.Tables["t"].PartitionKey) != 2 || !reflect.DeepEqual(metadata.UserTypes["point"].FieldNames, []string{"x", "y"}) {
		t.Errorf("metadata is %+v", metadata)
	}
}

func TestFaults(t *testing.T) {
	c, s := start(t, 0, "CREATE TABLE t (k int PRIMARY KEY)")
	for k, fault := range []standin.Fault{
		{Err: standin.ErrLeaderChange}, {Err: standin.ErrOverloaded, Applied: true, Delay: time.Millisecond},
		{Disconnect: true}, {Disconnect: true, Applied: true},
	} {
		c.Intercept(func(r standin.Request) standin.Fault {
			if r.Kind == standin.Write {
				return fault
			}
			return standin.Fault{}
		})
		if s.Query("INSERT INTO t (k) VALUES (?)", k).Exec() == nil {
			t.Errorf("%+v gave no error", fault)
		}
		if got, err := rows(s.Query("SELECT k FROM t WHERE k = ?", k)); err != nil || (got != "") != fault.Applied {
			t.Errorf("after %+v: %q, %v", fault, got, err)
		}
	}
}

func TestNodeStopsAndReturns(t *testing.T) {
	c, s := start(t, 0, "CREATE TABLE t (k int PRIMARY KEY)")
	c.StopNode(1)
	if slices.ContainsFunc(c.Tablets("ks.t"), func(t standin.Tablet) bool { return t.Leader == 1 }) {
		t.Error("a stopped node leads")
	}
	check(t, c.StartNode(1))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		err := s.Query("INSERT INTO t (k) VALUES (?)", 1).Exec()
		if log := c.TakeRequests(standin.Write); err == nil && log[0].Node == 1 {
			return
		}
	}
	t.Error("the node got no more requests")
}
