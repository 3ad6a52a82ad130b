package tablescan

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// What earlier counts have shown of a table. A count cannot be called off once a
// server has it, so it goes whole only to a table that is known to be small.
const (
	sizeUnknown = iota
	sizeSmall
	sizeLarge
)

const (
	smallRows = 10_000
	smallTime = 250 * time.Millisecond
	// CountTarget is how long the count of one range should take.
	CountTarget = 400 * time.Millisecond
	// CountPageSize is how many rows Cassandra counts at a time, within one request.
	CountPageSize = 5000
)

// tableSizes is keyed by shape, and each shape belongs to one cluster.
var tableSizes plan.Derived[atomic.Uint32]

// count answers a count of a whole table, as a sum of ranges if the table is large.
type count struct{ *engine.Call }

// First implements engine.Pages.
func (c count) First() transport.Reply {
	start := time.Now()
	reply := c.fetch()
	return c.Accept(reply, time.Since(start))
}

func (c count) fetch() transport.Reply {
	size := tableSizes.Of(c.Bound[0].Shape, func(*plan.Shape) *atomic.Uint32 { return new(atomic.Uint32) })
	if size.Load() == sizeUnknown {
		size.Store(c.sampleSize())
	}
	if size.Load() == sizeLarge {
		if reply, ok := c.sumRanges(size); ok {
			return reply
		}
		return c.FetchFirst()
	}
	start := time.Now()
	reply := c.FetchFirst()
	if time.Since(start) <= smallTime {
		return reply
	}
	size.Store(sizeLarge)
	if overwhelmed(reply) {
		if summed, ok := c.sumRanges(size); ok {
			return summed
		}
	}
	return reply
}

// overwhelmed reports whether a request failed in a way that a smaller one might not.
func overwhelmed(reply transport.Reply) bool {
	return reply.Class == fault.Unclear || reply.Class == fault.Broken
}

func (c count) sampleSize() uint32 {
	scan := scanOf(c.Call)
	if scan == nil {
		return sizeUnknown
	}
	space := scan.Space()
	sample, err := scan.Sample(c.Context, ranges.Request{Part: ranges.Part{Span: space}, PageSize: ranges.SampleRows})
	switch {
	case err != nil:
		return sizeUnknown
	case sample.Density(space)*space.Width() > smallRows:
		return sizeLarge
	}
	return sizeSmall
}

// retryOnlyNarrower leaves every failure that a narrower range would not cure to the caller's own query.
type retryOnlyNarrower struct{ *Scan }

func (s retryOnlyNarrower) Fetch(ctx context.Context, request ranges.Request) ranges.Page[Fetched] {
	page := s.Scan.Fetch(ctx, request)
	page.Transient = overwhelmed(page.Data.Reply)
	return page
}

// sumRanges returns the page of one range's count, with the sum of all in place of its value.
func (c count) sumRanges(size *atomic.Uint32) (transport.Reply, bool) {
	scan := scanOf(c.Call)
	if scan == nil {
		return transport.Reply{}, false
	}
	var first Fetched
	var once sync.Once
	start := time.Now()
	run := ranges.NewRun(ranges.Job[Fetched]{
		Source: retryOnlyNarrower{scan}, Parts: []ranges.Part{{Span: scan.Space()}},
		PageSize: CountPageSize, Attempts: 4, Backoff: 10 * time.Millisecond, Target: CountTarget,
		Handle: func(_ context.Context, _ ranges.Span, page ranges.Page[Fetched]) error {
			once.Do(func() { first = page.Data })
			return nil
		},
	})
	if run.Do(c.Context) != nil {
		return transport.Reply{}, false
	}
	_, total := run.Snapshot()
	if total <= smallRows && time.Since(start) <= smallTime {
		size.Store(sizeSmall)
	}
	attempt := first.Attempt
	attempt.Start, attempt.End, attempt.Rows = start, time.Now(), 1
	report(c.Call, attempt)
	sum := transport.Row(nil).Append(binary.BigEndian.AppendUint64(nil, uint64(total)))
	return transport.Reply{Page: &transport.Page{Columns: first.Page.Columns, Rows: 1, Data: sum, Node: first.Page.Node}}, true
}
