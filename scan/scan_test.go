package scan_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/driver/yugabyte"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

var onlyID = []string{"id"}

func TestEveryBucketIsReadFromItsLeader(t *testing.T) {
	y := newYCQL(t, 3000)
	cfg := yugabyte.NewCluster(y.Hosts...)
	cfg.Port, cfg.Timeout, cfg.ConnectTimeout, cfg.Policy = y.Port, testkit.Timeout, testkit.Timeout, testkit.Quiet()
	fork, err := cfg.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer fork.Close()
	for _, session := range []scan.Session{y.connect(t), fork} {
		var rows collector
		var counted int64
		for shard := range 5 {
			config := scan.Config{Columns: onlyID, PageSize: 100, Shard: shard, Shards: 5}
			n, err := scan.Count(t.Context(), session, "shop.items", config)
			if err := errors.Join(err, scan.Each(t.Context(), session, "shop.items", config, rows.add)); err != nil {
				t.Fatal(err)
			}
			counted += n
		}
		same(t, "ids", rows.sorted(), y.ids)
		requests := y.takeRanges()
		if astray := slices.IndexFunc(requests, func(r standin.Request) bool { return !r.Leader }); astray >= 0 || counted != 3000 {
			t.Errorf("counted %d; request %d of %d missed its leader", counted, astray, len(requests))
		}
	}
}

func TestFaultsLoseAndRepeatNothing(t *testing.T) {
	y := newYCQL(t, 3000)
	session := y.connect(t)
	var requests atomic.Int64
	y.Intercept(func(r standin.Request) (fault standin.Fault) {
		if !isRange(r) {
			return fault
		}
		switch n := requests.Add(1); {
		case n == 20:
			y.Split("shop.items")
			y.MoveLeaders()
		case n == 40:
			fault.Disconnect = true
		case n < 90 && n%10 < 4:
			fault.Err = standin.ErrLeaderChange
		}
		return fault
	})
	var rows collector
	if err := scan.Each(t.Context(), session, "items", scan.Config{Columns: onlyID, PageSize: 30, Attempts: 20}, rows.add); err != nil {
		t.Fatal(err)
	}
	same(t, "ids", rows.sorted(), y.ids)

	y.Intercept(func(r standin.Request) (fault standin.Fault) {
		if isRange(r) && r.Hash >= 40_000 {
			fault.Err = standin.ErrLeaderChange
		}
		return fault
	})
	_, err := scan.Count(t.Context(), session, "items", scan.Config{Attempts: 2, PageSize: 100})
	if failed, ok := errors.AsType[*scan.RangeError](err); !ok || failed.First < 40_000 || failed.Table != "shop.items" || !errors.As(err, new(driver.RequestError)) {
		t.Errorf("got %v, want the range and the server's error", err)
	}
}

