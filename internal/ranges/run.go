package ranges

import (
	"cmp"
	"context"
	"errors"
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
	Workers  int           // zero for as many as the nodes take
	Attempts int           // at one page
	Backoff  time.Duration // the first wait after a failure
	Target   time.Duration // how long a range should take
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

const maxBackoff = 5 * time.Second

// Run is a job under way. It is safe for concurrent use.
type Run[P any] struct {
	job    Job[P]
	layout Layout

	mu      sync.Mutex
	changed sync.Cond
	lanes   []*lane
	active  map[*Part]*lane
	cutter  cutter
	spread  spread
	rows    int64
	// narrowed are the ranges that failed and were cut up. A failure counts against
	// their pieces too, or a spot that cannot be read would be closed in on for hours.
	narrowed []Span
}

// lane holds the unread parts that one node is first in line for. Workers take
// from the lanes evenly, and so keep every node busy.
type lane struct {
	parts  []Part // the next one last
	width  float64
	active int
}

func (l *lane) push(part Part) {
	l.parts, l.width = append(l.parts, part), l.width+part.Width()
}

// NewRun prepares a job.
func NewRun[P any](job Job[P]) *Run[P] {
	r := &Run[P]{job: job, layout: job.Source.Layout(), lanes: []*lane{{parts: job.Parts}}, active: map[*Part]*lane{}, spread: newSpread()}
	r.job.Workers = cmp.Or(job.Workers, r.layout.parallelism())
	r.changed.L, r.cutter = &r.mu, cutter{ends: r.layout.Ends, target: job.Target}
	return r
}

// Snapshot returns what is left to read, in order, and the rows of all the rest.
func (r *Run[P]) Snapshot() (left []Part, rows int64) {
	var parts []Part
	r.mu.Lock()
	for _, l := range r.lanes {
		parts = append(parts, l.parts...)
	}
	for part := range r.active {
		parts = append(parts, *part)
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

// ErrGoexit is the result of a scan whose callback called runtime.Goexit, as t.Fatal does.
var ErrGoexit = errors.New("cqlguard: a callback ended its goroutine")

// Do reads every part, once, and returns when all workers have stopped. Its
// error is ctx's, Handle's or an [*Error].
func (r *Run[P]) Do(parent context.Context) error {
	if len(r.job.Parts) == 0 {
		return nil
	}
	r.arrange(parent)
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
	if workers.Wait() == nil && len(r.active) == 0 {
		return nil
	}
	return cmp.Or(parent.Err(), context.Cause(ctx))
}

func (r *Run[P]) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// arrange sizes the first ranges by a sample, and deals the parts into lanes.
func (r *Run[P]) arrange(ctx context.Context) {
	widest := slices.MaxFunc(r.job.Parts, func(a, b Part) int { return cmp.Compare(a.size(), b.size()) }).Span
	page := r.layout.Space.Width() / 4096 // for want of a sample; the ranges will meet its error too
	if s, err := sample(ctx, r.job.Source, Part{Span: widest}, SampleRows, queue{perNode: r.layout.PerNode}); err == nil {
		if page = float64(r.job.PageSize) / s.Density(widest); s.More {
			// A sample that ends within a wide partition makes the table look small.
			page = min(page, r.layout.Space.Width()/float64(4*r.job.Workers))
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.cutter.start(page, 4*page)
	r.lanes = nil
	byNode, dealt := map[*topology.Node]*lane{}, newSpread()
	deal := func(part Part) {
		node := dealt.choose(r.job.Source.Nodes(part.First, nil))
		if dealt.begin(node); byNode[node] == nil {
			byNode[node] = new(lane)
			r.lanes = append(r.lanes, byNode[node])
		}
		byNode[node].push(part)
	}
	for _, part := range r.job.Parts {
		if part.State != nil {
			deal(part)
			continue
		}
		for rest, more := part.Span, true; more; {
			piece := r.cutter.alongRing(rest)
			deal(Part{Span: piece})
			rest, more = rest.after(piece)
		}
	}
	for _, l := range r.lanes {
		slices.Reverse(l.parts)
	}
}

func (r *Run[P]) work(ctx context.Context) error {
	for part := r.take(ctx); part != nil; part = r.take(ctx) {
		if err := r.read(ctx, part); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// take returns the next range, or nil at the end. It waits while another worker may yet give some back.
func (r *Run[P]) take(ctx context.Context) *Part {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; ctx.Err() == nil; r.changed.Wait() {
		var best *lane
		var left float64
		for _, l := range r.lanes {
			if len(l.parts) == 0 {
				continue
			}
			if left += l.width; best == nil || l.active < best.active || l.active == best.active && l.width > best.width {
				best = l
			}
		}
		if best != nil {
			part := best.parts[len(best.parts)-1]
			best.parts, best.width = best.parts[:len(best.parts)-1], best.width-part.Width()
			best.active++
			if r.active[&part] = best; part.State == nil {
				r.narrow(&part, r.cutter.cut(part.Span, left/float64(r.job.Workers)).Last)
			}
			return &part
		}
		if len(r.active) == 0 {
			break
		}
	}
	return nil
}

// narrow ends an active part at last, and gives the rest back. It is called with mu held.
func (r *Run[P]) narrow(part *Part, last int64) {
	if rest, ok := part.after(Span{part.First, last}); ok {
		part.Last = last
		r.active[part].push(Part{Span: rest})
		r.changed.Broadcast()
	}
}

func (r *Run[P]) read(ctx context.Context, part *Part) error {
	start := time.Now()
	for looked := start; ; {
		page, err := r.nextPage(ctx, part)
		if err == nil {
			err = r.job.Handle(ctx, part.Span, page)
		}
		if err != nil {
			return err
		}
		var slow bool
		r.locked(func() {
			r.rows += page.Rows
			r.cutter.timed(page.took)
			if len(page.State) > 0 {
				part.State, slow = page.State, r.cutter.share(time.Since(looked)) > 2
				return
			}
			r.cutter.finished(part.Span, r.cutter.share(time.Since(start)))
			r.active[part].active--
			delete(r.active, part)
		})
		if len(page.State) == 0 {
			return nil
		}
		if slow {
			r.splitStarted(ctx, part)
			looked = time.Now()
		}
	}
}

// splitStarted keeps of a part only the partition that it has reached. A page
// state does not show which that is, so the server is asked.
func (r *Run[P]) splitStarted(ctx context.Context, part *Part) {
	if next, err := sample(ctx, r.job.Source, *part, 1, queue{perNode: r.layout.PerNode}); err == nil && next.Rows > 0 {
		r.locked(func() { r.narrow(part, next.Last) })
	}
}

// nextPage asks for less, later and elsewhere after each failure.
func (r *Run[P]) nextPage(ctx context.Context, part *Part) (Page[P], error) {
	request, backoff := Request{PageSize: r.job.PageSize}, r.job.Backoff
	for attempt := 1; ; attempt++ {
		nodes := r.job.Source.Nodes(part.First, request.Node)
		r.locked(func() {
			request.Part, request.Node = *part, r.spread.choose(nodes)
			r.spread.begin(request.Node)
		})
		page := fetch(ctx, r.job.Source, request, queue{perNode: r.layout.PerNode})
		r.locked(func() { r.spread.end(request.Node) })
		switch {
		case page.Err == nil:
			return page, nil
		case ctx.Err() != nil:
			return page, ctx.Err()
		case !page.Transient || attempt >= r.job.Attempts || r.failuresAt(part.Span)+1 >= r.job.Attempts:
			return page, &Error{part.Span, page.Err}
		}

		if err := fault.BackOff(ctx, backoff); err != nil {
			return page, err
		}
		backoff = min(2*backoff, maxBackoff)
		request.PageSize = max(request.PageSize/2, min(request.PageSize, 100))
		if part.State != nil {
			r.splitStarted(ctx, part)
			continue
		}
		r.locked(func() {
			r.narrowed = append(r.narrowed, part.Span)
			r.narrow(part, part.Prefix(part.Width()/maxGrowth).Last)
			r.cutter.failed(part.Span)
		})
	}
}

func (r *Run[P]) failuresAt(s Span) (failures int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, failed := range r.narrowed {
		if failed.First <= s.Last && s.First <= failed.Last {
			failures++
		}
	}
	return failures
}
