package batch_test

import (
	"errors"
	"io"
	"log"
	"testing"

	"github.com/gocql/gocql"
	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/driver/yugabyte"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.DriverLeaks()...) }

var silent = log.New(io.Discard, "", 0)

// onCassandra opens a wrapped session that ends with the test.
func onCassandra(t *testing.T, hosts []string, keyspace string, change func(*driver.ClusterConfig)) *driver.Session {
	t.Helper()
	cfg := driver.NewCluster(hosts...)
	cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout, cfg.ProtoVersion = keyspace, testkit.Timeout, testkit.Timeout, 4
	cfg.Policy, cfg.Logger, cfg.Events.DisableSchemaEvents = testkit.Quiet(), silent, true
	if change != nil {
		change(cfg)
	}
	session, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(func() {
		session.Close()
		pool.CloseIdle()
	})
	return session
}

// ycql is a YCQL stand-in with the keyspace ks, and a session of each kind in it.
type ycql struct {
	*standin.Cluster
	session  *yugabyte.Session
	plain    *gocql.Session
	findings testkit.Findings
}

const (
	createRows   = "CREATE TABLE ks.rows (p int, c int, v text, PRIMARY KEY (p, c))"
	insertRow    = "INSERT INTO rows (p, c, v) VALUES (?, ?, ?)"
	createCounts = "CREATE TABLE ks.counts (p int PRIMARY KEY, n counter)"
	increment    = "UPDATE counts SET n = n + 1 WHERE p = ?"
)

func onStandIn(t *testing.T, change func(*yugabyte.ClusterConfig), ddl ...string) *ycql {
	t.Helper()
	y := &ycql{Cluster: standin.New(t, standin.Config{})}
	must(t, y.Exec("CREATE KEYSPACE ks", createRows, createCounts))
	must(t, y.Exec(ddl...))

	cfg := yugabyte.NewCluster(y.Hosts...)
	cfg.Port, cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout = y.Port, "ks", testkit.Timeout, testkit.Timeout
	cfg.Policy, cfg.Logger = y.findings.Policy(), silent
	if change != nil {
		change(cfg)
	}
	var err error
	y.session, err = cfg.CreateSession()
	must(t, err)
	t.Cleanup(func() {
		y.session.Close()
		pool.CloseIdle()
	})

	plain := gocql.NewCluster(y.Hosts...)
	plain.Port, plain.Keyspace, plain.Timeout, plain.ConnectTimeout = y.Port, "ks", testkit.Timeout, testkit.Timeout
	plain.ProtoVersion, plain.WriteCoalesceWaitTime, plain.Logger = 4, 0, silent
	y.plain, err = plain.CreateSession()
	must(t, err)
	t.Cleanup(y.plain.Close)
	return y
}

// onWrites chooses the stand-in's fault for each write.
func (y *ycql) onWrites(choose func(standin.Request) standin.Fault) {
	y.Intercept(func(r standin.Request) standin.Fault {
		if r.Kind != standin.Write {
			return standin.Fault{}
		}
		return choose(r)
	})
}

// holdWrites has the stand-in keep every write waiting until release is called.
func (y *ycql) holdWrites() (release func()) {
	hold := make(chan struct{})
	y.onWrites(func(standin.Request) standin.Fault { return standin.Fault{Hold: hold} })
	return func() { close(hold) }
}

func newWriter(t *testing.T, session batch.Session, config batch.Config) *batch.Writer {
	t.Helper()
	w, err := batch.NewWriter(session, config)
	must(t, err)
	t.Cleanup(func() { _ = w.Close(t.Context()) }) // which has ended, so that a failed test does not hang
	return w
}

var must = testkit.Must

// failed returns the failures in an error of Flush or Close, which must be that many.
func failed(t *testing.T, err error, count int) []*batch.WriteError {
	t.Helper()
	all, ok := errors.AsType[*batch.Error](err)
	if !ok || all.Failed != count || len(all.Writes) != count {
		t.Fatalf("got %v, want %d failed writes", err, count)
	}
	return all.Writes
}

func one[T any](t *testing.T, session *gocql.Session, query string, values ...any) (value T) {
	t.Helper()
	must(t, session.Query(query, values...).Scan(&value))
	return value
}

func countRows(t *testing.T, session *gocql.Session, table string) int {
	t.Helper()
	rows, err := session.Query("SELECT p FROM " + table).Iter().SliceMap()
	must(t, err)
	return len(rows)
}
