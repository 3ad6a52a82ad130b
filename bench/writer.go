package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

func init() {
	workloads["writer"] = workload{"bulk writes: batch.Writer against 128 callers", bulkWrites}
	workloads["writer-memory"] = workload{"the memory of batch.Writer at ten times the rows", bulkMemory}
}

const (
	createEvents = "CREATE TABLE events (source bigint, seq int, body text, PRIMARY KEY (source, seq))"
	insertEvent  = "INSERT INTO events (source, seq, body) VALUES (?, ?, ?)"
	eventBody    = "twenty bytes of text"
	// loadRows is several times what the Writer's buffer holds.
	loadRows = 200_000
)

// load is the rows of a round, and the order in which they come.
type load struct {
	rows, perPartition int
	order              []int // nil for a partition at a time
}

// next returns the values of each row of a round, in partitions that no other round writes.
func (l load) next() func(i int) []any {
	first := sequence.Add(int64(l.rows)) - int64(l.rows)
	return func(i int) []any {
		if l.order != nil {
			i = l.order[i]
		}
		return []any{first + int64(i/l.perPartition), i % l.perPartition, eventBody}
	}
}

func (l load) oneByOne(c *client) func() (int, error) {
	return func() (int, error) {
		row := l.next()
		var taken atomic.Int64
		var group errgroup.Group
		for range 128 {
			group.Go(func() error {
				for i := int(taken.Add(1)); i <= l.rows; i = int(taken.Add(1)) {
					if err := c.query(insertEvent, row(i-1)...).Exec(); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return l.rows, group.Wait()
	}
}

func (l load) inBulk(b *bench, session *driver.Session, config batch.Config) (int, error) {
	w, err := batch.NewWriter(session, config)
	if err != nil {
		return 0, err
	}
	row := l.next()
	for i := 0; i < l.rows && err == nil; i++ {
		err = w.Write(b.ctx, insertEvent, row(i)...)
	}
	return l.rows, errors.Join(err, w.Close(b.ctx))
}

// withEvents runs use with a session in a keyspace of its own, and fails if a server warns of a batch in it.
func (b *bench) withEvents(use func(keyspace string, session *driver.Session) error) error {
	return b.inKeyspace(1, []string{createEvents}, func(keyspace string, _ *gocql.Session) error {
		session, err := b.guardedSession(keyspace, func(*driver.ClusterConfig) {})
		if err != nil {
			return err
		}
		defer session.Close()
		if err := use(keyspace, session); err != nil {
			return err
		}
		return b.noBatchWarnings(keyspace)
	})
}

func (b *bench) noBatchWarnings(keyspace string) error {
	cluster, err := testcluster.Join(b.ctx, servers)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if cluster.LogFile(0) == "" {
		fmt.Println("\nThe servers' logs are not at hand, so they were not searched for batch warnings.")
		return nil
	}
	for node := range cluster.Hosts() {
		log, err := os.ReadFile(cluster.LogFile(node))
		if err != nil {
			return err
		}
		for line := range bytes.Lines(log) {
			if text := string(line); strings.Contains(text, keyspace) && (strings.Contains(text, "Batch for") || strings.Contains(text, "batch covering")) {
				return fmt.Errorf("node %d warned: %s", node, text)
			}
		}
	}
	fmt.Println("\nThe servers logged no batch warning.")
	return nil
}

func bulkWrites(b *bench) error {
	return b.withEvents(func(keyspace string, session *driver.Session) error {
		return b.connect(keyspace, []opener{gocqlTuned}, func(clients []*client) error {
			for _, shape := range []struct {
				title string
				load
			}{
				{"100 rows a partition", load{loadRows, 100, nil}},
				{"100 rows a partition, shuffled", load{loadRows, 100, rand.New(rand.NewPCG(1, 1)).Perm(loadRows)}},
				{"all keys distinct", load{loadRows / 2, 1, nil}},
			} {
				// Single writes take so much longer that fewer rows give as steady a rate.
				fewer := load{loadRows / 4, shape.perPartition, nil}
				if shape.order != nil {
					fewer.order = rand.New(rand.NewPCG(1, 1)).Perm(fewer.rows)
				}
				err := b.compare("Bulk writes, "+shape.title, "rows",
					contestant{clients[0].name + ", 128 callers", fewer.oneByOne(clients[0])},
					contestant{"batch.Writer, 1 caller", func() (int, error) { return shape.inBulk(b, session, batch.Config{}) }})
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func bulkMemory(b *bench) error {
	return b.withEvents(func(_ string, session *driver.Session) error {
		fmt.Printf("\nBulk writes, memory with a buffer of 2 MiB\n\n| rows | peak live heap |\n|--:|--:|\n")
		// Distinct keys cost the most to queue. The buffer is small, so that the short load fills it too.
		for _, l := range []load{{30_000, 1, nil}, {300_000, 1, nil}} {
			done := make(chan error)
			go func() {
				_, err := l.inBulk(b, session, batch.Config{MaxBufferedBytes: 2 << 20})
				done <- err
			}()
			peak, err := peakLiveHeap(done)
			if err != nil {
				return err
			}
			fmt.Printf("| %s | %.1f MiB |\n", grouped(float64(l.rows)), float64(peak)/(1<<20))
		}
		return nil
	})
}

// peakLiveHeap samples what the collector last found alive, until done yields.
func peakLiveHeap(done <-chan error) (peak uint64, err error) {
	runtime.GC()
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
