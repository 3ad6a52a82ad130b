package batch_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// cassandra is a keyspace on the real server. Its tests use partitions of their own.
type cassandra struct {
	keyspace string
	session  *driver.Session
	plain    *gocql.Session
	findings atomic.Int64
}

func TestOnCassandra(t *testing.T) {
	c := &cassandra{keyspace: testkit.Keyspace(t, 1,
		strings.Replace(createRows, "ks.", "", 1), strings.Replace(createCounts, "ks.", "", 1),
		"CREATE TABLE odd (p frozen<set<int>>, c decimal, v int, PRIMARY KEY (p, c))")}
	c.plain = testkit.Plain(t, c.keyspace)
	c.session = onCassandra(t, testkit.Hosts(t), c.keyspace, func(cfg *driver.ClusterConfig) {
		cfg.Policy.OnFinding = func(context.Context, guard.Finding) { c.findings.Add(1) }
	})
	t.Run("no warnings or findings", c.noWarnings)
	t.Run("a bad row fails alone", c.badRow)
	t.Run("nulls as unset", c.nullsAsUnset)
	t.Run("timestamps", c.timestamps)
	t.Run("equal keys with other bytes", c.equalKeys)
	t.Run("schema changes", c.schemaChanges)
}

func (c *cassandra) noWarnings(t *testing.T) {
	w, before, next := newWriter(t, c.session, batch.Config{Linger: never}), c.findings.Load(), 1000
	for _, shape := range []struct{ partitions, rows, size, mostRequests int }{
		{600, 1, 10, 63}, {300, 1, 1000, 78}, {100, 20, 30, 53}, {4, 500, 100, 12}, {1, 20, 1 << 20, 20},
	} {
		requests := w.Stats().Requests
		for range shape.partitions {
			next++
			for row := range shape.rows {
				must(t, w.Write(t.Context(), insertRow, next, row, strings.Repeat("x", shape.size)))
			}
		}
		must(t, w.Flush(t.Context()))
		requests = w.Stats().Requests - requests
		if requests > 2*uint64(shape.mostRequests) {
			t.Errorf("%+v took %d requests", shape, requests)
		}
	}
	for n := range 600 {
		must(t, w.Write(t.Context(), increment, n%30))
	}
	must(t, w.Close(t.Context()))
	if n := one[int](t, c.plain, "SELECT n FROM counts WHERE p = 7"); n != 20 || c.findings.Load() != before {
		t.Errorf("counted %d, with %d findings", n, c.findings.Load()-before)
	}
	if warnings := c.batchWarnings(t); len(warnings) > 0 {
		t.Error(warnings)
	}

	if testcluster.Shared(t).LogFile(0) != "" {
		w = newWriter(t, c.session, batch.Config{Linger: never, MaxPartitions: 11})
		for p := range 100 {
			must(t, w.Write(t.Context(), insertRow, 5000+p, 0, ""))
		}
		must(t, w.Close(t.Context()))
		testkit.Eventually(t, "one partition more is warned of", func() bool { return len(c.batchWarnings(t)) > 0 })
	}
}

func (c *cassandra) batchWarnings(t *testing.T) (warnings []string) {
	cluster := testcluster.Shared(t)
	for node := 0; cluster.LogFile(node) != ""; node++ {
		log, err := os.ReadFile(cluster.LogFile(node))
		must(t, err)
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, c.keyspace) && (strings.Contains(line, "Batch for") || strings.Contains(line, "batch covering")) {
				warnings = append(warnings, line)
			}
		}
	}
	return warnings
}

