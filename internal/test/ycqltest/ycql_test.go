// Package ycqltest runs the same program on yugabyte/gocql and on the wrapper,
// against the stand-in, for the cases in which YCQL differs from Cassandra.
package ycqltest

import (
	"fmt"
	"io"
	"log"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fork "github.com/yugabyte/gocql"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver/yugabyte"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

var must = testkit.Must

// cluster is a stand-in with the keyspace ks, and a session of each kind in it.
type cluster struct {
	*standin.Cluster
	plain   *fork.Session
	wrapped *yugabyte.Session
}

func start(t *testing.T, setup ...string) cluster {
	t.Helper()
	c := cluster{Cluster: standin.New(t, standin.Config{})}
	must(t, c.Exec(append([]string{"CREATE KEYSPACE ks"}, setup...)...))
	silent := log.New(io.Discard, "", 0)

	cfg := yugabyte.NewCluster(c.Hosts...)
	cfg.Port, cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout = c.Port, "ks", testkit.Timeout, testkit.Timeout
	cfg.Policy, cfg.Logger = testkit.Quiet(), silent
	cfg.Policy.Scans.MaxAge = testkit.Timeout
	c.wrapped = testkit.Open(t, cfg.CreateSession)

	plain := fork.NewCluster(c.Hosts...)
	plain.Port, plain.Keyspace, plain.Timeout, plain.ConnectTimeout = c.Port, "ks", testkit.Timeout, testkit.Timeout
	plain.Logger, plain.WriteCoalesceWaitTime = silent, 0
	plain.PoolConfig.HostSelectionPolicy = fork.RoundRobinHostPolicy()
	var err error
	c.plain, err = plain.CreateSession()
	must(t, err)
	t.Cleanup(c.plain.Close)
	return c
}

// sameRead requires both sessions to give the same rows in the same order, or both to fail.
func (c cluster) sameRead(t *testing.T, text string, pageSize int) {
	t.Helper()
	want, wantErr := c.plain.Query(text).PageSize(pageSize).Iter().SliceMap()
	got, err := c.wrapped.Query(text).PageSize(pageSize).Iter().SliceMap()
	if (err == nil) != (wantErr == nil) || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s\n got %d rows, %.200s, %v\nwant %d rows, %.200s, %v", text, len(got), fmt.Sprint(got), err, len(want), fmt.Sprint(want), wantErr)
	}
}

// failFirstBatch has the next batch meet a change of schema after its first entry.
func (c cluster) failFirstBatch() {
	var failed atomic.Bool
	c.Intercept(func(r standin.Request) standin.Fault {
		if r.Batch && failed.CompareAndSwap(false, true) {
			return standin.Fault{StaleAfter: 1}
		}
		return standin.Fault{}
	})
}

func (c cluster) counter(t *testing.T, key int) (n int) {
	t.Helper()
	must(t, c.plain.Query("SELECT n FROM counts WHERE k = ?", key).Scan(&n))
	return n
}

func TestYCQLPartialIndexStillServesItsReads(t *testing.T) {
	c := start(t,
		"CREATE TABLE ks.tickets (id int PRIMARY KEY, owner int, status text, due int) WITH transactions = {'enabled': true}",
		"CREATE INDEX open_tickets ON ks.tickets (owner, due) WHERE status = 'open'")
	for id := range 40 {
		must(t, c.Exec(fmt.Sprintf("INSERT INTO ks.tickets (id, owner, status, due) VALUES (%d, %d, 'open', %d)", id, id%4, -id)))
	}
	for owner := range 4 {
		c.sameRead(t, fmt.Sprintf("SELECT id FROM tickets WHERE owner = %d AND status = 'open' LIMIT 5", owner), 100)
	}
	for _, r := range c.TakeRequests(standin.Read) {
		testkit.Equal(t, "what served "+r.Text, r.Table, "ks.open_tickets")
	}
	// No index can serve a read by the whole primary key, so that one is still lifted.
	must(t, c.wrapped.Query("SELECT due FROM tickets WHERE id = 7").Exec())
	must(t, c.wrapped.Query("SELECT due FROM tickets WHERE id = 8").Exec())
	testkit.Equal(t, "values of a read by key", len(c.TakeRequests(standin.Read)[1].Values), 1)
}

