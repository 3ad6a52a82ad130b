package batch

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/server"
)

// Config tunes a [Writer]. A zero field takes its default, and none may be negative.
type Config struct {
	// MaxBufferedBytes bounds the memory of the writes that are accepted and not
	// yet finished. A larger write is accepted once it would be the only one.
	// The default is 32 MiB.
	MaxBufferedBytes int
	// Linger is the longest that a write waits for others to fill its batch. The default is 5 ms.
	Linger time.Duration

	// MaxStatements bounds the writes in a batch. The default is 200.
	MaxStatements int
	// MaxPartitions bounds the partitions in a batch. The default is 10 on
	// Cassandra, above which the server warns, and 200 on YCQL.
	MaxPartitions int
	// MaxBatchSize bounds a batch of several partitions on Cassandra, in bytes by
	// the server's formula. The default is 5 KiB, above which the server warns.
	MaxBatchSize int

	// MaxInFlight bounds the requests in flight. Timeouts and overload lower the
	// bound for a while. The default is 32 for each node.
	MaxInFlight int
	// WritesPerSecond bounds the writes that are sent, retries included. By default there is no bound.
	WritesPerSecond float64
	// RetryFor is how long after its first failure a write may be sent again. The default is 30 s.
	RetryFor time.Duration

	// NullsAsUnset leaves a column as it is where its value is null, and so writes
	// no tombstone. It needs protocol 4.
	NullsAsUnset bool
	// WriteOnce promises that no row is written twice within minutes, by anyone. A
	// request that got no answer is then sent again even where the server sets the
	// timestamps, as YCQL does. Without the promise its writes fail there, since
	// it could land late and undo a newer write. It also promises that writes to
	// different rows may go in any order on a YCQL table with a unique index.
	WriteOnce bool
}

const (
	// maxRequestBytes keeps a batch of large rows far from the limits on frames and mutations.
	maxRequestBytes = 256 << 10
	// protocolStatements is the most that a batch can hold.
	protocolStatements = 65535
)

func (c Config) validate() error {
	for _, field := range []struct {
		name  string
		value float64
	}{
		{"MaxBufferedBytes", float64(c.MaxBufferedBytes)}, {"Linger", float64(c.Linger)},
		{"MaxStatements", float64(c.MaxStatements)}, {"MaxPartitions", float64(c.MaxPartitions)},
		{"MaxBatchSize", float64(c.MaxBatchSize)}, {"MaxInFlight", float64(c.MaxInFlight)},
		{"WritesPerSecond", c.WritesPerSecond}, {"RetryFor", float64(c.RetryFor)},
	} {
		if field.value < 0 || math.IsNaN(field.value) {
			return fmt.Errorf("batch: Config.%s must be zero or more", field.name)
		}
	}
	if c.MaxStatements > protocolStatements {
		return fmt.Errorf("batch: Config.MaxStatements is %d, and a batch holds at most %d", c.MaxStatements, protocolStatements)
	}
	return nil
}

func (c Config) withDefaults(kind server.Kind, nodes int) Config {
	partitions := 10
	if kind == server.YCQL {
		partitions = 200
	}
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, 32<<20)
	c.Linger = cmp.Or(c.Linger, 5*time.Millisecond)
	c.MaxStatements = cmp.Or(c.MaxStatements, 200)
	c.MaxPartitions = cmp.Or(c.MaxPartitions, partitions)
	c.MaxBatchSize = cmp.Or(c.MaxBatchSize, int(rule.BatchSize.Limit))
	c.MaxInFlight = cmp.Or(c.MaxInFlight, 32*max(nodes, 1))
	c.RetryFor = cmp.Or(c.RetryFor, 30*time.Second)
	if c.WritesPerSecond > 0 {
		// A batch is a burst, so it holds at most a twentieth of a second's writes.
		c.MaxStatements = int(max(1, min(float64(c.MaxStatements), c.WritesPerSecond/20)))
	}
	return c
}
