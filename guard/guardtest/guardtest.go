// Package guardtest fails a test when the code under test breaks a rule.
package guardtest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
)

// Policy returns a default policy that fails t on any finding of the sessions
// that use it, except those of the allowed rules. Requests still go ahead, and
// nothing is logged. It suits parallel tests, and so allows session-churn, which
// counts the sessions of every test.
func Policy(t testing.TB, allowed ...guard.Rule) *guard.Policy {
	t.Helper()
	return &guard.Policy{Logger: slog.New(slog.DiscardHandler), OnFinding: failOnFinding(t, append(slices.Clip(allowed), guard.SessionChurn))}
}

// Watch fails t on any finding in the process until t ends, except those of the
// allowed rules. It suits code that builds its own ClusterConfig, but also hears
// the findings of tests that run in parallel.
func Watch(t testing.TB, allowed ...guard.Rule) {
	t.Helper()
	t.Cleanup(check.Listen(failOnFinding(t, allowed)))
}

// failOnFinding reports each rule and call site once, and nothing after t has ended.
func failOnFinding(t testing.TB, allowed []guard.Rule) func(context.Context, guard.Finding) {
	var (
		mu    sync.Mutex
		ended bool
		seen  = map[[2]string]bool{}
	)
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		ended = true
	})
	return func(_ context.Context, f guard.Finding) {
		mu.Lock()
		defer mu.Unlock()
		if key := [2]string{string(f.Rule), f.CallSite}; !ended && !seen[key] && !slices.Contains(allowed, f.Rule) {
			seen[key] = true
			t.Errorf("cqlguard: %s", f)
		}
	}
}
