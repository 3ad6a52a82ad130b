// Package rewrite turns the overwrite of a collection into an equal write of
// what changed. [Plan] compares two values, [Compose] builds the statement, and
// a [Memory] follows this process's writes to know the old value. None of it
// touches the network.
package rewrite

import (
	"cmp"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/server"
)

const (
	// A change is small if this many elements are kept for each that is written.
	keptPerChanged = 4
	// A statement costs the server about as much as this many elements.
	keptPerStatement = 48
	// One element in this many is never subtracted. Its removal is sent as an
	// overwrite, which clears the tombstones of the others, so a collection holds
	// about this many: too few for a page of 5,000 rows to reach Cassandra's limit
	// of 100,000. Choosing by hash needs no count, and so holds across processes.
	tombstoneCycle = 16
)

// Change is what to write in place of an overwrite. At least one operand is
// set, and none is ever null, which on YCQL would delete the column.
type Change struct {
	Add      []byte // c = c + ?
	Subtract []byte // c = c - ?; a set of keys for a map
	Prepend  []byte // c = ? + c
	// Kept counts the elements that are not written again, and so keep their TTL and write time.
	Kept int
}

// PaysInInsert reports whether the change is worth the second statement that an INSERT
// then needs. One that only adds always is, since it leaves no tombstone of any kind.
func (c Change) PaysInInsert() bool { return c.Subtract == nil || c.Kept >= keptPerStatement }

// Plan returns the cheapest write that takes a non-frozen collection from one
// encoded value to another, or the reason why that is the overwrite. Nil is null.
func Plan(before, after []byte, column cql.Type, kind server.Kind) (Change, Reason) {
	c := comparisons.Get().(*comparison)
	defer c.release()
	var reason Reason
	switch {
	// YCQL keeps microseconds and returns milliseconds.
	case !c.old.split(before, &column) || !c.next.split(after, &column) || kind == server.YCQL && holdsTimestamp(column):
		reason = Elements
	case c.next.count() == 0:
		reason = Empty
	case column.Kind == cql.List:
		reason = c.lists()
	default:
		reason = c.keyed(column.Kind == cql.Map)
	}
	reason = cmp.Or(reason, c.objection(kind))
	if reason != "" {
		return Change{}, reason
	}
	change := Change{Kept: c.kept}
	if c.removed.count > 0 {
		change.Subtract = c.removed.encode()
	}
	if c.inFront {
		change.Prepend = c.added.encode()
	} else if c.added.count > 0 || c.removed.count == 0 {
		change.Add = c.added.encode()
	}
	return change, ""
}

func (d *difference) objection(kind server.Kind) Reason {
	switch {
	case kind == server.YCQL && d.added.count > 0 && d.removed.count > 0:
		return NotAtomic
	case kind == server.Cassandra && d.removed.count == 0:
		return "" // some of the overwrite's cells, without its deletion
	case (d.added.count+d.removed.count)*keptPerChanged > d.kept: // on YCQL even adding has a price, since it reads the column
		return NotCheaper
	case d.endsCycle:
		return Tombstones
	}
	return ""
}
