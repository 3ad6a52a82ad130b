package scan_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

func withPageSize(rows int) change { return func(cfg *driver.ClusterConfig) { cfg.PageSize = rows } }

// unshared gives a session connections of its own, and so no memory of earlier counts.
func unshared(cfg *driver.ClusterConfig) { cfg.Dialer = new(rangeSpy) }

func countOf(ctx context.Context, session *driver.Session, table string, want int) error {
	var n int
	if err := session.Query("SELECT count(*) FROM " + table).WithContext(ctx).Scan(&n); err != nil {
		return err
	}
	if n != want {
		return fmt.Errorf("counted %d rows of %d", n, want)
	}
	return nil
}

func TestWhatCountsCostOnTheStandIn(t *testing.T) {
	y := newYCQL(t, 3000)
	dense := y.addDenseTable(t)

	t.Run("many first counts take one sample", func(t *testing.T) {
		session := y.connect(t, unshared)
		y.TakeRequests()
		var callers errgroup.Group
		for range 36 {
			callers.Go(func() error { return countOf(t.Context(), session, "items", len(y.ids)) })
		}
		testkit.Must(t, callers.Wait())
		// On a starved machine a slow count can call for another.
		if requests := len(y.TakeRequests(standin.Read)); requests > 36*5/4 {
			t.Errorf("36 counts took %d requests", requests)
		}
	})

	t.Run("no request asks for more than a page", func(t *testing.T) {
		session := y.connect(t, withPageSize(100))
		testkit.Must(t, countOf(t.Context(), session, "dense", dense))
		requests := y.TakeRequests(standin.Read)
		if len(requests) < 3 {
			t.Error("the count was not split")
		}
		_, err := scan.Count(t.Context(), session, "dense", scan.Config{})
		testkit.Must(t, errors.Join(err, scan.Each(t.Context(), session, "dense", scan.Config{}, func(*scan.Row) error { return nil })))
		for _, r := range append(requests, y.TakeRequests(standin.Read)...) {
			if r.PageSize > 100 || r.PageSize < 1 {
				t.Fatalf("%s asked for %d rows", r.Text, r.PageSize)
			}
		}
	})

	t.Run("no sample stands before a near deadline", func(t *testing.T) {
		session := y.connect(t, unshared)
		ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer cancel()
		_ = countOf(ctx, session, "dense", dense) // only its requests matter
		if slices.ContainsFunc(y.TakeRequests(standin.Read), isRange) {
			t.Error("it was sampled or split")
		}
	})

	t.Run("a silent cluster", func(t *testing.T) {
		defer y.Intercept(nil)
		for name, answers := range map[string]func(standin.Request) bool{
			"from the start":   func(standin.Request) bool { return false },
			"after the sample": func(r standin.Request) bool { return isSample(r) && r.PageSize > 1 },
		} {
			y.Intercept(nil)
			session := y.connect(t, func(cfg *driver.ClusterConfig) {
				cfg.Timeout, cfg.Dialer, cfg.Policy.Disable = time.Second, new(rangeSpy), []guard.Feature{guard.Retrying, guard.NodeBreaker}
			})
			y.TakeRequests()
			y.Intercept(func(r standin.Request) standin.Fault {
				return standin.Fault{Drop: r.Kind == standin.Read && !answers(r)}
			})
			err := countOf(t.Context(), session, "dense", dense)
			// Only the requests that are no samples wait for a whole Timeout.
			waited := slices.DeleteFunc(y.TakeRequests(standin.Read), isSample)
			if !errors.Is(err, driver.ErrTimeoutNoResponse) || len(waited) > 1 {
				t.Errorf("%s: %v, after %d timeouts", name, err, len(waited))
			}
		}
	})
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the first leaves what sync.Pool holds
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWhatScansCostOnTheStandIn(t *testing.T) {
	const rows, pageSize, rowBytes = 1200, 10, 10 << 10
	y := newYCQL(t, 2, "CREATE TABLE shop.files (id int PRIMARY KEY, body text)")
	loader := y.connect(t)
	for id := range rows {
		testkit.Must(t, loader.Query("INSERT INTO files (id, body) VALUES (?, ?)", id, strings.Repeat("x", rowBytes)).Exec())
	}
	const text, bound = "SELECT id, body FROM files", 1 << 20
	var wire rangeSpy
	session := y.connect(t, withPageSize(pageSize), func(cfg *driver.ClusterConfig) { cfg.Dialer, cfg.Policy.Scans.ReadAhead = &wire, bound })
	y.Intercept(slowReads)
	read := func(rows int) *driver.Iter {
		iter := session.Query(text).Iter()
		for range rows {
			if !iter.Scan(nil, nil) {
				t.Errorf("the rows ended: %v", iter.Close())
				break
			}
		}
		return iter
	}
	testkit.Must(t, read(rows).Close())

	t.Run("idle iterators", func(t *testing.T) {
		for _, given := range []int{42, 300} {
			const iterators = 10
			y.TakeRequests()
			heap, received := liveHeap(), wire.received.Load()
			var idle []*driver.Iter
			for range iterators {
				idle = append(idle, read(given))
			}
			time.Sleep(100 * time.Millisecond)
			split, fetched, held := len(y.takeRanges()) > 0, int(wire.received.Load()-received), liveHeap()-heap
			// Each has its present page, and may have asked for the next. The stand-in's buffers are in this heap too.
			if fetched > 2*iterators*given*rowBytes || held > iterators*2*pageSize*rowBytes+2*bound || split && given < 6*pageSize {
				t.Errorf("after %d rows each: %d bytes fetched and %d held; split: %v", given, fetched, held, split)
			}
			for _, iter := range idle {
				testkit.Must(t, iter.Close())
			}
		}
	})

	t.Run("twelve at once", func(t *testing.T) {
		y.TakeRequests()
		received := wire.received.Load()
		var scans errgroup.Group
		for range 12 {
			scans.Go(func() error { return read(rows).Close() })
		}
		testkit.Must(t, scans.Wait())
		fetched, requests := wire.received.Load()-received, len(y.TakeRequests(standin.Read))
		if fetched > 12*rows*rowBytes*11/10 || requests > 12*rows/pageSize*3/2 {
			t.Errorf("%d requests fetched %d bytes", requests, fetched)
		}
	})

	t.Run("a callback that reads has one range at each node", func(t *testing.T) {
		var mu sync.Mutex
		var beside atomic.Bool
		open, most := map[int]int{}, 0
		y.Intercept(func(r standin.Request) standin.Fault {
			if !isRange(r) || !beside.Load() {
				return standin.Fault{}
			}
			add := func(n int) {
				mu.Lock()
				defer mu.Unlock()
				open[r.Node] += n
				most = max(most, open[r.Node])
			}
			add(1)
			time.Sleep(3 * time.Millisecond)
			add(-1)
			return standin.Fault{}
		})
		var seen atomic.Int64
		testkit.Must(t, scan.Each(t.Context(), session, "files", scan.Config{Columns: onlyID}, func(*scan.Row) error {
			if seen.Add(1) == rows/2 {
				beside.Store(true)
			}
			return session.Query("SELECT id FROM files WHERE id = ?", seen.Load()).Exec()
		}))
		testkit.Equal(t, "the most ranges at one node", most, 1)
	})
}
