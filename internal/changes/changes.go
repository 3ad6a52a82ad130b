// Package changes counts the writes that this process has made to each table, so
// that rows which were read ahead can be dropped once they may be out of date.
// The counts are process-wide, since any session can write to the table that
// another is reading. All of it is safe for concurrent use.
package changes

import (
	"hash/maphash"
	"sync/atomic"
)

// Tables share counters by the hash of their names, which at worst drops good rows.
var (
	byTable [1024]atomic.Uint64
	unknown atomic.Uint64
	seed    = maphash.MakeSeed()
)

// Table is the counter of one table. The zero Table stands for a table that is not known.
type Table struct{ count *atomic.Uint64 }

// Of returns a table's counter.
func Of(keyspace, table string) Table {
	hash := maphash.Comparable(seed, [2]string{keyspace, table})
	return Table{&byTable[hash%uint64(len(byTable))]}
}

// Record counts a write. One to the zero Table counts for every table.
func (t Table) Record() {
	if t.count == nil {
		unknown.Add(1)
	} else {
		t.count.Add(1)
	}
}

// Version returns a number that grows with each write that may have changed the
// table. That of the zero Table grows with every write.
func (t Table) Version() uint64 {
	version := unknown.Load()
	if t.count != nil {
		return version + t.count.Load()
	}
	for i := range byTable {
		version += byTable[i].Load()
	}
	return version
}
