package scan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/tablescan"
)

type (
	page    = ranges.Page[tablescan.Fetched]
	handler = func(context.Context, ranges.Span, page) error
)

// execution is one run of a query, from its start or from a checkpoint.
type execution struct {
	*query
	run         *ranges.Run[tablescan.Fetched]
	start       time.Time
	earlierRows int64
	earlierDone float64
}

// execute gives handle each page, and returns the rows of all runs so far.
func (q *query) execute(ctx context.Context, handle handler) (rows int64, err error) {
	ctx, end := q.source.Observe(ctx, q.PageSize)
	defer func() {
		if errors.Is(err, errBreak) || errors.Is(context.Cause(ctx), errBreak) {
			end(rows, nil)
		} else {
			end(rows, err)
		}
	}()
	e := &execution{query: q, start: time.Now()}
	left := q.whole
	if q.Checkpoint != "" {
		var err error
		left, e.earlierRows, err = q.load()
		if err != nil {
			return 0, err
		}
		// A path that cannot be written should fail before any row is read.
		if err := q.save(left, e.earlierRows); err != nil {
			return 0, err
		}
	}
	e.earlierDone, e.run = q.done(left), ranges.NewRun(q.job(left, handle))

	ctx, cancel := context.WithCancel(ctx)
	finished := make(chan error, 1)
	go func() {
		defer close(finished)
		finished <- e.run.Do(ctx)
	}()
	defer func() {
		cancel()
		<-finished //nolint:errcheck // taken below, unless a failed checkpoint came first
	}()
	for ticks := time.Tick(q.Interval); ; {
		select {
		case <-ticks:
			if _, err := e.record(); err != nil {
				return 0, err
			}
		case err := <-finished:
			if failed, ok := errors.AsType[*ranges.Error](err); ok {
				err = &RangeError{q.name(), failed.First, failed.Last, failed.Err}
			}
			rows, recordErr := e.record()
			if recordErr != nil {
				err = errors.Join(err, recordErr)
			}
			return rows, err
		}
	}
}

func (q *query) job(parts []ranges.Part, handle handler) ranges.Job[tablescan.Fetched] {
	job := ranges.Job[tablescan.Fetched]{
		Source: q.source, Parts: parts, PageSize: q.PageSize, Workers: q.Workers,
		Attempts: q.Attempts, Backoff: 100 * time.Millisecond, Target: time.Second, Handle: handle,
	}
	if q.purpose == countRows {
		job.Target, job.Counts = tablescan.CountTarget, true
	}
	if q.RowsPerSecond == 0 {
		return job
	}
	// Small pages keep the pace even, and what workers fetch before they wait small.
	job.PageSize = min(job.PageSize, max(q.RowsPerSecond/20, 1))
	limiter := rate.NewLimiter(rate.Limit(q.RowsPerSecond), job.PageSize)
	job.Handle = func(ctx context.Context, span ranges.Span, p page) error {
		for rows := p.Rows; rows > 0; rows -= int64(limiter.Burst()) {
			select {
			case <-time.After(limiter.ReserveN(time.Now(), int(min(rows, int64(limiter.Burst())))).Delay()):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return handle(ctx, span, p)
	}
	return job
}

// record writes the checkpoint and reports progress.
func (e *execution) record() (rows int64, err error) {
	left, rows := e.run.Snapshot()
	rows += e.earlierRows
	// The snapshot comes first, so that all rows which it counts as read are flushed.
	if e.Flush != nil {
		if err := e.Flush(); err != nil {
			return rows, fmt.Errorf("scan: flushing before a checkpoint: %w", err)
		}
	}
	if e.Checkpoint != "" {
		err = e.save(left, rows)
	}
	if e.Progress != nil {
		p := Progress{Rows: rows, Done: e.done(left), Elapsed: time.Since(e.start)}
		if gained := p.Done - e.earlierDone; gained > 0 {
			p.Left = time.Duration(min(float64(p.Elapsed)*(1-p.Done)/gained, 1<<62))
		}
		e.Progress(p)
	}
	return rows, err
}

func (q *query) done(left []ranges.Part) float64 {
	if len(left) == 0 {
		return 1
	}
	return max(0, 1-width(left)/width(q.whole))
}

func width(parts []ranges.Part) (sum float64) {
	for _, part := range parts {
		sum += part.Width()
	}
	return sum
}
