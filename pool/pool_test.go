package pool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/pool"
)

// These tests look at the whole process, so none is parallel.

// isolate checks that a test leaves no connections and no goroutines.
func isolate(t *testing.T) {
	testkit.Hosts(t)
	t.Cleanup(func() {
		pool.CloseIdle()
		if left := pool.Stats(); len(left) > 0 {
			t.Errorf("still open: %+v", left)
		}
		testkit.Eventually(t, "no goroutine is left", func() bool { return goleak.Find(testkit.DriverLeaks()...) == nil })
	})
}

func config(t testing.TB, changes ...func(*gocql.ClusterConfig)) *gocql.ClusterConfig {
	cfg := gocql.NewCluster(testkit.Hosts(t)...)
	cfg.Timeout, cfg.ConnectTimeout, cfg.Policy, cfg.Logger = testkit.Timeout, testkit.Timeout, testkit.Quiet(), discard
	cfg.NumConns = 1
	for _, change := range changes {
		change(cfg)
	}
	return cfg
}

var discard = log.New(io.Discard, "", 0)

func open(t testing.TB, cfg *gocql.ClusterConfig) *gocql.Session {
	t.Helper()
	s, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

var must = testkit.Must

func ping(s *gocql.Session) error {
	return s.Query("SELECT key FROM system.local").Consistency(gocql.One).Exec()
}

// tracker is a dialer that knows its sockets, and can cut and redirect them.
type tracker struct {
	mu      sync.Mutex
	conns   []net.Conn
	refused map[string]bool
}

func (d *tracker) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.refused[address] {
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused by the test")}
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		d.conns = append(d.conns, conn)
	}
	return conn, err
}

func (d *tracker) use(cfg *gocql.ClusterConfig) { cfg.Dialer, cfg.ProtoVersion = d, 4 }

func (d *tracker) refuse(addresses ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refused = map[string]bool{}
	for _, address := range addresses {
		d.refused[address] = true
	}
	for _, conn := range d.conns {
		if d.refused[conn.RemoteAddr().String()] {
			_ = conn.Close()
		}
	}
}

func (d *tracker) dials() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

