package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

const (
	maskedTable = "masked.people"
	maskedRows  = 6000
)

// testMaskedPartitionKey needs roles, and stands here to share the one secure cluster.
// To a role that sees a key masked, the server gives the token of the mask.
func testMaskedPartitionKey(t *testing.T, as func(user, password string) *gocql.ClusterConfig) {
	testcluster.Needs50(t, "dynamic data masking")
	admin := open(t, as(testcluster.Username, testcluster.Password))
	for _, text := range []string{
		"CREATE KEYSPACE masked WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
		"CREATE TABLE " + maskedTable + " (email text MASKED WITH mask_inner(4, 0) PRIMARY KEY, n int)",
		"CREATE ROLE reader WITH PASSWORD = 'reader' AND LOGIN = true",
		"CREATE ROLE analyst WITH PASSWORD = 'analyst' AND LOGIN = true",
		"GRANT SELECT ON KEYSPACE masked TO reader",
		"GRANT SELECT ON KEYSPACE masked TO analyst",
		"GRANT SELECT_MASKED ON KEYSPACE masked TO analyst", // lets it restrict a masked column
	} {
		must(t, admin.Query(text).Exec())
	}
	for first := 0; first < maskedRows; first += 200 {
		b := admin.NewBatch(gocql.UnloggedBatch)
		for n := first; n < first+200; n++ {
			b.Query("INSERT INTO "+maskedTable+" (email, n) VALUES (?, ?)", fmt.Sprint(n, "@example.com"), n)
		}
		must(t, admin.ExecuteBatch(b))
	}

	for _, role := range []string{"reader", "analyst"} {
		t.Run(role, func(t *testing.T) {
			cfg := as(role, role)
			cfg.Policy.Scans.MaxAge = testkit.Timeout // so that a loaded machine does not turn a split off
			session := open(t, cfg)
			compareMaskedReads(t, session)
			checkMaskedRanges(t, session, role == "analyst")
		})
	}
}

func compareMaskedReads(t *testing.T, session *gocql.Session) {
	plain, err := gocql.Raw(session)
	must(t, err)
	text := "SELECT email, n FROM " + maskedTable
	want := maskedLines(t, plain.Query(text).Consistency(gocql.One).Iter())
	if len(want) != maskedRows || !strings.Contains(want[0], "*") {
		t.Fatalf("gocql read %d rows, which should be masked", len(want))
	}
	for _, size := range []int{100, 250, 400, 700} {
		if got := maskedLines(t, session.Query(text).PageSize(size).Iter()); !slices.Equal(got, want) {
			t.Errorf("pages of %d: read %d rows, which are not gocql's %d", size, len(got), len(want))
		}
	}
	var count int
	must(t, session.Query("SELECT count(*) FROM "+maskedTable).Scan(&count))
	testkit.Equal(t, "count(*)", count, maskedRows)
}

type rowScanner interface {
	Scan(...any) bool
	Close() error
}

// maskedLines gives up on a scan that goes round in circles.
func maskedLines(t *testing.T, iter rowScanner) (lines []string) {
	t.Helper()
	for email, n := "", 0; len(lines) < 3*maskedRows && iter.Scan(&email, &n); {
		lines = append(lines, fmt.Sprint(email, " ", n))
	}
	must(t, iter.Close())
	return lines
}

// checkMaskedRanges wants the right result from package scan, or the server's
// refusal if the role may not restrict the key.
func checkMaskedRanges(t *testing.T, session *gocql.Session, mayRestrict bool) {
	answered := func(what string, err error) bool {
		refusal, refused := errors.AsType[gocql.RequestError](err)
		if err != nil && (mayRestrict || !refused || refusal.Code() != gocql.ErrCodeUnauthorized) {
			t.Errorf("%s: %v", what, err)
		}
		return err == nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()

	var mu sync.Mutex
	seen := map[int]bool{}
	err := scan.Each(ctx, session, maskedTable, scan.Config{Columns: []string{"n"}, PageSize: 20}, func(row *scan.Row) error {
		var n int
		err := row.Scan(&n)
		mu.Lock()
		defer mu.Unlock()
		if seen[n] {
			return fmt.Errorf("row %d came twice", n)
		}
		seen[n] = true
		return err
	})
	if answered("Each", err) {
		testkit.Equal(t, "rows from Each", len(seen), maskedRows)
	}

	count, err := scan.Count(ctx, session, maskedTable, scan.Config{PageSize: 100})
	if answered("Count", err) {
		testkit.Equal(t, "Count", count, maskedRows)
	}

	if largest, err := scan.Largest(ctx, session, maskedTable, 1, scan.Config{PageSize: 100}); err == nil {
		t.Errorf("Largest told masked keys apart: %v", largest)
	}

	about, err := scan.Estimate(ctx, session, maskedTable, 0.5, scan.Config{})
	// A tenth is over five standard deviations of this sample.
	if answered("Estimate", err) && (about.Rows < maskedRows*9/10 || about.Rows > maskedRows*11/10) {
		t.Errorf("Estimate = %+v, want about %d", about, maskedRows)
	}
}
