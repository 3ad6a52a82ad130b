package ranges

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Job is a reading of parts in any order.
type Job[P any] struct {
	Source   Source[P]
	Parts    []Part // ascending, without overlap
	PageSize int
	// Workers, if set, is how many pages are read or handled at once. By default
	// that is as many as the nodes take and memory holds, and fewer while the
	// application makes other requests.
	Workers  int
	Attempts int           // at one page
	Backoff  time.Duration // the first wait after a failure
	Target   time.Duration // how long a range should take
	// Least is the width below which a range is not worth a request. By default a
	// sample finds the width of one page.
	Least float64
	// Counts is set if pages hold no rows to work on, so that a small table need
	// not be shared out among the workers.
	Counts bool
	// Handle is given each page once, by several workers at a time. A page
	// counts as read when it has returned nil.
	Handle func(context.Context, Span, Page[P]) error
}

// Error is a range that could not be read.
type Error struct {
	Span
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }

// ErrGoexit is the result of a scan whose callback called runtime.Goexit, as t.Fatal does.
var ErrGoexit = errors.New("cqlguard: a callback ended its goroutine")

const (
	maxBackoff = 5 * time.Second
	// fewestRows is what a range should hold at least, if a page does.
	fewestRows = 16
)

// Run is a job under way. It is safe for concurrent use.
type Run[P any] struct {
	job    Job[P]
	layout Layout

	mu      sync.Mutex
	changed sync.Cond
	lanes   []*lane
	active  map[*task]struct{}
	sizer   sizer
	share   share
	answers int
	rows    int64
}

// NewRun prepares a job.
func NewRun[P any](job Job[P]) *Run[P] {
	layout := job.Source.Layout()
	r := &Run[P]{job: job, layout: layout, lanes: []*lane{{}}, active: map[*task]struct{}{}, share: newShare(layout)}
	r.changed.L = &r.mu
	if job.Workers > 0 {
		r.share.yields, r.share.maxBytes = false, math.MaxInt64
	} else {
		r.job.Workers = layout.parallelism()
	}
	for _, part := range job.Parts {
		r.lanes[0].push(&task{Part: part})
	}
	return r
}

// Snapshot returns what is left to read, in order, and the rows of all the rest.
func (r *Run[P]) Snapshot() (left []Part, rows int64) {
	var parts []Part
	r.mu.Lock()
	for _, l := range r.lanes {
		for _, t := range l.tasks {
			parts = append(parts, t.Part)
		}
	}
	for t := range r.active {
		parts = append(parts, t.Part)
	}
	rows = r.rows
	r.mu.Unlock()

	slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(a.First, b.First) })
	for _, part := range parts {
		if n := len(left) - 1; n >= 0 && left[n].Last+1 == part.First && left[n].State == nil && part.State == nil {
			left[n].Last = part.Last
		} else {
			left = append(left, part)
		}
	}
	return left, rows
}

// Do reads every part, once, and returns when all workers have stopped. Its
// error is ctx's, Handle's or an [*Error].
func (r *Run[P]) Do(parent context.Context) error {
	if len(r.job.Parts) == 0 {
		return nil
	}
	least := r.leastWidth(parent)
	lanes := deal(r.job.Parts, r.layout.Ends, least, r.job.Source.Nodes)
	r.locked(func() { r.lanes, r.sizer = lanes, newSizer(least, r.job.Target) })

	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var workers errgroup.Group
	for range r.job.Workers {
		workers.Go(func() error {
			err := ErrGoexit
			defer func() {
				if err != nil {
					stop(err)
				}
				r.locked(r.changed.Broadcast)
			}()
			err = r.work(ctx)
			return err
		})
	}
	if workers.Wait() == nil {
		return nil
	}
	return cmp.Or(parent.Err(), context.Cause(ctx))
}

func (r *Run[P]) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *Run[P]) leastWidth(ctx context.Context) float64 {
	if r.job.Least > 0 {
		return r.job.Least
	}
	widest := slices.MaxFunc(r.job.Parts, func(a, b Part) int { return cmp.Compare(a.size(), b.size()) }).Span
	s, err := r.job.Source.Sample(ctx, Request{Part: Part{Span: widest}, PageSize: SampleSize(r.job.PageSize)})
	if err != nil {
		return r.layout.Space.Width() / 1024 // the ranges will meet the error too, or grow
	}
	least := s.Width(widest, float64(r.job.PageSize))
	if s.More && !r.job.Counts {
		// Even a table of one page is shared out, for the sake of a slow Handle.
		return min(least, max(r.layout.Space.Width()/float64(2*r.job.Workers), s.Width(widest, fewestRows)))
	}
	return least
}