// seenByServers counts the tracker's sockets that the servers list as clients.
func (d *tracker) seenByServers(t *testing.T) (n int) {
	admin, clients := testkit.Plain(t, ""), map[string]bool{}
	defer admin.Close()
	for range testkit.Hosts(t) {
		iter := admin.Query("SELECT port FROM system_views.clients").Iter()
		for port := 0; iter.Scan(&port); {
			clients[fmt.Sprint(iter.Host().ConnectAddress(), port)] = true
		}
		must(t, iter.Close())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.conns {
		if clients[fmt.Sprint(conn.RemoteAddr().(*net.TCPAddr).IP, conn.LocalAddr().(*net.TCPAddr).Port)] {
			n++
		}
	}
	return n
}

const socketsOfOne = 3 + 1 // one for each node, and the control connection

func TestAThousandHandlesUseTheSocketsOfOne(t *testing.T) {
	isolate(t)
	keyspaces := make([]string, 50)
	prefix := testkit.Keyspace(t, 1)
	var create, drop []string
	for i := range keyspaces {
		keyspaces[i] = fmt.Sprintf("%s_Tenant%d", prefix, i)
		create = append(create,
			fmt.Sprintf(`CREATE KEYSPACE %q WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}`, keyspaces[i]),
			fmt.Sprintf(`CREATE TABLE %q.t (k int PRIMARY KEY, owner text)`, keyspaces[i]))
		drop = append(drop, fmt.Sprintf(`DROP KEYSPACE IF EXISTS %q`, keyspaces[i]))
	}
	defer testkit.Define(t, "", drop...)
	testkit.Define(t, "", create...)

	var dialer tracker
	sessions, start := make([]*gocql.Session, 1000), time.Now()
	for i := range sessions {
		sessions[i] = open(t, config(t, dialer.use, func(c *gocql.ClusterConfig) {
			c.Keyspace, c.PageSize, c.Consistency = keyspaces[i%50], 10+i, gocql.One
			c.RetryPolicy = &gocql.SimpleRetryPolicy{NumRetries: i}
		}))
	}
	for i, s := range sessions[:50] {
		must(t, s.Query("INSERT INTO t (k, owner) VALUES (1, '"+keyspaces[i]+"')").Exec())
	}
	for i, s := range sessions {
		var literal, bound string
		must(t, s.Query("SELECT owner FROM t WHERE k = 1").Scan(&literal))
		must(t, s.Query("SELECT owner FROM t WHERE k = ?", 1).Scan(&bound))
		testkit.Equal(t, "owners", literal+bound, keyspaces[i%50]+keyspaces[i%50])
	}
	testkit.Eventually(t, "the servers see the sockets of one", func() bool { return dialer.seenByServers(t) == socketsOfOne })
	if logins := int(time.Since(start).Seconds()); dialer.dials() > socketsOfOne+logins {
		t.Errorf("%d dials in %d s", dialer.dials(), logins)
	}

	stats := pool.Stats()
	testkit.Equal(t, "clusters", len(stats), 1)
	testkit.Equal(t, "handles", len(stats[0].Handles), 1000)
	testkit.Equal(t, "call site", strings.Contains(stats[0].Handles[0].CallSite, "pool_test.go:"), true)
	connections := 0
	for _, node := range stats[0].Nodes {
		connections += node.Connections
	}
	testkit.Equal(t, "connections in Stats", connections, socketsOfOne)

	for _, s := range sessions {
		s.Close()
	}
	testkit.Eventually(t, "the servers see no socket", func() bool { return dialer.seenByServers(t) == 0 })
}

func TestClosingOneHandleDisturbsNoOther(t *testing.T) {
	isolate(t)
	first, second := open(t, config(t)), open(t, config(t))
	first.Close()
	first.Close()
	testkit.Equal(t, "a closed handle", ping(first), gocql.ErrSessionClosed)
	testkit.Equal(t, "Closed", fmt.Sprint(first.Closed(), second.Closed()), "true false")
	must(t, ping(second))
	second.SetConsistency(gocql.All)
	testkit.Equal(t, "another's consistency", open(t, config(t)).Query("").GetConsistency(), gocql.Quorum)
}

func TestTextThatCannotBeQualifiedGetsItsOwnConnections(t *testing.T) {
	isolate(t)
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE only_one (k int PRIMARY KEY)")
	var dialer tracker
	oneSeed := func(c *gocql.ClusterConfig) { c.Hosts, c.Consistency = c.Hosts[:1], gocql.One }
	other, s := open(t, config(t, dialer.use, oneSeed)), open(t, config(t, dialer.use, oneSeed, func(c *gocql.ClusterConfig) { c.Keyspace = keyspace }))
	dialer.refuse(testkit.Hosts(t)[0]) // the only seed
	rows, err := s.Query("DESCRIBE TABLES").Iter().SliceMap()
	must(t, err)
	testkit.Equal(t, "tables described", len(rows), 1)
	dialer.refuse()
	testkit.Eventually(t, "a second set is open", func() bool { return dialer.seenByServers(t) == 2*socketsOfOne })
	s.Close()
	testkit.Eventually(t, "it has closed", func() bool { return dialer.seenByServers(t) == socketsOfOne })
	must(t, ping(other))
}

func TestIdentity(t *testing.T) {
	isolate(t)
	type change = func(*gocql.ClusterConfig)
	login := func(user string) change {
		return func(c *gocql.ClusterConfig) {
			c.Authenticator = gocql.PasswordAuthenticator{Username: user, Password: "hunter2"}
		}
	}
	built := func(c *gocql.ClusterConfig) {
		c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("datacenter1"))
		c.HostFilter, c.Compressor = gocql.DataCentreHostFilter("datacenter1"), &gocql.SnappyCompressor{}
		c.Authenticator = &gocql.PasswordAuthenticator{Username: "a"}
	}
	byFunction := func(c *gocql.ClusterConfig) {
		c.HostFilter = gocql.HostFilterFunc(func(*gocql.HostInfo) bool { return true })
	}
	nothing := func(*gocql.ClusterConfig) {}
	for name, c := range map[string]struct {
		first, second change
		differs       string
	}{
		"host order and repeats": {nothing, func(c *gocql.ClusterConfig) { c.Hosts = []string{c.Hosts[2], c.Hosts[0], c.Hosts[1], c.Hosts[0]} }, ""},
		"separately built":       {built, built, ""},
		"another policy":         {nothing, func(c *gocql.ClusterConfig) { c.Policy.Collections = guard.Diff }, ""},
		"another user":           {login("a"), login("b"), "Authenticator"},
		"another dialer":         {new(tracker).use, new(tracker).use, "Dialer"},
		"another filter":         {nothing, func(c *gocql.ClusterConfig) { c.HostFilter = gocql.AcceptAllFilter() }, "HostFilter"},
		"a function":             {byFunction, byFunction, "HostFilter"},
		"another seed":           {func(c *gocql.ClusterConfig) { c.Hosts = c.Hosts[:1] }, func(c *gocql.ClusterConfig) { c.Hosts = c.Hosts[1:] }, "Hosts"},
		"another timeout":        {nothing, func(c *gocql.ClusterConfig) { c.Timeout++ }, "Timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			defer pool.CloseIdle()
			var found testkit.Findings
			first, err := config(t, c.first).CreateSession()
			must(t, err)
			defer first.Close()
			second, err := config(t, func(cfg *gocql.ClusterConfig) { cfg.Policy = found.Policy() }, c.second).CreateSession()
			must(t, err)
			defer second.Close()

			duplicates := found.Of(guard.DuplicateCluster)
			if c.differs == "" {
				testkit.Equal(t, "sets and findings", fmt.Sprint(len(pool.Stats()), len(duplicates)), "1 0")
				return
			}
			testkit.Equal(t, "sets and findings", fmt.Sprint(len(pool.Stats()), len(duplicates)), "2 1")
			text := fmt.Sprintf("%+v", duplicates)
			if !strings.Contains(text, c.differs) || strings.Contains(text, "hunter2") || !strings.Contains(text, pool.Stats()[0].Handles[0].CallSite) ||
				!strings.Contains(text, pool.Stats()[1].Handles[0].CallSite) {
				t.Errorf("the finding should name %s and both call sites: %s", c.differs, text)
			}
		})
	}
}

