package registry_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/registry"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// These tests run on the YCQL stand-in. They look at the whole process, so none is parallel.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.DriverLeaks()...) }

const (
	seed = "127.0.0.1:1" // never dialled: it stands for a name
	// pastMaxAge outlasts a login and a reading of the schema.
	pastMaxAge = 2100 * time.Millisecond
)

// seedDialer leads the seed to a cluster that a test can change, as DNS would.
type seedDialer struct {
	target atomic.Pointer[standin.Cluster]
}

func (d *seedDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if address == seed {
		target := d.target.Load()
		if target == nil {
			return nil, errors.New("refused by the test")
		}
		address = net.JoinHostPort(target.Hosts[0], strconv.Itoa(target.Port))
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func newCluster(t *testing.T, name string) *standin.Cluster {
	c := standin.New(t, standin.Config{Nodes: 1})
	testkit.Must(t, c.Exec("CREATE KEYSPACE shop", "CREATE TABLE shop.t (k int PRIMARY KEY, name text)", "INSERT INTO shop.t (k, name) VALUES (1, '"+name+"')"))
	return c
}

func newConfig(t *testing.T) (*gocql.ClusterConfig, *seedDialer) {
	t.Cleanup(registry.CloseIdle)
	dialer := new(seedDialer)
	dialer.target.Store(newCluster(t, "first"))
	cfg := gocql.NewCluster(seed)
	cfg.Dialer, cfg.DisableInitialHostLookup, cfg.Keyspace = dialer, true, "shop"
	cfg.Timeout, cfg.ConnectTimeout = testkit.Timeout, testkit.Timeout
	cfg.Policy, cfg.Logger = testkit.Quiet(), log.New(io.Discard, "", 0)
	return cfg, dialer
}

func nameIn(t *testing.T, s *gocql.Session) (name string) {
	testkit.Must(t, s.Query("SELECT name FROM t WHERE k = ?", 1).Scan(&name))
	return name
}

func TestANewSessionFollowsTheSeed(t *testing.T) {
	cfg, dialer := newConfig(t)
	old := testkit.Open(t, cfg.CreateSession)
	time.Sleep(pastMaxAge)
	testkit.Open(t, cfg.CreateSession)
	testkit.Equal(t, "sets while the seed stays", len(registry.Snapshot()), 1)

	dialer.target.Store(nil)
	time.Sleep(pastMaxAge)
	_, err := cfg.CreateSession()
	unshared := *cfg
	unshared.Timeout++
	_, want := unshared.CreateSession()
	if err == nil || want == nil || err.Error() != want.Error() {
		t.Errorf("with no seed: %v, want %v", err, want)
	}

	dialer.target.Store(newCluster(t, "second"))
	testkit.Equal(t, "a new session's cluster", nameIn(t, testkit.Open(t, cfg.CreateSession)), "second")
	testkit.Equal(t, "an open session's cluster", nameIn(t, old), "first")
}

func TestTextThatDoesNotParseIsPreparedAnewAfterAChange(t *testing.T) {
	cfg, _ := newConfig(t)
	s := testkit.Open(t, cfg.CreateSession)
	testkit.Must(t, s.Query("CREATE TABLE a (k int PRIMARY KEY)").Exec())
	testkit.Open(t, cfg.CreateSession)
	testkit.Equal(t, "sets", len(registry.Snapshot()), 1)

	_ = s.Query("SELECT in some other dialect").Exec() // a server might take it
	testkit.Must(t, s.Query("DROP TABLE a").Exec())
	testkit.Open(t, cfg.CreateSession)
	testkit.Equal(t, "sets after such a text", len(registry.Snapshot()), 2)
}

// ambient stands for an authenticator that looks its credentials up when it is asked.
type ambient struct{}

func (ambient) Challenge([]byte) ([]byte, gocql.Authenticator, error) { return nil, nil, nil }
func (ambient) Success([]byte) error                                  { return nil }

func TestOnlyKnownCredentialsAreShared(t *testing.T) {
	cfg, _ := newConfig(t)
	var found testkit.Findings
	cfg.Policy = found.Policy()
	for i, authenticator := range []gocql.Authenticator{gocql.PasswordAuthenticator{}, &gocql.PasswordAuthenticator{}, ambient{}, ambient{}} {
		cfg.Authenticator = authenticator
		testkit.Open(t, cfg.CreateSession)
		testkit.Equal(t, "sets", len(registry.Snapshot()), max(i, 1))
	}
	testkit.Equal(t, "duplicate-cluster findings", len(found.Of(guard.DuplicateCluster)), 2)
}

func TestASessionForEachRequest(t *testing.T) {
	cfg, _ := newConfig(t)
	var found testkit.Findings
	cfg.Policy = found.Policy()
	testkit.Eventually(t, "the connections linger and churn is found", func() bool {
		testkit.Open(t, cfg.CreateSession).Close()
		return len(registry.Snapshot()) == 1 && len(found.Of(guard.SessionChurn)) > 0
	})
	registry.CloseIdle()
	testkit.Equal(t, "sets after CloseIdle", len(registry.Snapshot()), 0)
}