func (r *Run[P]) work(ctx context.Context) error {
	for {
		t, p := r.take(ctx)
		if t == nil {
			return ctx.Err()
		}
		if err := r.read(ctx, t, p); err != nil {
			return err
		}
	}
}

// take returns the next task with a permit for one page, or nil at the end. It
// waits only while another worker has a task, and so will wake it.
func (r *Run[P]) take(ctx context.Context) (*task, permit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ctx.Err() == nil {
		if t, p := r.claim(); t != nil {
			r.changed.Signal() // there may be room for another
			return t, p
		}
		if len(r.active) == 0 {
			break
		}
		r.changed.Wait()
	}
	return nil, permit{}
}

// claim takes a task from the least busy lane whose node has room.
func (r *Run[P]) claim() (*task, permit) {
	// Each answer allows one more request, so that the cost of a page is known before many are asked for.
	if r.share.inFlight > r.answers {
		return nil, permit{}
	}
	slices.SortFunc(r.lanes, func(a, b *lane) int { return cmp.Or(cmp.Compare(a.active, b.active), cmp.Compare(b.width, a.width)) })
	var left float64
	for _, l := range r.lanes {
		left += l.width
	}
	for _, l := range r.lanes {
		if len(l.tasks) == 0 {
			continue
		}
		t := l.next()
		nodes := r.job.Source.Nodes(t.First, t.failedAt)
		p, granted := r.share.claim(nodes, r.share.limit(nodes), len(r.active) == 0)
		if !granted {
			continue
		}
		l.begin()
		r.active[t] = struct{}{}
		if t.State == nil {
			t.narrow(cut(t.Span, r.width(t, left)).Last)
		}
		return t, p
	}
	return nil, permit{}
}

func (r *Run[P]) width(t *task, left float64) float64 {
	width := r.sizer.next(left / float64(r.job.Workers))
	if t.narrowings > 0 {
		return min(width, t.maxWidth)
	}
	return width
}

// read reads and handles one page of a task, and puts back what is left of it.
func (r *Run[P]) read(ctx context.Context, t *task, p permit) error {
	// After each failure it asks for less.
	request := Request{Part: t.Part, PageSize: max(r.job.PageSize>>t.failures, min(r.job.PageSize, 100)), Node: p.node}
	if t.shorten {
		r.shorten(ctx, t, request)
		request.Part = t.Part
	}
	page := fetch(ctx, r.job.Source, request)
	r.locked(func() {
		r.share.answered(p, page.Bytes)
		if page.Err == nil {
			r.answers++
			t.load += r.sizer.answered(p.node, page.took)
		}
		r.changed.Signal()
	})
	if page.Err != nil {
		free(page.Bytes)
		return r.retry(ctx, t, p.node, page)
	}
	if err := r.handle(ctx, t.Span, page); err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows += page.Rows
	t.State, t.failures, t.failedAt = page.State, 0, nil
	// However slow Handle is, it does not narrow ranges to less than two pages.
	t.load += min(float64(time.Since(page.arrived))/float64(r.job.Target), float64(page.Rows)/float64(2*r.job.PageSize))
	if len(page.State) == 0 {
		r.sizer.finished(t.Span, t.load)
	} else {
		t.shorten = !t.shortened && t.load > 2 && t.Width() > 2*r.sizer.least
		t.lane.push(t)
	}
	r.release(t)
	return nil
}

func (r *Run[P]) handle(ctx context.Context, span Span, page Page[P]) error {
	defer free(page.Bytes)
	return r.job.Handle(ctx, span, page)
}

// release is called with mu held.
func (r *Run[P]) release(t *task) {
	t.lane.active--
	delete(r.active, t)
}

// shorten ends a started task with the partition that it has reached, so that
// other workers can share the rest.
func (r *Run[P]) shorten(ctx context.Context, t *task, request Request) {
	position, known := r.job.Source.Locate(ctx, request)
	t.shorten, t.shortened = false, known
	if known {
		r.locked(func() {
			t.narrow(position)
			r.changed.Signal()
		})
	}
}

// retry puts a task back after a wait, to be read in smaller ranges and elsewhere.
func (r *Run[P]) retry(ctx context.Context, t *task, node *topology.Node, page Page[P]) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !page.Transient || max(t.failures, t.narrowings)+1 >= r.job.Attempts {
		return &Error{t.Span, page.Err}
	}
	if err := fault.BackOff(ctx, min(r.job.Backoff<<min(t.failures, 16), maxBackoff)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.failures++
	t.failedAt = node
	if t.State == nil {
		r.sizer.failed(t.Span, page.took)
		t.narrowings++
		t.maxWidth = t.Width() / maxGrowth
	} else {
		t.shorten = !t.shortened
	}
	t.lane.push(t)
	r.release(t)
	return nil
}
