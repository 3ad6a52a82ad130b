package rewrite

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

var seed = maphash.MakeSeed()

// Until that many keys have been sought, walking the elements is cheaper than indexing them.
const searchesBeforeIndex = 4

// elements are those of an encoded collection. Comparing is much of what a
// rewritten write costs the client, so they are offsets into data and not copies.
type elements struct {
	data   []byte
	starts []uint32 // of each, and then the end

	searches int
	index    []uint32 // an open hash table of elements, counted from 1; empty until it is needed
}

// split reports false if data is malformed or holds a null, or if its bytes do
// not show which elements the server takes for equal.
func (e *elements) split(data []byte, column *cql.Type) bool {
	e.data, e.starts, e.searches, e.index = data, e.starts[:0], 0, e.index[:0]
	if len(data) < 4 {
		e.starts = append(e.starts, 0)
		return len(data) == 0
	}
	anyBytes := column.Kind == cql.List || canonical(nil, &column.Args[0])
	for rest := data[4:]; len(rest) > 0; {
		e.starts = append(e.starts, uint32(len(data)-len(rest)))
		var item []byte
		item, rest, _ = cql.NextElement(rest)
		if item == nil || !anyBytes && !canonical(item, &column.Args[0]) {
			return false
		}
		if column.Kind == cql.Map {
			item, rest, _ = cql.NextElement(rest)
			if item == nil {
				return false
			}
		}
	}
	e.starts = append(e.starts, uint32(len(data)))
	return e.count() == int(binary.BigEndian.Uint32(data))
}

func (e *elements) count() int { return len(e.starts) - 1 }

// span returns elements from to to-1, as they are encoded.
func (e *elements) span(from, to int) []byte { return e.data[e.starts[from]:e.starts[to]] }

// key returns a set's element or a map's key, with its length.
func (e *elements) key(i int) []byte {
	rest := e.data[e.starts[i]:]
	return rest[:4+binary.BigEndian.Uint32(rest)]
}

// find returns the first element that has the key, or -1.
func (e *elements) find(key []byte) int {
	e.searches++
	if len(e.index) == 0 && e.searches > searchesBeforeIndex {
		e.buildIndex()
	}
	if len(e.index) > 0 {
		return int(*e.slot(key)) - 1
	}
	for i := range e.count() {
		if bytes.Equal(e.key(i), key) {
			return i
		}
	}
	return -1
}

// buildIndex reports whether each key comes only once.
func (e *elements) buildIndex() (distinct bool) {
	size := 2 << bits.Len(uint(e.count()))
	e.index, distinct = slices.Grow(e.index[:0], size)[:size], true
	clear(e.index)
	for i := range e.count() {
		if slot := e.slot(e.key(i)); *slot == 0 {
			*slot = uint32(i + 1)
		} else {
			distinct = false
		}
	}
	return distinct
}

// slot returns the key's place in the index, which is zero if it has none.
func (e *elements) slot(key []byte) *uint32 {
	mask := uint64(len(e.index) - 1)
	for at := maphash.Bytes(seed, key); ; at++ {
		if slot := &e.index[at&mask]; *slot == 0 || bytes.Equal(e.key(int(*slot-1)), key) {
			return slot
		}
	}
}
