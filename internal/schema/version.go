package schema

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/server"
)

const (
	// propagationTime is how long after an event the version is still expected to
	// change. A node sends the event before it updates its version, and the node
	// that is asked may hear of the change later still.
	propagationTime = 10 * time.Second
	// maxSyncAge bounds what a new session can miss if no event tells of a change.
	maxSyncAge = 2 * time.Second
	// With events on, the version is also read every minPoll to twice that.
	minPoll = 40 * time.Second
)

// versionWatch decides when the schema version is worth reading.
type versionWatch struct {
	mu      sync.Mutex
	last    string
	events  bool      // the server has been asked for schema events
	checked time.Time // when the latest successful read began
	// A read that began up to doubtUntil may have missed a change.
	doubtUntil time.Time
	nextPoll   time.Time
	// expired is when Sync last invalidated the cache of a server whose version cannot be trusted.
	expired time.Time
}

// inDoubt is called with mu held.
func (w *versionWatch) inDoubt() bool { return w.checked.Before(w.doubtUntil) }

func (w *versionWatch) doubt(period time.Duration) {
	until := time.Now().Add(period)
	w.mu.Lock()
	defer w.mu.Unlock()
	if until.After(w.doubtUntil) {
		w.doubtUntil = until
	}
}

// ExpectEvents says that NoteEvent and NoteReconnect will be called, so that the
// version need not be read every second.
func (c *Cache) ExpectEvents() {
	c.version.mu.Lock()
	defer c.version.mu.Unlock()
	c.version.events = true
}

// NoteEvent records an event from the server, which may be a change of schema. It does no I/O.
func (c *Cache) NoteEvent() { c.version.doubt(propagationTime) }

// NoteReconnect records that events may have been missed until now. It does no I/O.
func (c *Cache) NoteReconnect() { c.version.doubt(0) }

// Tick is called once a second. It ages the entries, and reads the version if that is due.
//
// Without events it is always due once a table is in use. Sessions share prepared
// statements, so one could otherwise inherit types that it would never have seen on gocql.
func (c *Cache) Tick() {
	c.ticks.Add(1)
	w := &c.version
	w.mu.Lock()
	due := w.inDoubt() || !w.events && c.entries.EstimatedSize() > 0 || time.Now().After(w.nextPoll)
	w.mu.Unlock()
	if due {
		c.Version(c.ctx)
	}
	if c.kind() != server.YCQL {
		c.refreshAll()
	}
}

// Sync is called for a new session, which on gocql would see every change of
// schema made before it. It asks the server only if a change may have gone unnoticed.
//
// Only Apache Cassandra's version is known to follow every change. Unless
// versioned is set, the tables are therefore also read again by age.
func (c *Cache) Sync(versioned bool) {
	w := &c.version
	w.mu.Lock()
	old := time.Since(w.checked) > maxSyncAge
	doubt := w.inDoubt() || !w.events
	if now := time.Now(); !versioned && now.Sub(w.expired) > maxSyncAge {
		w.expired = now
		c.Invalidate()
	}
	w.mu.Unlock()
	if c.kind() == server.YCQL || !old && !doubt {
		return
	}
	ctx, cancel := c.limit(c.ctx)
	defer cancel()
	if c.Version(ctx) == "" {
		c.Invalidate()
	}
}

// Version returns the server's schema version, or "" if it cannot be had, and
// invalidates the cache when it has changed.
func (c *Cache) Version(ctx context.Context) string {
	if c.kind() == server.YCQL {
		return ""
	}
	const text = "SELECT schema_version FROM system.local WHERE key = 'local'"
	var version string
	start := time.Now()
	err := c.source.Select(ctx, text, nil, func(scan func(...any)) { scan(&version) })

	w := &c.version
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nextPoll = start.Add(minPoll + rand.N(minPoll))
	if err != nil {
		return ""
	}
	if version != w.last {
		w.last = version
		c.Invalidate()
	}
	if start.After(w.checked) {
		w.checked = start
	}
	return version
}