func TestEnforcement(t *testing.T) {
	isolate(t)
	var found testkit.Findings
	// Churn is counted by the hosts as given, and the other tests have caused some.
	watched := func(c *gocql.ClusterConfig) { c.Policy, c.Hosts = found.Policy(), append(c.Hosts, c.Hosts...) }
	open(t, config(t, watched))
	for range 5 {
		open(t, config(t, watched)).Close()
	}
	testkit.Equal(t, "findings so far", len(found.Of(guard.SessionChurn))+len(found.Of(guard.ConnectionsPerHost)), 0)
	for range 20 {
		open(t, config(t, watched)).Close()
	}
	testkit.Equal(t, "churn is found", len(found.Of(guard.SessionChurn)) > 0, true)
	open(t, config(t, watched, func(c *gocql.ClusterConfig) { c.NumConns = 3 })).Close()
	testkit.Equal(t, "connections-per-host", len(found.Of(guard.ConnectionsPerHost)), 1)

	for range 8 { // enough for the refused connections to linger
		_, err := config(t, func(c *gocql.ClusterConfig) {
			c.NumConns, c.Policy.Rules = 2, guard.Rules{guard.DuplicateCluster: {Action: guard.Reject}}
		}).CreateSession()
		if violation, ok := errors.AsType[*guard.Violation](err); !ok || violation.Rule != guard.DuplicateCluster {
			t.Fatalf("a second set: %v", err)
		}
	}
	pool.CloseIdle()
	testkit.Equal(t, "sets", len(pool.Stats()), 1)
}