func (c *cassandra) badRow(t *testing.T) {
	w := newWriter(t, c.session, batch.Config{Linger: never})
	for row := range 100 {
		must(t, w.Write(t.Context(), insertRow, 1, row, map[bool]string{true: "not UTF-8: \xff", false: "v"}[row == 41]))
	}
	must(t, w.Write(t.Context(), insertRow, nil, 0, "v"))
	failures := failed(t, w.Close(t.Context()), 2)
	if _, ok := errors.AsType[driver.RequestError](failures[0]); !ok || failures[0].Number != 42 || failures[0].MaybeApplied || failures[1].Number != 101 {
		t.Errorf("got %v", failures)
	}
	if stored := one[int](t, c.plain, "SELECT count(*) FROM rows WHERE p = 1"); stored != 99 {
		t.Errorf("stored %d", stored)
	}
}

func (c *cassandra) nullsAsUnset(t *testing.T) {
	for _, unset := range []bool{true, false} {
		w, before := newWriter(t, c.session, batch.Config{NullsAsUnset: unset}), c.findings.Load()
		must(t, w.Write(t.Context(), insertRow, 2, 0, "kept"))
		must(t, w.Write(t.Context(), insertRow, 2, 0, nil))
		must(t, w.Write(t.Context(), insertRow, 2, 1, "replaced"))
		must(t, w.Write(t.Context(), insertRow, 2, 1, ""))
		must(t, w.Close(t.Context()))
		null, empty := one[*string](t, c.plain, "SELECT v FROM rows WHERE p = 2 AND c = 0"), one[*string](t, c.plain, "SELECT v FROM rows WHERE p = 2 AND c = 1")
		if (null != nil) != unset || empty == nil || *empty != "" || (c.findings.Load() == before) != unset {
			t.Errorf("NullsAsUnset %v left %v and %v, with %d findings", unset, null, empty, c.findings.Load()-before)
		}
	}
}

func (c *cassandra) timestamps(t *testing.T) {
	w, read := newWriter(t, c.session, batch.Config{Linger: never}), "SELECT v FROM rows WHERE p = 3 AND c = ?"
	// A queued write must not get the time of its sending, or of a later write in its partition.
	must(t, w.Write(t.Context(), insertRow, 3, 0, "z: first"))
	time.Sleep(time.Millisecond)
	must(t, w.Write(t.Context(), insertRow+" USING TIMESTAMP ?", 3, 0, "second", time.Now().UnixMicro()))
	time.Sleep(time.Millisecond)
	must(t, w.Write(t.Context(), insertRow, 3, 1, "other row"))
	must(t, w.Flush(t.Context()))
	if got := one[string](t, c.plain, read, 0); got != "second" {
		t.Errorf("a timestamp from the clock lost to %q", got)
	}
	for range 20 {
		for range 10 {
			must(t, w.Write(t.Context(), insertRow, 3, 2, "z: writer"))
		}
		must(t, w.Flush(t.Context()))
		must(t, c.session.Query(insertRow, 3, 2, "query").Exec())
		if got := one[string](t, c.plain, read, 2); got != "query" {
			t.Fatalf("a query after Flush lost to %q", got)
		}
	}
}

func (c *cassandra) equalKeys(t *testing.T) {
	w := newWriter(t, c.session, batch.Config{Linger: never})
	must(t, w.Write(t.Context(), "INSERT INTO odd (p, c, v) VALUES (?, ?, ?)", []int{1, 2}, inf.NewDec(10, 1), 2))
	must(t, w.Write(t.Context(), "INSERT INTO odd (p, c, v) VALUES (?, ?, ?)", []int{1, 2}, inf.NewDec(100, 2), 1))
	must(t, w.Write(t.Context(), "DELETE FROM odd WHERE p = ?", []int{3, 4}))
	must(t, w.Write(t.Context(), "INSERT INTO odd (p, c, v) VALUES (?, ?, ?)", []int{4, 3}, inf.NewDec(1, 0), 1))
	must(t, w.Close(t.Context()))
	for _, p := range [][]int{{1, 2}, {3, 4}} {
		if got := one[int](t, c.plain, "SELECT v FROM odd WHERE p = ?", p); got != 1 {
			t.Errorf("partition %v has the earlier write", p)
		}
	}
}

