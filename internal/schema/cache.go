package schema

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/cqlguard/cqlguard/internal/server"
)

const (
	cacheBytes = 16 << 20
	// maxAge is how many ticks an entry is trusted where no change is announced, as on YCQL.
	maxAge = 30
)

// Cache holds the tables of one cluster, loaded on demand. It is safe for
// concurrent use. Loads run under the cache's own context, so a caller that
// gives up fails no other.
type Cache struct {
	ctx     context.Context
	source  Source
	kind    func() server.Kind
	timeout time.Duration
	entries *otter.Cache[name, *Entry]
	// keyspaces holds when each was last seen to exist.
	keyspaces *otter.Cache[string, keyspaceEntry]
	loads     singleflight.Group

	epoch   atomic.Uint64 // counts suspected changes
	ticks   atomic.Uint64
	version versionWatch
	// evicted is set once the cache has had to forget a table.
	evicted atomic.Bool
	// untracked is one more than the epoch of the first NoteUntracked, or zero.
	untracked atomic.Uint64
}

type (
	name          struct{ keyspace, table string }
	moment        struct{ epoch, tick uint64 }
	keyspaceEntry struct {
		seen        moment
		replication map[string]string
	}
)

// Entry is what the cache knew of a table at one time. Its exported fields never change.
type Entry struct {
	// Table is nil if the table is missing or could not be read.
	Table       *Table
	Missing     bool
	Replication map[string]string
	// Fingerprint is equal in every process that sees the same table.
	Fingerprint string
	// Replaced is set if this process may have known the table in another form.
	Replaced bool

	cache    *Cache
	name     name
	stale    atomic.Bool
	epoch    atomic.Uint64
	due      atomic.Uint64 // the tick from which it is read again
	failures atomic.Uint64
}

// NewCache returns an empty cache that loads until ctx ends. Nobody waits for a
// load longer than timeout, if that is positive.
func NewCache(ctx context.Context, source Source, kind func() server.Kind, timeout time.Duration) *Cache {
	c := &Cache{ctx: ctx, source: source, kind: kind, timeout: timeout}
	c.version.expired = time.Now()
	c.keyspaces = otter.Must(&otter.Options[string, keyspaceEntry]{MaximumSize: 10_000})
	c.entries = otter.Must(&otter.Options[name, *Entry]{
		MaximumWeight: cacheBytes,
		Weigher:       weigh,
		OnAtomicDeletion: func(deletion otter.DeletionEvent[name, *Entry]) {
			if deletion.WasEvicted() {
				c.evicted.Store(true)
			}
		},
	})
	return c
}

func weigh(n name, e *Entry) uint32 {
	weight := 512 + len(n.keyspace) + len(n.table)
	if e.Table != nil {
		weight += 256 * len(e.Table.Columns)
	}
	return uint32(weight)
}

// limit bounds a wait for the server.
func (c *Cache) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.timeout)
}

// Cached returns a table's entry if that takes no wait, and otherwise nil.
func (c *Cache) Cached(keyspace, table string) *Entry {
	e, ok := c.entries.GetIfPresent(name{keyspace, table})
	if ok && !e.Missing && e.epoch.Load() == c.epoch.Load() && e.Current(c.ctx) {
		return e
	}
	return nil
}

// Lookup returns a table's entry, or nil if ctx ends first.
func (c *Cache) Lookup(ctx context.Context, keyspace, table string) *Entry {
	if e := c.Cached(keyspace, table); e != nil {
		return e
	}
	return c.await(ctx, name{strings.Clone(keyspace), strings.Clone(table)})
}

// Current reports whether e still describes its table. After a suspected
// change it waits, until ctx ends, to read the table again.
func (e *Entry) Current(ctx context.Context) bool {
	c := e.cache
	if e.stale.Load() {
		return false
	}
	if e.epoch.Load() != c.epoch.Load() {
		return e.Verify(ctx)
	}
	if now, due := c.ticks.Load(), e.due.Load(); now >= due && e.due.CompareAndSwap(due, now+1) {
		go e.Verify(c.ctx)
	}
	return true
}

