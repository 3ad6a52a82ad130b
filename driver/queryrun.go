package driver

import (
	"sync"

	"github.com/cqlguard/cqlguard/internal/engine"
)

// queryRun is one execution of a query, in one allocation. It has its own copy
// of the query, which the caller may change while pages are still being read.
type queryRun struct {
	hooks
	query      Query
	statements [1]engine.Statement
	call       engine.Call
	iter       Iter

	selfContained bool
}

// Iter runs the query and returns its rows. Any error comes from [Iter.Close].
func (q *Query) Iter() *Iter {
	iter := q.run(new(queryRun), false)
	if iter.call != nil {
		iter.call.MayBeAbandoned()
	}
	return iter
}

// spareRuns serve the calls whose Iter the caller never sees.
var spareRuns = sync.Pool{New: func() any { return new(queryRun) }}

// recycle keeps a run that nothing can still refer to: not a page being
// fetched, nor a policy of the caller's.
func (r *queryRun) recycle() {
	if r.selfContained {
		r.call.Reset()
		clear(r.iter.dest)
		r.query, r.statements, r.iter, r.selfContained = Query{}, [1]engine.Statement{}, Iter{dest: r.iter.dest[:0]}, false
		spareRuns.Put(r)
	}
}

func (q *Query) run(r *queryRun, conditional bool) *Iter {
	if q.session == nil {
		return &Iter{err: ErrSessionClosed}
	}
	r.query, r.statements[0] = *q, q.statement
	r.query.call, r.hooks = &r.call, hooks{&r.query.request, &r.query}
	r.call.Statements, r.call.Options, r.call.Caller = r.statements[:], q.options, r
	r.call.ResultMetadata = r.call.ResultMetadata || conditional

	r.iter.start(&r.call, q.session.core.Execute(&r.call))
	r.selfContained = r.iter.err == nil && !r.call.More() && q.unseenByPolicies()
	q.history.target.Store(r.call.Target())
	if r.call.Consistency != r.query.options.Consistency {
		q.options.Consistency = r.call.Consistency // a retry policy changed it
	}
	return &r.iter
}

// Attempted implements engine.Caller.
func (r *queryRun) Attempted(a engine.Attempt) {
	q := &r.query
	number, history := r.record(&a)
	if q.observer == nil {
		return
	}
	observed := ObservedQuery{
		Keyspace: q.session.core.Keyspace, Statement: q.statement.Text, Values: q.statement.Values,
		Start: a.Start, End: a.End, Rows: a.Rows, Host: a.Node.Host.(*HostInfo), Err: a.Err, Attempt: number,
	}
	metrics, atHost := allocate(&observed.Metrics), history.addAtHost(&a)
	metrics.Attempts, metrics.TotalLatency = atHost.attempts, int64(atHost.latency)
	q.observer.ObserveQuery(q.Context(), observed)
}

// Exec runs the query and discards its rows.
func (q *Query) Exec() error {
	r := spareRuns.Get().(*queryRun)
	defer r.recycle()
	return q.run(r, false).Close()
}

// Scan runs the query and copies the first row into dest. With no row it returns ErrNotFound.
func (q *Query) Scan(dest ...any) error {
	r := spareRuns.Get().(*queryRun)
	defer r.recycle()
	iter := q.run(r, false)
	if err := iter.requireRow(); err != nil {
		return err
	}
	iter.Scan(dest...)
	return iter.Close()
}

// MapScan is Scan into a map, by column name.
func (q *Query) MapScan(m map[string]any) error {
	r := spareRuns.Get().(*queryRun)
	defer r.recycle()
	iter := q.run(r, false)
	if err := iter.requireRow(); err != nil {
		return err
	}
	iter.MapScan(m)
	return iter.Close()
}

// ScanCAS runs a conditional write. If it was not applied, dest gets the existing values.
func (q *Query) ScanCAS(dest ...any) (applied bool, err error) {
	r := spareRuns.Get().(*queryRun)
	defer r.recycle()
	iter := q.run(r, true)
	if err := iter.requireRow(); err != nil {
		return false, err
	}
	if len(iter.Columns()) == 1 {
		dest = nil
	}
	iter.Scan(append([]any{&applied}, dest...)...)
	return applied, iter.Close()
}

// MapScanCAS is ScanCAS into a map, by column name.
func (q *Query) MapScanCAS(dest map[string]any) (applied bool, err error) {
	r := spareRuns.Get().(*queryRun)
	defer r.recycle()
	iter := q.run(r, true)
	if err := iter.requireRow(); err != nil {
		return false, err
	}
	iter.MapScan(dest)
	applied, ok := dest["[applied]"].(bool)
	delete(dest, "[applied]")
	if err := iter.Close(); err != nil || ok {
		return applied, err
	}
	return false, engine.ErrNotConditional
}