func (c *cassandra) schemaChanges(t *testing.T) {
	ddl := func(statements ...string) {
		for _, text := range statements {
			must(t, c.session.Query(text).Exec())
		}
	}
	ddl("CREATE TABLE changing (p int PRIMARY KEY, v int, t text)")
	w := newWriter(t, c.session, batch.Config{Linger: never})
	must(t, w.Write(t.Context(), "INSERT INTO changing (p, v) VALUES (?, ?)", 1, 7))
	must(t, w.Write(t.Context(), "INSERT INTO changing (p, v) VALUES (2, 7)"))
	must(t, w.Write(t.Context(), "INSERT INTO changing (p, t) VALUES (?, ?)", 3, "text"))
	ddl("DROP TABLE changing", "CREATE TABLE changing (p int PRIMARY KEY, v float, t text)")

	// The bytes of the int 7 would be a tiny float, but the literal can be read again.
	if failure := failed(t, w.Flush(t.Context()), 1)[0]; failure.Number != 1 || failure.MaybeApplied || !errors.Is(failure, batch.ErrSchemaChanged) {
		t.Errorf("got %+v", failure)
	}
	v, text := one[float32](t, c.plain, "SELECT v FROM changing WHERE p = 2"), one[string](t, c.plain, "SELECT t FROM changing WHERE p = 3")
	if rows := countRows(t, c.plain, "changing"); v != 7 || text != "text" || rows != 2 {
		t.Errorf("got %v and %q in %d rows", v, text, rows)
	}

	// Another client's change is first noticed by the server's refusal.
	must(t, w.Write(t.Context(), "INSERT INTO changing (p, t) VALUES (?, ?)", 4, "text"))
	must(t, w.Write(t.Context(), "INSERT INTO changing (p, v) VALUES (?, ?)", 4, float32(1)))
	testkit.Exec(t, c.plain, "ALTER TABLE changing DROP t")
	if failure := failed(t, w.Close(t.Context()), 1)[0]; failure.Number != 4 || one[float32](t, c.plain, "SELECT v FROM changing WHERE p = 4") != 1 {
		t.Errorf("got %+v", failure)
	}
}

func TestKilledNodeLosesNoAcknowledgedRow(t *testing.T) {
	cluster := testcluster.Private(t, testcluster.Options{Nodes: 3})
	var hosts []string
	for _, host := range cluster.Hosts() {
		hosts = append(hosts, net.JoinHostPort(host, strconv.Itoa(cluster.Port())))
	}
	session := onCassandra(t, hosts, "", nil)
	must(t, session.Query("CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}").Exec())
	must(t, session.Query(createRows).Exec())

	const rows, perPartition = 30_000, 10
	w := newWriter(t, session, batch.Config{MaxBufferedBytes: 4 << 20, RetryFor: 2 * testkit.Timeout})
	for n := range rows {
		if n == rows/2 {
			must(t, cluster.Kill(1))
		}
		must(t, w.Write(t.Context(), "INSERT INTO ks.rows (p, c, v) VALUES (?, ?, ?)", n/perPartition, n%perPartition, fmt.Sprint(n)))
	}
	must(t, w.Close(t.Context()))
	if stats := w.Stats(); stats.Acknowledged != rows || stats.Retries == 0 {
		t.Errorf("every row should be acknowledged, some after a retry: %+v", stats)
	}
	t.Logf("%+v", w.Stats())

	testkit.Eventually(t, "the others know that the node is gone", func() bool {
		stored, err := session.Query("SELECT p, c, v FROM ks.rows").Iter().SliceMap()
		for _, row := range stored {
			if row["v"] != fmt.Sprint(row["p"].(int)*perPartition+row["c"].(int)) {
				t.Fatalf("got %v", row)
			}
		}
		if err == nil && len(stored) != rows {
			t.Fatalf("%d of %d rows are left", len(stored), rows)
		}
		return err == nil
	})
}