// Verify reads the table again and reports whether e still describes it.
func (e *Entry) Verify(ctx context.Context) bool {
	latest := e.cache.await(ctx, e.name)
	if latest != nil && latest != e {
		e.stale.Store(true)
	}
	return latest == e
}

func (c *Cache) await(ctx context.Context, n name) *Entry {
	// A load that began before a suspected change cannot answer for after it.
	epoch := c.epoch.Load()
	key := strconv.FormatUint(epoch, 36) + strconv.Quote(n.keyspace) + n.table
	ctx, cancel := c.limit(ctx)
	defer cancel()
	select {
	case result := <-c.loads.DoChan(key, func() (any, error) { return c.load(n, epoch), nil }):
		return result.Val.(*Entry)
	case <-ctx.Done():
		return nil
	}
}

func (c *Cache) load(n name, epoch uint64) *Entry {
	fresh := &Entry{cache: c, name: n}
	table, err := Load(c.ctx, c.source, c.kind(), n.keyspace, n.table)
	if table != nil {
		fresh.Replication, err = LoadReplication(c.ctx, c.source, n.keyspace)
		if err == nil {
			fresh.Table, fresh.Fingerprint = table, fingerprint(table, fresh.Replication)
		}
	}
	fresh.Missing = table == nil && err == nil

	entry, _ := c.entries.Compute(n, func(old *Entry, found bool) (*Entry, otter.ComputeOp) {
		switch {
		case found && old.epoch.Load() > epoch:
			return old, otter.WriteOp
		case found && !old.stale.Load() && (err != nil || old.Fingerprint == fresh.Fingerprint && old.Missing == fresh.Missing):
			fresh = old
		case found:
			fresh.Replaced = old.Replaced || old.Table != nil
			old.stale.Store(true)
		default:
			fresh.Replaced = c.evicted.Load()
		}
		age := uint64(maxAge)
		if err != nil {
			age = min(age, fresh.failures.Add(1))
		}
		fresh.epoch.Store(epoch)
		fresh.due.Store(c.ticks.Load() + age)
		return fresh, otter.WriteOp
	})
	return entry
}

func fingerprint(t *Table, replication map[string]string) string {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, t.ID, t.DefaultTTL, t.Transactional, t.NotCassandra, t.HasUniqueIndex, t.Indexes, replication)
	for _, name := range slices.Sorted(maps.Keys(t.Columns)) {
		column := t.Columns[name]
		_, _ = fmt.Fprintf(hash, "%#v %d", *column, slices.Index(t.PartitionKey, column))
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

// Invalidate has each table read again before its next use.
func (c *Cache) Invalidate() { c.epoch.Add(1) }

// NoteUntracked records that the driver may have prepared a text whose tables
// are not tracked through an Entry. The driver keeps that text's types for as
// long as its connections last, whatever happens to the tables.
func (c *Cache) NoteUntracked() {
	if c.untracked.Load() == 0 {
		c.untracked.CompareAndSwap(0, c.epoch.Load()+1)
	}
}

// UntrackedStale reports whether the schema may have changed since the first NoteUntracked.
func (c *Cache) UntrackedStale() bool {
	first := c.untracked.Load()
	return first != 0 && c.epoch.Load() >= first
}

// Generation grows whenever the schema may have changed, and on YCQL, which does not tell, with age.
func (c *Cache) Generation() uint64 {
	if c.kind() == server.YCQL {
		return c.epoch.Load() + c.ticks.Load()/maxAge
	}
	return c.epoch.Load()
}

// HasKeyspace reports whether a keyspace is known to exist, or did a moment ago.
func (c *Cache) HasKeyspace(ctx context.Context, keyspace string) bool {
	now := moment{c.epoch.Load(), c.ticks.Load()}
	if known, ok := c.keyspaces.GetIfPresent(keyspace); ok && known.seen == now {
		return true
	}
	replication, _ := LoadReplication(ctx, c.source, keyspace)
	if replication != nil {
		c.keyspaces.Set(keyspace, keyspaceEntry{now, replication})
	}
	return replication != nil
}

// Replication returns a keyspace's replication options as HasKeyspace last read them, or nil.
func (c *Cache) Replication(keyspace string) map[string]string {
	known, _ := c.keyspaces.GetIfPresent(keyspace)
	return known.replication
}
