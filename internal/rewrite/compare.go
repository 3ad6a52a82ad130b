package rewrite

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// comparison holds the reusable buffers for comparing two values.
type comparison struct {
	old, next elements
	matched   []bool // by element of old
	difference
}

type difference struct {
	added, removed operand // of a map, entries and keys
	kept           int
	inFront        bool
	endsCycle      bool // see tombstoneCycle
}

// operand is an encoded collection that is still being built.
type operand struct {
	count int
	data  []byte
}

func (o *operand) add(elements int, data []byte) {
	o.count, o.data = o.count+elements, append(o.data, data...)
}

func (o *operand) encode() []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(o.data)), uint32(o.count)), o.data...)
}

var comparisons = sync.Pool{New: func() any { return new(comparison) }}

func (c *comparison) release() {
	c.old.data, c.next.data = nil, nil
	c.difference = difference{added: operand{data: c.added.data[:0]}, removed: operand{data: c.removed.data[:0]}}
	comparisons.Put(c)
}

func (c *comparison) lists() Reason {
	before, after := c.old.count(), c.next.count()
	c.kept = before
	switch extra, old := after-before, c.old.span(0, before); {
	case extra < 0:
		return Reordered
	case bytes.Equal(old, c.next.span(0, before)):
		c.added.add(extra, c.next.span(before, after))
	case bytes.Equal(old, c.next.span(extra, after)):
		c.added.add(extra, c.next.span(0, extra))
		c.inFront = true
	default:
		return Reordered
	}
	return ""
}

// keyed compares sets or maps. Their elements come in any order, but most often in the same.
func (c *comparison) keyed(isMap bool) Reason {
	old, next := &c.old, &c.next
	// If a key is repeated, only the server knows which value it keeps.
	if isMap && !old.buildIndex() {
		return Elements
	}
	c.matched = slices.Grow(c.matched[:0], old.count())[:old.count()]
	clear(c.matched)
	for j, i := 0, 0; j < next.count(); j++ {
		key, found := next.key(j), i
		if i >= old.count() || !bytes.Equal(old.key(i), key) {
			found = old.find(key)
		}
		switch repeated := found >= 0 && c.matched[found] || found < 0 && next.find(key) < j; {
		case repeated && isMap:
			return Elements
		case repeated:
		case found >= 0 && (!isMap || bytes.Equal(old.span(found, found+1), next.span(j, j+1))):
			c.kept++
		default:
			c.added.add(1, next.span(j, j+1))
		}
		if found >= 0 {
			c.matched[found], i = true, found+1
		} else if most := c.kept + next.count() - j - 1; c.added.count*keptPerChanged > most && next.count() <= old.count() {
			return NotCheaper // too much has changed already, whatever the remaining elements are
		}
	}
	for i, matched := range c.matched {
		if matched {
			continue
		}
		if key := old.key(i); isMap || next.find(key) < 0 && old.find(key) == i {
			c.removed.add(1, key)
			c.endsCycle = c.endsCycle || xxhash.Sum64(key[4:])%tombstoneCycle == 0
		}
	}
	return ""
}
