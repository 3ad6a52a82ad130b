package ranges

import (
	"math"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/topology"
)

// alongRing returns the start of s up to an end of the ring's ranges, which is
// the first unless that would leave less than the least width.
func alongRing(s Span, ends []int64, least float64) Span {
	if i, _ := slices.BinarySearch(ends, s.Prefix(least).Last); i < len(ends) {
		s.Last = min(s.Last, ends[i])
	}
	return s
}

// cut returns the first of the equal ranges, of about that width, that make up s.
func cut(s Span, width float64) Span {
	return s.Prefix(s.Width() / max(1, math.Round(s.Width()/width)))
}

// sizer decides how wide the ranges of a [Run] are, from what those before them cost.
type sizer struct {
	// least is the width below which a range is not worth a request of its own.
	least float64
	// floor is as far as slowness can narrow a range. A busy cluster is slow at any
	// width, so only timeouts take the floor below least, and not for long.
	floor float64
	width float64

	target  time.Duration // for a range
	fastest map[*topology.Node]time.Duration
}

const (
	maxGrowth = 4
	// The floor halves with each timeout, down to this share of the least width,
	// and rises by floorRecovery with each range that is read.
	lowestFloor   = 1.0 / 64
	floorRecovery = 1.25
)

func newSizer(least float64, target time.Duration) sizer {
	least = max(least, 1)
	return sizer{least: least, floor: least, width: maxGrowth * least, target: target, fastest: map[*topology.Node]time.Duration{}}
}

// next returns the width of the next range. Left is the width that each worker
// still has before it: ranges narrow towards the end, so that all finish together.
func (z *sizer) next(left float64) float64 {
	return max(min(z.width, left), z.width/8, z.floor)
}

// answered returns the load of a request: its time as a share of what a range should
// take. For a node that is far or slow, that is several of its quickest answers.
func (z *sizer) answered(node *topology.Node, took time.Duration) float64 {
	if fastest, known := z.fastest[node]; !known || took < fastest {
		z.fastest[node] = took
	}
	return float64(took) / float64(max(z.target, 4*z.fastest[node]))
}

// finished learns from a range that was read, whose load is 1 if it was of the right size.
func (z *sizer) finished(s Span, load float64) {
	fitting := s.Width() / max(load, 1.0/maxGrowth)
	if load <= 1 {
		z.width = max(z.width, fitting)
	} else {
		z.width = min(z.width, max(fitting, z.width/2))
	}
	z.floor = min(z.floor*floorRecovery, z.least)
}

// failed learns from a range that was not. A quick failure says nothing of the width.
func (z *sizer) failed(s Span, took time.Duration) {
	if took < z.target {
		return
	}
	z.width = min(z.width, s.Width()/maxGrowth)
	z.floor = max(min(z.floor, s.Width()/2), z.least*lowestFloor)
}
