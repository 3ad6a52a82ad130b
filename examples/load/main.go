// Command load loads a CSV file of sensor readings with a batch.Writer, and
// shows a progress bar:
//
//	go run ./examples/load examples/load/readings.csv
//
// It writes to the table example.readings, which it creates, on the cluster that
// CQLGUARD_HOSTS names or else on a local Cassandra that it starts. A row that
// cannot be read or written is reported with its line, and the others are loaded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/cqlguard/cqlguard/batch"
	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

func main() {
	check := flag.Bool("check", false, "print the rows as they are read, and load nothing")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: load [-check] FILE\n\nFILE is CSV with a header that names the columns sensor, time and celsius.")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(flag.Arg(0), *check); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(path string, check bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it is only read
	if check {
		return show(file)
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cluster, err := testcluster.Join(ctx, testcluster.Options{Nodes: 3, Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Close() }() // the load's error matters more
	cfg := gocql.NewCluster(cluster.Hosts()...)
	cfg.Port = cluster.Port()
	session, err := cfg.CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()
	for _, ddl := range []string{
		"CREATE KEYSPACE IF NOT EXISTS example WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
		// The table holds one file. For readings that keep coming, add the day to the partition key.
		//cqlguard:exempt unbounded-partition
		"CREATE TABLE IF NOT EXISTS example.readings (sensor text, time timestamp, celsius double, PRIMARY KEY (sensor, time))",
	} {
		if err := session.Query(ddl).WithContext(ctx).Exec(); err != nil {
			return err
		}
	}

	// The Writer's buffer is bounded, so reading keeps pace with the cluster.
	progress := mpb.New(mpb.WithOutput(os.Stderr))
	bar := progress.AddBar(info.Size(), mpb.PrependDecorators(decor.Name(info.Name())), mpb.AppendDecorators(decor.Percentage()))
	counted := bar.ProxyReader(file)
	start, bad := time.Now(), new(badRows)
	loaded, err := load(ctx, session, counted, bad)
	bar.Abort(false)
	progress.Wait()
	fmt.Printf("Loaded %d rows into example.readings in %v.\n", loaded, time.Since(start).Round(time.Millisecond))
	return errors.Join(err, bad.err())
}

func load(ctx context.Context, session *gocql.Session, file io.Reader, bad *badRows) (loaded uint64, err error) {
	w, err := batch.NewWriter(session, batch.Config{NullsAsUnset: true})
	if err != nil {
		return 0, err
	}
	err = eachReading(file, bad.add, func(line int, r reading) error {
		return w.Submit(ctx, func(err error) { bad.add(line, errors.Unwrap(err)) },
			"INSERT INTO example.readings (sensor, time, celsius) VALUES (?, ?, ?)", r.sensor, r.time, r.celsius)
	})
	_ = w.Close(ctx) // the callbacks have heard of each failure
	return w.Stats().Acknowledged, err
}

func show(file io.Reader) error {
	bad := new(badRows)
	err := eachReading(file, bad.add, func(_ int, r reading) error {
		_, err := fmt.Println(r)
		return err
	})
	return errors.Join(err, bad.err())
}

// badRows reports rows as they fail. It is safe for concurrent use.
type badRows struct{ count atomic.Int64 }

func (b *badRows) add(line int, err error) {
	if err != nil {
		b.count.Add(1)
		fmt.Fprintf(os.Stderr, "line %d: %v\n", line, err)
	}
}

func (b *badRows) err() error {
	if count := b.count.Load(); count > 0 {
		return fmt.Errorf("rows that failed: %d", count)
	}
	return nil
}