func TestRowsStructsAndStopping(t *testing.T) {
	y := newYCQL(t, 1000, "INSERT INTO shop.items (id, kind) VALUES (-1, 7)")
	session := y.connect(t)
	type key struct{ ID int }
	type item struct {
		key
		Sort int `cql:"kind"`
		Name *string
	}
	odd := scan.Config{Where: "kind = ?", Values: []any{7}}
	var found []item
	err := scan.Each(t.Context(), session, "items", odd, func(row *scan.Row) error {
		if row.ScanStruct(new(key)) == nil || row.ScanStruct(key{}) == nil || row.ScanStruct((*item)(nil)) == nil {
			t.Error("a struct that lacks fields, or no pointer to one, was accepted")
		}
		found = append(found, item{})
		return row.ScanStruct(&found[0])
	})
	if err != nil || !slices.Equal(found, []item{{key{-1}, 7, nil}}) {
		t.Errorf("found %v: %v", found, err)
	}
	for row, err := range scan.Rows(t.Context(), session, "items", odd) {
		if err != nil {
			t.Fatal(err)
		}
		if values, err := row.Map(); err != nil || len(values) != 3 || values["name"] != nil || values["kind"] != 7 {
			t.Errorf("the map is %v: %v", values, err)
		}
	}

	small, errMine := scan.Config{PageSize: 10}, errors.New("mine")
	for _, err := range scan.Rows(t.Context(), session, "items", small) {
		if err != nil {
			t.Error(err)
		}
		break
	}
	if err := scan.Each(t.Context(), session, "items", small, func(*scan.Row) error { return errMine }); !errors.Is(err, errMine) {
		t.Errorf("a callback's error came back as %v", err)
	}
	for name, visit := range map[string]func(*scan.Row) error{
		"panicked": func(*scan.Row) error { panic("oops") },
		"ended":    func(*scan.Row) error { runtime.Goexit(); return nil },
	} {
		if err := scan.Each(t.Context(), session, "items", small, visit); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("a callback that %s gave %v", name, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range scan.Rows(ctx, session, "items", small) {
		errs = append(errs, err)
		cancel()
	}
	if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("after cancellation the loop saw %v", errs)
	}
}

func TestRateAndProgress(t *testing.T) {
	y := newYCQL(t, 600)
	var reports []scan.Progress
	config := scan.Config{RowsPerSecond: 1000, Interval: 20 * time.Millisecond, Progress: func(p scan.Progress) { reports = append(reports, p) }}
	if err := scan.Each(t.Context(), y.connect(t), "items", config, func(*scan.Row) error { return nil }); err != nil {
		t.Fatal(err)
	}
	last := reports[len(reports)-1]
	if last.Rows != 600 || last.Done != 1 || last.Left != 0 || last.Elapsed < 500*time.Millisecond {
		t.Errorf("the last report is %+v", last)
	}
	midway := func(p scan.Progress) bool { return p.Done > 0 && p.Done < 1 && p.Left > 0 }
	if !slices.IsSortedFunc(reports, func(a, b scan.Progress) int { return int(a.Rows - b.Rows) }) || !slices.ContainsFunc(reports, midway) {
		t.Errorf("the reports are %+v", reports)
	}
}

func TestRowsFailsIfProgressEndsItsGoroutine(t *testing.T) {
	config := scan.Config{RowsPerSecond: 1000, Interval: time.Millisecond, Progress: func(scan.Progress) { runtime.Goexit() }}
	var last error
	for _, err := range scan.Rows(t.Context(), newYCQL(t, 600).connect(t), "items", config) {
		last = err
	}
	if last == nil || !strings.Contains(last.Error(), "ended its goroutine") {
		t.Errorf("the scan ended with %v", last)
	}
}

func TestEstimate(t *testing.T) {
	y := newYCQL(t, 10_000)
	session := y.connect(t)
	if all, err := scan.Estimate(t.Context(), session, "items", 1, scan.Config{}); err != nil || all != (scan.Approximation{Rows: 10_000}) {
		t.Errorf("a sample of everything gave %+v: %v", all, err)
	}
	// A tenth holds about 1,000 rows, so the margin is near 2 * sqrt(900) * 10. Three of them are six sigma.
	a, err := scan.Estimate(t.Context(), session, "items", 0.1, scan.Config{})
	if err != nil || a.Margin < 400 || a.Margin > 800 || max(a.Rows-10_000, 10_000-a.Rows) > 3*a.Margin {
		t.Errorf("a tenth gave %+v: %v", a, err)
	}
	for _, share := range []float64{0, -1, 1.5, math.NaN()} {
		if _, err := scan.Estimate(t.Context(), session, "items", share, scan.Config{}); err == nil {
			t.Errorf("a share of %v was accepted", share)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	y := newYCQL(t, 2)
	session, closed := y.connect(t), y.connect(t)
	closed.Close()
	for _, c := range []struct {
		session scan.Session
		table   string
		config  scan.Config
		want    string
	}{
		{nil, "items", scan.Config{}, "session is nil"},
		{(*driver.Session)(nil), "items", scan.Config{}, "session is nil"},
		{closed, "items", scan.Config{}, "session is closed"},
		{session, "", scan.Config{}, "not a table name"},
		{session, "items WHERE id = 1", scan.Config{}, "not a table name"},
		{session, "things", scan.Config{}, "no table shop.things"},
		{session, "system.local", scan.Config{}, "system table"},
		{session, "items", scan.Config{Columns: []string{"id, name"}}, "no column"},
		{session, "items", scan.Config{Columns: []string{"ttl(colour)"}}, `no column "colour"`},
		{session, "items", scan.Config{Columns: []string{"ttl(kind) FROM x --)"}}, "no column"},
		{session, "items", scan.Config{Columns: []string{"writetime(kind, name)"}}, "one column"},
		{session, "items", scan.Config{Columns: []string{"token(kind)"}}, "write token(id)"},
		{session, "items", scan.Config{Where: "kind ="}, "Where"},
		{session, "items", scan.Config{Where: "kind = 1 OR kind = 2"}, "Where"},
		{session, "items", scan.Config{Where: "kind = 1 LIMIT 5"}, "Where"},
		{session, "items", scan.Config{Where: "id IN (1, 2)"}, "partition key"},
		{session, "items", scan.Config{Where: "token(id) > 0"}, "Shard"},
		{session, "items", scan.Config{Where: "kind = ?"}, "1 markers"},
		{session, "items", scan.Config{Where: "kind = ?", Values: []any{true}}, "kind"},
		{session, "items", scan.Config{Where: "colour = 1"}, "olumn"},
		{session, "items", scan.Config{Shard: 3, Shards: 3}, "no shard 3 of 3"},
		{session, "items", scan.Config{Workers: -1}, "Workers is negative"},
		{session, "items", scan.Config{Checkpoint: t.TempDir() + "/missing/file"}, "writing the checkpoint"},
		{session, "items", scan.Config{Checkpoint: t.TempDir()}, "not a checkpoint"},
	} {
		err := scan.Each(t.Context(), c.session, c.table, c.config, func(*scan.Row) error { return errors.New("a row was read") })
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, %+v: got %v, want %q", c.table, c.config, err, c.want)
		}
	}
}
