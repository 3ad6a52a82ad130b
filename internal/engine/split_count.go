package engine

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/ranges"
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

// count answers a count of a whole table, as a sum of ranges if it is large.
func (c *Call) count() Reply {
	size := &c.bound[0].plan.shape.tableSize
	if size.Load() == sizeUnknown {
		size.Store(c.sampleSize())
	}
	if size.Load() == sizeLarge {
		if reply, ok := c.countRanges(size); ok {
			return reply
		}
		return c.send(&c.message)
	}
	start := time.Now()
	reply := c.send(&c.message)
	if time.Since(start) <= smallTime {
		return reply
	}
	if size.Store(sizeLarge); overwhelmed(reply) {
		if summed, ok := c.countRanges(size); ok {
			return summed
		}
	}
	return reply
}

// overwhelmed reports whether a request failed in a way that a smaller one might not.
func overwhelmed(reply Reply) bool {
	return reply.Class == fault.Unclear || reply.Class == fault.Broken
}

func (c *Call) sampleSize() uint32 {
	scan := c.newScan()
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

// impatient leaves every failure that a narrower range would not cure to the caller's own query.
type impatient struct{ *Scan }

func (s impatient) Fetch(ctx context.Context, request ranges.Request) ranges.Page[Fetched] {
	page := s.Scan.Fetch(ctx, request)
	page.Transient = overwhelmed(page.Data.Reply)
	return page
}

// countRanges returns the page of one range's count, with the sum of all in place of its value.
func (c *Call) countRanges(size *atomic.Uint32) (Reply, bool) {
	scan := c.newScan()
	if scan == nil {
		return Reply{}, false
	}
	start := time.Now()
	// The driver's pages can be neither made nor read twice, so the narrowest range supplies one.
	carrier := scan.execute(scan.newCall(c.Context, scan.text, scan.values, ranges.Request{Part: ranges.Part{Span: scan.Space().Prefix(1)}, PageSize: CountPageSize}))
	if carrier.Err != nil || carrier.Page.NumRows() != 1 {
		return Reply{}, false
	}
	run := ranges.NewRun(ranges.Job[Fetched]{
		Source: impatient{scan}, Parts: []ranges.Part{{Span: scan.Space()}},
		PageSize: CountPageSize, Attempts: 4, Backoff: 10 * time.Millisecond, Target: CountTarget,
		Handle: func(context.Context, ranges.Span, ranges.Page[Fetched]) error { return nil },
	})
	if run.Do(c.Context) != nil {
		return Reply{}, false
	}
	_, total := run.Snapshot()
	if total <= smallRows && time.Since(start) <= smallTime {
		size.Store(sizeSmall)
	}
	reply, attempt := carrier.Reply, carrier.Attempt
	reply.Piece = &Piece{Rows: 1, Last: true, Count: binary.BigEndian.AppendUint64(nil, uint64(total))}
	attempt.Number, attempt.Start, attempt.End = 1, start, time.Now()
	c.observeSplit(attempt)
	return reply, true
}