func TestYCQLLiteralsKeepTheirMeaning(t *testing.T) {
	for typ, literals := range map[string][]string{
		"timestamp": {
			"'2024-03-01 12:00:00Z'", "'2024-03-02 12:00:00-0800'", "'2024-03-03 12:00:00+0000'",
			"'2024-03-04 12:00:00+00'", "'2024-03-05 12:00:00-08:00'", "1709294400001",
		},
		"double":               {"1.5", "17.147729"},
		"frozen<list<double>>": {"[1.5]", "[2, 17.147729]"},
	} {
		t.Run(typ, func(t *testing.T) {
			c := start(t, "CREATE TABLE ks.t (k "+typ+" PRIMARY KEY, v int)")
			for i, literal := range literals {
				_ = c.Exec(fmt.Sprintf("INSERT INTO ks.t (k, v) VALUES (%s, %d)", literal, i)) // the server refuses some forms
				for range 3 {                                                                  // a text that repeats is planned from a template
					c.sameRead(t, "SELECT v FROM t WHERE k = "+literal, 100)
				}
			}
		})
	}
}

func TestYCQLWriterOrdersTwoSpellingsOfOneKey(t *testing.T) {
	c := start(t, "CREATE TABLE ks.t (k timestamp PRIMARY KEY, v int)")
	c.Intercept(func(r standin.Request) standin.Fault {
		if r.Kind == standin.Write && (strings.Contains(r.Text, "-0800") || len(r.Values) > 1) {
			return standin.Fault{Delay: 300 * time.Millisecond}
		}
		return standin.Fault{}
	})
	w, err := batch.NewWriter(c.wrapped, batch.Config{})
	must(t, err)
	// To YCQL these are one instant.
	must(t, w.Write(t.Context(), "INSERT INTO t (k, v) VALUES ('2024-03-01 12:00:00-0800', 1)"))
	must(t, w.Write(t.Context(), "DELETE FROM t WHERE k = '2024-03-01 04:00:00Z'"))
	must(t, w.Close(t.Context()))
	testkit.Equal(t, "rows left", c.plain.Query("SELECT v FROM t").Iter().NumRows(), 0)
}

func TestYCQLWriterOrdersRowsThatShareAUniqueIndex(t *testing.T) {
	c := start(t,
		"CREATE TABLE ks.users (id int PRIMARY KEY, name text) WITH transactions = {'enabled': true}",
		"CREATE UNIQUE INDEX names ON ks.users (name)",
		"INSERT INTO ks.users (id, name) VALUES (0, 'taken')")
	c.Intercept(func(r standin.Request) standin.Fault {
		if r.Kind == standin.Write && strings.HasPrefix(r.Text, "DELETE") {
			return standin.Fault{Delay: 300 * time.Millisecond}
		}
		return standin.Fault{}
	})
	w, err := batch.NewWriter(c.wrapped, batch.Config{MaxStatements: 1})
	must(t, err)
	must(t, w.Write(t.Context(), "DELETE FROM users WHERE id = ?", 0))
	must(t, w.Write(t.Context(), "INSERT INTO users (id, name) VALUES (?, ?)", 1, "taken"))
	must(t, w.Close(t.Context()))
}

func TestYCQLDistinctIsNotSplit(t *testing.T) {
	c := start(t, "CREATE TABLE ks.t (p int, c int, PRIMARY KEY (p, c))")
	for i := range 6000 {
		must(t, c.Exec(fmt.Sprintf("INSERT INTO ks.t (p, c) VALUES (%d, %d)", i/2, i%2)))
	}
	c.sameRead(t, "SELECT DISTINCT p FROM t", 20)
}

