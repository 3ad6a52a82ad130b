package guard_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"sync"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// witness keeps everything that a session reports.
type witness struct {
	mu       sync.Mutex
	output   bytes.Buffer
	findings []guard.Finding
}

func (w *witness) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.Write(text)
}

func (w *witness) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.String()
}

func (w *witness) hear(_ context.Context, f guard.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.findings = append(w.findings, f)
	fmt.Fprintf(&w.output, "%#v\n", f)
}

// take returns a rule's findings and forgets all others.
func (w *witness) take(rule guard.Rule) []guard.Finding {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := w.findings
	w.findings = nil
	return slices.DeleteFunc(all, func(f guard.Finding) bool { return f.Rule != rule })
}

func (w *witness) config(hosts []string, keyspace string, policy guard.Policy) *gocql.ClusterConfig {
	policy.Logger, policy.OnFinding = slog.New(slog.NewTextHandler(w, nil)), w.hear
	cluster := gocql.NewCluster(hosts...)
	cluster.Keyspace, cluster.Timeout, cluster.ConnectTimeout = keyspace, testkit.Timeout, testkit.Timeout
	cluster.Policy, cluster.Logger = &policy, log.New(w, "", 0)
	return cluster
}

func create(t testing.TB, cluster *gocql.ClusterConfig) *gocql.Session {
	t.Helper()
	session, err := cluster.CreateSession()
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

func connect(t testing.TB, keyspace string, policy guard.Policy) (*gocql.Session, *witness) {
	t.Helper()
	w := new(witness)
	return create(t, w.config(testkit.Hosts(t), keyspace, policy)), w
}

var must = testkit.Must
