package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/scan"
)

var costRows = flag.Int("cost-rows", 600_000, "rows in the table that the costs workload scans")

func init() { costGroups["scans"] = scanCosts }

const (
	countedRows, fewRows = 12_000, 1100
	// The table of files has a run of large rows in every tenth of its partitions.
	filePartitions, filesPerPartition = 200, 50
	largeFile                         = 100 << 10

	allEvents = "SELECT source, seq, body FROM events"
)

// scanTables is the keyspace of the rows about scans.
type scanTables struct{ keyspace string }

func scanCosts(b *bench) error {
	t, size := new(scanTables), grouped(float64(*costRows))
	seconds := func(times float64) measure { return measure{"time", "s", times, 0} }
	fetched := func(times float64) measure { return measure{"fetched", "MiB", times, 0} }
	rows := []cost{
		{title: "A lone scan of " + size + " rows", measures: []measure{seconds(1.0 / 2), fetched(1.1)}, run: t.scans(1, 0, 0)},
		{title: "A lone scan in pages of 1,000, 20 ms away", measures: []measure{seconds(1.0 / 8), fetched(1.1)}, rounds: 1, run: t.scans(1, 1000, 20*time.Millisecond)},
		{title: "12 full scans at once", measures: []measure{seconds(1.1), fetched(1.1)}, rounds: 2, run: t.scans(12, 0, 0)},
		{title: "36 callers count 12,000 rows, 40 ms away", measures: []measure{seconds(1.5), {"requests", "", 1.5, 0}}, run: t.counts},
		{title: "20 scans read 21,000 rows, then sit idle", measures: []measure{{"heap", "MiB", 1.5, 8}, fetched(2)}, rounds: 1, run: t.idleScans},
		{title: "A count and scan.Each with PageSize 10", measures: []measure{{"largest page", "rows", 1, 0}}, rounds: 1, run: t.smallPages},
		{title: "A scan of rows of mixed size, PageSize 100", measures: []measure{{"peak heap", "MiB", 1, 32}}, run: t.mixedRows},
		{title: "Small reads beside one scan, 10 MiB/s a connection", measures: []measure{{"p99", "ms", 2, 0}}, run: t.readsBesideAScan},
	}
	if !b.wantsAny(rows) {
		return nil
	}
	sizes := map[string]int{"events": *costRows, "counted": countedRows, "few": fewRows}
	ddl := []string{"CREATE TABLE files" + eventColumns}
	for table := range sizes {
		ddl = append(ddl, "CREATE TABLE "+table+eventColumns)
	}
	return b.inKeyspace(1, ddl, func(keyspace string, admin *gocql.Session) error {
		t.keyspace = keyspace
		for table, size := range sizes {
			if err := loadEvents(admin, table, 0, size); err != nil {
				return err
			}
		}
		if err := loadFiles(admin); err != nil {
			return err
		}
		return b.runCosts(rows)
	})
}

func loadFiles(admin *gocql.Session) error {
	large := string(slices.Repeat([]byte{'x'}, largeFile))
	return each(filePartitions*filesPerPartition, func(i int) error {
		partition, body := i/filesPerPartition, "small"
		if partition%10 == 0 {
			body = large
		}
		return admin.Query("INSERT INTO files (source, seq, body) VALUES (?, ?, ?)", partition, i, body).Exec()
	})
}

// atOnce returns the seconds in which callers each do op.
func atOnce(callers int, op func() error) (float64, error) {
	start := time.Now()
	var group errgroup.Group
	for range callers {
		group.Go(op)
	}
	err := group.Wait()
	return time.Since(start).Seconds(), err
}

func readAllEvents(c *client) error {
	_, err := wholeTable(c, *costRows).run()
	return err
}

func (t *scanTables) scans(callers, pageSize int, latency time.Duration) func(side) ([]float64, error) {
	return func(s side) ([]float64, error) {
		w := &wire{latency: latency}
		c, err := s.open(t.keyspace, settings{wire: w, pageSize: pageSize})
		if err != nil {
			return nil, err
		}
		defer c.close()
		w.take()
		seconds, err := atOnce(callers, func() error { return readAllEvents(c) })
		_, fetched := w.take()
		return []float64{seconds, fetched}, err
	}
}

