package engine

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/dml"
)

// What a call keeps for the next is bounded, so that one large batch is not held for good.
const (
	maxKeptBytes  = 256 << 10
	maxKeptValues = 4096
)

// room is the memory that a call fills. Under load, garbage is most of what a request costs.
type room struct {
	bound    []bound
	out      []Outgoing
	requests []check.Request
	values   dml.Values
	bytes    []byte // of values; never nil, which would make an empty one null
}

// smallRoom holds one statement with a few values, so that a new call costs no allocation.
type smallRoom struct {
	bound  [1]bound
	out    [1]Outgoing
	values [4]dml.Value
	bytes  [64]byte
}

func (r *room) open(small *smallRoom, statements int) {
	if r.bytes == nil {
		r.bound, r.out, r.values, r.bytes = small.bound[:0], small.out[:0], small.values[:0], small.bytes[:0]
	}
	r.bound, r.out = slices.Grow(r.bound, statements), slices.Grow(r.out, statements)
}

// takeValues returns n zero values. Earlier ones stay where they are.
func (r *room) takeValues(n int) dml.Values {
	if len(r.values)+n > cap(r.values) {
		r.values = make(dml.Values, 0, max(n, 2*cap(r.values)))
	}
	r.values = r.values[:len(r.values)+n]
	return slices.Clip(r.values[len(r.values)-n:])
}

// Reset readies a finished call for another use. Nothing may still refer to it.
func (c *Call) Reset() {
	r := c.room
	if *c = (Call{}); cap(r.bytes) <= maxKeptBytes && max(cap(r.values), cap(r.bound)) <= maxKeptValues {
		c.room = room{emptied(r.bound), emptied(r.out), emptied(r.requests), emptied(r.values), r.bytes[:0]}
	}
}

func emptied[S ~[]E, E any](s S) S {
	clear(s)
	return s[:0]
}
