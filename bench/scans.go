package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"net"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/scan"
)

var (
	scanRows    = flag.Int("scan-rows", 1_000_000, "rows in the table that is scanned")
	scanBigRows = flag.Int("scan-big-rows", 10_000_000, "rows in the larger table of scan-memory")
	scanLatency = flag.Duration("scan-latency", 20*time.Millisecond, "added to each request in scan-latency")
)

func init() {
	workloads["scans"] = workload{"full-table reads and counts, of a large table and a small one", withEvents(scans)}
	workloads["scan-latency"] = workload{"full-table reads over a slow network", withEvents(scansWithLatency)}
	workloads["scan-memory"] = workload{"the heap during scans of two sizes", withEvents(scanMemory)}
}

const (
	eventColumns  = " (source int, seq int, body text, PRIMARY KEY (source, seq))"
	rowsPerSource = 50
	smallTable    = 100
)

type eventsWorkload func(b *bench, keyspace string, admin *gocql.Session) error

func withEvents(use eventsWorkload) func(*bench) error {
	return func(b *bench) error {
		ddl := []string{"CREATE TABLE events" + eventColumns, "CREATE TABLE small" + eventColumns}
		return b.inKeyspace(1, ddl, func(keyspace string, admin *gocql.Session) error {
			if err := loadEvents(admin, "events", 0, *scanRows); err != nil {
				return err
			}
			if err := loadEvents(admin, "small", 0, smallTable); err != nil {
				return err
			}
			return use(b, keyspace, admin)
		})
	}
}

func loadEvents(admin *gocql.Session, table string, from, to int) error {
	return each((to-from+rowsPerSource-1)/rowsPerSource, func(i int) error {
		batch, first := admin.NewBatch(gocql.UnloggedBatch), from+i*rowsPerSource
		for n := first; n < min(first+rowsPerSource, to); n++ {
			batch.Query("INSERT INTO "+table+" (source, seq, body) VALUES (?, ?, ?)", first, n, fmt.Sprint("event number ", n))
		}
		return admin.ExecuteBatch(batch)
	})
}

type event struct {
	source, seq int
	body        string
}

func readEvents(iter rows) (n int, err error) {
	var e event
	for iter.Scan(&e.source, &e.seq, &e.body) {
		n++
	}
	return n, iter.Close()
}

// expecting fails a round that does not find exactly that many rows.
func expecting(want int, name string, run func() (int, error)) contestant {
	return contestant{name, func() (int, error) {
		got, err := run()
		if err == nil && got != want {
			err = fmt.Errorf("found %d rows of %d", got, want)
		}
		return got, err
	}}
}

func wholeTable(c *client, rows int) contestant {
	return expecting(rows, c.name, func() (int, error) { return readEvents(c.iter("SELECT source, seq, body FROM events")) })
}

// handCut reads equal ranges as a careful user of gocql would.
func handCut(c *client, count, workers int) contestant {
	return expecting(*scanRows, fmt.Sprintf("gocql, %d ranges, %d workers", count, workers), func() (int, error) {
		var total atomic.Int64
		var group errgroup.Group
		group.SetLimit(workers)
		for i := range count {
			step := math.MaxUint64 / uint64(count)
			from, to := math.MinInt64+int64(uint64(i)*step), math.MinInt64+int64(uint64(i+1)*step)
			if i == count-1 {
				to = math.MaxInt64
			}
			group.Go(func() error {
				n, err := readEvents(c.iter("SELECT source, seq, body FROM events WHERE token(source) > ? AND token(source) <= ?", from, to))
				total.Add(int64(n))
				return err
			})
		}
		err := group.Wait()
		return int(total.Load()), err
	})
}

func (b *bench) packageScan(session *driver.Session, rows int) contestant {
	return expecting(rows, "cqlguard, scan.Each", func() (int, error) {
		var total atomic.Int64
		err := scan.Each(b.ctx, session, "events", scan.Config{Columns: []string{"source", "seq", "body"}}, func(row *scan.Row) error {
			var e event
			total.Add(1)
			return row.Scan(&e.source, &e.seq, &e.body)
		})
		return int(total.Load()), err
	})
}

func (b *bench) scanForms(session *driver.Session) []contestant {
	loop := func(name string, read func(*scan.Row) error) contestant {
		return expecting(*scanRows, "scan.Rows with "+name, func() (n int, _ error) {
			for row, err := range scan.Rows(b.ctx, session, "events", scan.Config{}) {
				n++
				if err == nil {
					err = read(row)
				}
				if err != nil {
					return n, err
				}
			}
			return n, nil
		})
	}
	var e struct {
		Source, Seq int
		Body        string
	}
	return []contestant{
		loop("Scan", func(row *scan.Row) error { return row.Scan(&e.Source, &e.Seq, &e.Body) }),
		loop("ScanStruct", func(row *scan.Row) error { return row.ScanStruct(&e) }),
		loop("Map", func(row *scan.Row) error {
			_, err := row.Map()
			return err
		}),
		expecting(*scanRows, "scan.Count", func() (int, error) {
			n, err := scan.Count(b.ctx, session, "events", scan.Config{})
			return int(n), err
		}),
	}
}