// startWithStaticColumn has 3,000 partitions, of which every other holds only a static value.
func startWithStaticColumn(t *testing.T) cluster {
	t.Helper()
	c := start(t, "CREATE TABLE ks.t (p int, c int, s int STATIC, PRIMARY KEY (p, c))")
	for p := 0; p < 3000; p += 2 {
		must(t, c.Exec(fmt.Sprintf("INSERT INTO ks.t (p, c) VALUES (%d, 0)", p), fmt.Sprintf("UPDATE ks.t SET s = 1 WHERE p = %d", p+1)))
	}
	return c
}

func TestYCQLStaticColumnsAreNotSplit(t *testing.T) {
	startWithStaticColumn(t).sameRead(t, "SELECT p, c, s FROM t", 20)
}

func TestYCQLScanLosesNoRowToStaticColumns(t *testing.T) {
	c := startWithStaticColumn(t)
	var rows atomic.Int64
	err := scan.Each(t.Context(), c.wrapped, "t", scan.Config{PageSize: 5}, func(*scan.Row) error {
		rows.Add(1)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "static column") {
		t.Errorf("the scan gave %d of 3000 rows, and %v", rows.Load(), err)
	}
	count, err := scan.Count(t.Context(), c.wrapped, "t", scan.Config{})
	must(t, err)
	testkit.Equal(t, "count", count, 3000)
}

func TestYCQLOwnSyntaxIsAnalysed(t *testing.T) {
	c := start(t)
	must(t, c.wrapped.Query("CREATE TABLE t (k INTEGER PRIMARY KEY, a REAL, b DOUBLE PRECISION, c FLOAT(10))").Exec())
	must(t, c.wrapped.Query("INSERT INTO t (k, a) VALUES (1, 1.5) USING TTL 1 AND TTL 900 -- note").Exec())
	c.sameRead(t, "SELECT a x, ttl(a) y FROM t WHERE k = 1 -- note", 100)
	// The Writer refuses what it cannot parse.
	w, err := batch.NewWriter(c.wrapped, batch.Config{})
	must(t, err)
	must(t, w.Write(t.Context(), "DELETE FROM t WHERE k = ? -- note", 1))
	must(t, w.Close(t.Context()))
	testkit.Equal(t, "rows left", c.plain.Query("SELECT k FROM t").Iter().NumRows(), 0)
}

const createCounts = "CREATE TABLE ks.counts (k int PRIMARY KEY, n counter)"

func TestYCQLWriterCountsOnceDuringAlterTable(t *testing.T) {
	c := start(t, createCounts)
	c.failFirstBatch()
	w, err := batch.NewWriter(c.wrapped, batch.Config{})
	must(t, err)
	for key := range 30 {
		must(t, w.Write(t.Context(), "UPDATE counts SET n = n + 1 WHERE k = ?", key))
	}
	must(t, w.Close(t.Context()))
	for key := range 30 {
		testkit.Equal(t, fmt.Sprint("counter ", key), c.counter(t, key), 1)
	}
}

func TestYCQLCallersBatchIsNotSentTwice(t *testing.T) {
	c := start(t, createCounts)
	increment := func(key int) string { return fmt.Sprintf("UPDATE counts SET n = n + 1 WHERE k = %d", key) }

	c.failFirstBatch()
	plain := c.plain.NewBatch(fork.CounterBatch)
	plain.Query(increment(0))
	plain.Query(increment(100))
	if c.plain.ExecuteBatch(plain) == nil || c.counter(t, 0) != 1 {
		t.Fatal("the driver should fail, with the first entry applied once")
	}
	for key := 1; key <= 4; key++ { // entries are prepared once they repeat
		c.failFirstBatch()
		wrapped := c.wrapped.NewBatch(yugabyte.CounterBatch)
		if key%2 == 0 {
			wrapped.RetryPolicy(&yugabyte.SimpleRetryPolicy{NumRetries: 2})
		}
		wrapped.Query(increment(key))
		wrapped.Query(increment(100))
		if err := c.wrapped.ExecuteBatch(wrapped); err == nil || c.counter(t, key) != 1 {
			t.Errorf("batch %d gave %v, and its first entry was applied %d times", key, err, c.counter(t, key))
		}
	}
}
