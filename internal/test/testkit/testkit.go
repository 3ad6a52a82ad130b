// Package testkit holds what tests against the real Cassandra have in common.
package testkit

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

// Timeout is generous, since tests share two cores with three servers.
const Timeout = time.Minute

// Hosts returns the shared cluster's nodes as host:port. It skips the test under -short.
func Hosts(t testing.TB) []string {
	t.Helper()
	cluster := testcluster.Shared(t)
	var hosts []string
	for _, host := range cluster.Hosts() {
		hosts = append(hosts, net.JoinHostPort(host, strconv.Itoa(cluster.Port())))
	}
	return hosts
}

// Plain returns a session of unwrapped gocql that is closed when the test ends.
func Plain(t testing.TB, keyspace string) *gocql.Session {
	t.Helper()
	session := connect(t, keyspace, func(*gocql.ClusterConfig) {})
	t.Cleanup(session.Close)
	return session
}

// PlainOnOneNode is Plain with one coordinator, whose clock then orders every list.
func PlainOnOneNode(t testing.TB, keyspace string) *gocql.Session {
	t.Helper()
	session := connect(t, keyspace, oneNode)
	t.Cleanup(session.Close)
	return session
}

func oneNode(cfg *gocql.ClusterConfig) {
	cfg.Hosts, cfg.DisableInitialHostLookup, cfg.MaxWaitSchemaAgreement = cfg.Hosts[:1], true, 0
}

func connect(t testing.TB, keyspace string, change func(*gocql.ClusterConfig)) *gocql.Session {
	t.Helper()
	cfg := gocql.NewCluster(Hosts(t)...)
	cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout, cfg.ProtoVersion = keyspace, Timeout, Timeout, 4
	cfg.WriteCoalesceWaitTime, cfg.NumConns, cfg.Logger = 0, 1, log.New(io.Discard, "", 0)
	// After a keyspace event, gocql leaves a goroutine running for a minute past Close.
	cfg.Events.DisableSchemaEvents = true
	change(cfg)
	session, err := cfg.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// Keyspace creates a keyspace with that replication factor and runs ddl in it.
// It is dropped when the test ends.
func Keyspace(t testing.TB, factor int, ddl ...string) string {
	t.Helper()
	return KeyspaceWith(t, fmt.Sprintf("{'class': 'SimpleStrategy', 'replication_factor': %d}", factor), ddl...)
}

// KeyspaceWith is Keyspace with the replication given as a CQL map.
func KeyspaceWith(t testing.TB, replication string, ddl ...string) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text()[:12])
	t.Cleanup(func() { define(t, "", "DROP KEYSPACE IF EXISTS "+name) })
	define(t, "", "CREATE KEYSPACE "+name+" WITH replication = "+replication)
	Define(t, name, ddl...)
	return name
}

// Define runs statements in a keyspace, which may be empty, and returns when all
// nodes have the same schema. Plain gocql would wait for gossip after each.
func Define(t testing.TB, keyspace string, statements ...string) {
	t.Helper()
	everywhere := connect(t, "", func(*gocql.ClusterConfig) {})
	defer everywhere.Close()
	agree := func() {
		Eventually(t, "the nodes agree on the schema", func() bool {
			versions := map[string]bool{}
			for range Hosts(t) { // one turn of the round robin
				var version string
				err := everywhere.Query("SELECT schema_version FROM system.local").Consistency(gocql.One).Scan(&version)
				versions[version] = err == nil
			}
			return len(versions) == 1 && !versions[""]
		})
	}
	for len(statements) > 0 {
		data := slices.IndexFunc(statements, func(s string) bool { return !slices.Contains([]string{"create", "alter", "drop"}, cql.FirstWord(s)) })
		if data == 0 {
			agree()
			data = 1
		} else if data < 0 {
			data = len(statements)
		}
		define(t, keyspace, statements[:data]...)
		statements = statements[data:]
	}
	agree()
}

// define uses one node, so that each statement sees the last without waiting.
func define(t testing.TB, keyspace string, statements ...string) {
	t.Helper()
	session := connect(t, keyspace, oneNode)
	defer session.Close()
	Exec(t, session, statements...)
}

// Exec runs statements and fails the test on an error.
func Exec(t testing.TB, session *gocql.Session, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if err := session.Query(statement).Exec(); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test if two values differ.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// Open returns the session that create gives, of whichever driver, and closes it when the test ends.
func Open[S interface{ Close() }](t testing.TB, create func() (S, error)) S {
	t.Helper()
	session, err := create()
	Must(t, err)
	t.Cleanup(session.Close)
	return session
}

// Eventually waits for a condition, and fails the test if it does not come to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Quiet returns the default policy with its log discarded, and with the patience
// not to take a node that is starved of CPU for a stalled one.
func Quiet() *guard.Policy {
	return &guard.Policy{Logger: slog.New(slog.DiscardHandler), Breaker: guard.Breaker{Stall: Timeout}}
}

// Findings collects findings. It is safe for concurrent use.
type Findings struct {
	mu  sync.Mutex
	all []guard.Finding
}

// Policy returns the default policy, reporting to f instead of a log.
func (f *Findings) Policy() *guard.Policy {
	policy := Quiet()
	policy.OnFinding = func(_ context.Context, finding guard.Finding) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.all = append(f.all, finding)
	}
	return policy
}

// Of returns the findings of one rule so far.
func (f *Findings) Of(rule guard.Rule) []guard.Finding {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.all), func(finding guard.Finding) bool { return finding.Rule != rule })
}
