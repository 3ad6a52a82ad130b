package breaker

import (
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/guard"
)

const (
	maxTables   = 10_000
	tableProbes = 3
)

// Key says which requests share a table's breaker.
type Key struct {
	Keyspace, Table string
	Traffic         guard.Traffic
	Settings        guard.Breaker
}

// Table is the breaker of one kind of traffic to one table.
type Table struct {
	*Breaker
	Key Key
}

// Name returns keyspace.table.
func (t *Table) Name() string { return t.Key.Keyspace + "." + t.Key.Table }

// Tables are the table breakers of one cluster. The zero value is ready, and safe for concurrent use.
type Tables struct {
	byKey sync.Map
	count atomic.Int32
}

// Get returns a breaker, or nil if there are too many.
func (ts *Tables) Get(key Key) *Table {
	found, ok := ts.byKey.Load(key)
	if !ok {
		if ts.count.Load() >= maxTables {
			return nil
		}
		// The names are parts of a statement's text.
		key.Keyspace, key.Table = strings.Clone(key.Keyspace), strings.Clone(key.Table)
		found, ok = ts.byKey.LoadOrStore(key, &Table{New(key.Settings, tableProbes), key})
		if !ok {
			ts.count.Add(1)
		}
	}
	return found.(*Table)
}

// All yields every breaker.
func (ts *Tables) All() iter.Seq[*Table] {
	return func(yield func(*Table) bool) {
		ts.byKey.Range(func(_, t any) bool { return yield(t.(*Table)) })
	}
}