func scans(b *bench, keyspace string, _ *gocql.Session) error {
	session, err := b.guardedSession(keyspace, func(*driver.ClusterConfig) {})
	if err != nil {
		return err
	}
	defer session.Close()
	return b.connect(keyspace, []opener{gocqlDefaults, cqlguard}, func(clients []*client) error {
		plain, guarded, size := clients[0], clients[1], grouped(float64(*scanRows))
		count := func(c *client) contestant {
			return expecting(*scanRows, c.name, func() (n int, err error) {
				err = c.query("SELECT count(*) FROM events").Scan(&n)
				return n, err
			})
		}
		for _, comparison := range []struct {
			title       string
			contestants []contestant
		}{
			{"A SELECT of %s rows, with no change of code", []contestant{wholeTable(plain, *scanRows), wholeTable(guarded, *scanRows)}},
			{"count(*) of %s rows", []contestant{count(plain), count(guarded)}},
			{"Ranges over %s rows", []contestant{handCut(plain, 600, 6), handCut(plain, 64, 16), handCut(plain, 12, 12), b.packageScan(session, *scanRows)}},
			{"The forms of package scan, on %s rows", append(b.scanForms(session), handCut(plain, 64, 16))},
		} {
			if err := b.compare(fmt.Sprintf(comparison.title, size), "rows", comparison.contestants...); err != nil {
				return err
			}
		}
		err := b.race("A SELECT of 100 rows", "scans", clients, 1, func(c *client, _ int) error {
			_, err := readEvents(c.iter("SELECT source, seq, body FROM small"))
			return err
		})
		if err != nil {
			return err
		}
		return b.race("count(*) of 100 rows", "counts", clients, 1, func(c *client, _ int) error {
			return c.query("SELECT count(*) FROM small").Scan(new(int))
		})
	})
}

func scansWithLatency(b *bench, keyspace string, _ *gocql.Session) error {
	const pageSize = 1000
	dialer := farDialer(*scanLatency)
	session, err := b.guardedSession(keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer, cfg.PageSize = dialer, pageSize })
	if err != nil {
		return err
	}
	defer session.Close()
	guarded := newClient("cqlguard", session, func(*driver.Batch, string, []any) {})
	far := onGocql("gocql", func(cfg *gocql.ClusterConfig) { cfg.Dialer, cfg.PageSize = dialer, pageSize })
	return b.connect(keyspace, []opener{far}, func(clients []*client) error {
		title := fmt.Sprintf("A SELECT of %s rows in pages of 1,000, with %v added to each request", grouped(float64(*scanRows)), *scanLatency)
		return b.compare(title, "rows", wholeTable(clients[0], *scanRows), b.packageScan(session, *scanRows), wholeTable(guarded, *scanRows))
	})
}

// farDialer delays each write by its own length of time, as distance would, and not behind the others.
type farDialer time.Duration

func (d farDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &farConn{Conn: conn, delay: time.Duration(d)}, nil
}

type farConn struct {
	net.Conn
	delay time.Duration
	last  atomic.Pointer[chan struct{}] // closed when the latest write has gone
}

func (c *farConn) Write(data []byte) (int, error) {
	copied, sent := append([]byte(nil), data...), make(chan struct{})
	previous := c.last.Swap(&sent)
	time.AfterFunc(c.delay, func() {
		defer close(sent)
		if previous != nil {
			<-*previous
		}
		_, _ = c.Conn.Write(copied) // the reader meets the same error
	})
	return len(data), nil
}

func scanMemory(b *bench, keyspace string, admin *gocql.Session) error {
	session, err := b.guardedSession(keyspace, func(*driver.ClusterConfig) {})
	if err != nil {
		return err
	}
	defer session.Close()
	guarded := newClient("cqlguard, SELECT", session, func(*driver.Batch, string, []any) {})
	fmt.Printf("\n| | rows | most live heap, MB |\n|---|--:|--:|\n")
	loaded := *scanRows
	for _, size := range []int{loaded, max(*scanBigRows, loaded)} {
		if err := loadEvents(admin, "events", loaded, size); err != nil {
			return err
		}
		for _, c := range []contestant{wholeTable(guarded, size), b.packageScan(session, size)} {
			peak, err := peakHeap(c)
			if err != nil {
				return err
			}
			fmt.Printf("| %s | %s | %.1f |\n", c.name, grouped(float64(size)), float64(peak)/1e6)
		}
	}
	return nil
}

// peakHeap returns the most that a collection found in use during a round.
func peakHeap(c contestant) (peak uint64, err error) {
	runtime.GC()
	done := make(chan error)
	go func() {
		_, err := c.run()
		done <- err
	}()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks := time.Tick(10 * time.Millisecond); ; {
		select {
		case err := <-done:
			return peak, err
		case <-ticks:
			metrics.Read(live)
			peak = max(peak, live[0].Value.Uint64())
		}
	}
}