func TestConnectionsLingerOnlyForAProcessThatKeepsReconnecting(t *testing.T) {
	isolate(t)
	var dialer tracker
	cycle := func() {
		s := open(t, config(t, dialer.use))
		must(t, ping(s))
		s.Close()
	}
	cycle()
	testkit.Equal(t, "sets after one session", len(pool.Stats()), 0)
	testkit.Eventually(t, "they linger", func() bool {
		cycle()
		return len(pool.Stats()) == 1
	})
	testkit.Eventually(t, "they end by themselves", func() bool { return len(pool.Stats()) == 0 })
	for range 200 {
		cycle()
	}
	if sets := dialer.dials() / socketsOfOne; sets > 30 {
		t.Errorf("connected %d times", sets)
	}
}

func TestRecovery(t *testing.T) {
	isolate(t)
	var dialer tracker
	hosts := testkit.Hosts(t)
	dialer.refuse(hosts...)
	_, err := config(t, dialer.use).CreateSession()
	testkit.Equal(t, "connecting to nothing fails", err != nil, true)

	dialer.refuse()
	sessions := make([]*gocql.Session, 20)
	slow := func(c *gocql.ClusterConfig) { c.ReconnectInterval = time.Hour }
	var callers sync.WaitGroup
	for i := range sessions {
		callers.Go(func() { sessions[i] = open(t, config(t, dialer.use, slow)) })
	}
	callers.Wait()
	testkit.Eventually(t, "concurrent first calls have connected once", func() bool { return dialer.dials() == socketsOfOne })

	old := sessions[0]
	dialer.refuse(hosts...)
	testkit.Eventually(t, "the old session has given up", func() bool {
		for _, node := range pool.Stats()[0].Nodes {
			if node.Up {
				return false
			}
		}
		return errors.Is(ping(old), gocql.ErrNoConnections)
	})
	dialer.refuse()
	var found testkit.Findings
	fresh := open(t, config(t, dialer.use, slow, func(c *gocql.ClusterConfig) { c.Policy = found.Policy() }))
	must(t, ping(fresh))
	for _, s := range sessions {
		s.Close()
	}
	must(t, ping(fresh))
	testkit.Equal(t, "duplicate-cluster findings", len(found.Of(guard.DuplicateCluster)), 0)
}

func TestOpenQueryCloseFromManyGoroutines(t *testing.T) {
	isolate(t)
	const table, goroutines, rounds = "CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))", 300, 10
	keyspaces := []string{testkit.Keyspace(t, 1, table), testkit.Keyspace(t, 1, table)}
	var failures atomic.Int32
	var workers sync.WaitGroup
	for k := range goroutines {
		workers.Go(func() {
			for c := range rounds {
				s, err := config(t, func(cfg *gocql.ClusterConfig) { cfg.Keyspace = keyspaces[k%2] }).CreateSession()
				if err == nil {
					err = s.Query(fmt.Sprintf("INSERT INTO t (k, c) VALUES (?, %d)", c), k).Exec()
					s.Close()
				}
				if err != nil && failures.Add(1) == 1 {
					t.Error(err)
				}
				if c%4 == 0 {
					pool.CloseIdle()
					pool.Stats()
				}
				time.Sleep(rand.N(20 * time.Millisecond))
			}
		})
	}
	workers.Wait()
	for _, keyspace := range keyspaces {
		var rows int
		must(t, testkit.Plain(t, keyspace).Query("SELECT count(*) FROM t").Scan(&rows))
		testkit.Equal(t, "rows", rows, goroutines*rounds/2)
	}
}

func BenchmarkOpenAndClose(b *testing.B) {
	cfg := config(b, func(c *gocql.ClusterConfig) { c.Keyspace, c.Policy = testkit.Keyspace(b, 1), nil })
	open(b, cfg)
	b.ReportAllocs()
	for b.Loop() {
		s, err := cfg.CreateSession()
		must(b, err)
		s.Close()
	}
}