func countRows(c *client, table string, want int) error {
	_, err := expecting(want, c.name, func() (n int, err error) {
		err = c.query("SELECT count(*) FROM " + table).Scan(&n)
		return n, err
	}).run()
	return err
}

func (t *scanTables) counts(s side) ([]float64, error) {
	w := &wire{latency: 40 * time.Millisecond}
	c, err := s.open(t.keyspace, settings{wire: w})
	if err != nil {
		return nil, err
	}
	defer c.close()
	w.take()
	seconds, err := atOnce(36, func() error { return countRows(c, "counted", countedRows) })
	sent, _ := w.take()
	return []float64{seconds, float64(sent.requests)}, err
}

func (t *scanTables) idleScans(s side) ([]float64, error) {
	w := new(wire)
	c, err := s.open(t.keyspace, settings{wire: w})
	if err != nil {
		return nil, err
	}
	defer c.close()
	w.take()
	before := liveHeap()
	for range 20 {
		iter := c.iter(allEvents)
		defer iter.Close()
		for range 21_000 {
			if !iter.Scan(nil, nil, nil) {
				return nil, fmt.Errorf("the table ended early: %w", iter.Close())
			}
		}
	}
	time.Sleep(300 * time.Millisecond) // for what is still on its way
	_, fetched := w.take()
	return []float64{liveHeap() - before, fetched}, nil
}

// smallPages shows what the servers are asked to hold, without rows so large as to harm them.
func (t *scanTables) smallPages(s side) ([]float64, error) {
	const pageSize = 10
	w := new(wire)
	c, err := s.open(t.keyspace, settings{wire: w, pageSize: pageSize})
	if err != nil {
		return nil, err
	}
	defer c.close()
	read := func() error {
		_, err := readEvents(c.iter("SELECT source, seq, body FROM few"))
		return err
	}
	if s.guarded {
		session, err := s.guardedSession(t.keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer = w })
		if err != nil {
			return nil, err
		}
		defer session.Close()
		read = func() error {
			return scan.Each(s.ctx, session, "few", scan.Config{PageSize: pageSize}, func(*scan.Row) error { return nil })
		}
	}
	w.take()
	err = errors.Join(countRows(c, "few", fewRows), read())
	sent, _ := w.take()
	return []float64{float64(sent.largestPage)}, err
}

func (t *scanTables) mixedRows(s side) ([]float64, error) {
	c, err := s.open(t.keyspace, settings{pageSize: 100})
	if err != nil {
		return nil, err
	}
	defer c.close()
	before := liveHeap()
	peak, err := peakHeap(expecting(filePartitions*filesPerPartition, c.name, func() (int, error) {
		return readEvents(c.iter("SELECT source, seq, body FROM files"))
	}))
	return []float64{float64(peak)/mebibyte - before}, err
}

func (t *scanTables) readsBesideAScan(s side) ([]float64, error) {
	c, err := s.open(t.keyspace, settings{wire: &wire{rate: 10 * mebibyte}})
	if err != nil {
		return nil, err
	}
	defer c.close()
	read := func(n int) error {
		row := n * rowsPerSource % countedRows
		return c.query("SELECT body FROM counted WHERE source = ? AND seq = ?", row, row).Scan(new(string))
	}
	for n := range 20 { // so that every node has prepared it
		if err := read(n); err != nil {
			return nil, err
		}
	}
	scanned := make(chan error, 1)
	go func() { scanned <- readAllEvents(c) }()
	var millis []float64
	for n := 0; n == 0 || len(scanned) == 0; n++ {
		start := time.Now()
		if err := read(n); err != nil {
			return nil, err
		}
		millis = append(millis, time.Since(start).Seconds()*1000)
		time.Sleep(time.Millisecond)
	}
	slices.Sort(millis)
	return []float64{millis[len(millis)*99/100]}, <-scanned
}
