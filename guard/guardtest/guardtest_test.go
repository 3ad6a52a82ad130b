package guardtest_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/guard/guardtest"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/rule"
)

// spy is a test whose failures are only recorded.
type spy struct {
	testing.TB
	failures []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func TestAFindingFailsTheTestOnce(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *guard.Policy{
		"Policy": func(t testing.TB) *guard.Policy { return guardtest.Policy(t, guard.Unrouted) },
		"Watch": func(t testing.TB) *guard.Policy {
			guardtest.Watch(t, guard.Unrouted, guard.SessionChurn)
			return &guard.Policy{Logger: slog.New(slog.DiscardHandler)}
		},
	} {
		var (
			s spy
			g *check.Guard
		)
		t.Run(name, func(t *testing.T) {
			s.TB = t
			var err error
			g, err = check.Open(start(&s))
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range []*rule.Rule{rule.Unrouted, rule.SessionChurn, rule.FullScan, rule.FullScan} {
				_ = g.Report(t.Context(), r, "shop.users", 0, "detail")
			}
		})
		_ = g.Report(t.Context(), rule.NullWrite, "shop.users", 0, "after the test")
		if len(s.failures) != 1 || !strings.Contains(s.failures[0], "full-scan on shop.users at ") {
			t.Errorf("%s: failures = %q", name, s.failures)
		}
	}
}
