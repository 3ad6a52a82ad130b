package driver

import (
	"cmp"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/server"
)

// batchRun is one execution of a batch.
type batchRun struct {
	hooks
	batch      Batch
	statements []engine.Statement
	call       engine.Call
	iter       Iter
}

// spareBatchRuns serve the batches whose Iter the caller never sees.
var spareBatchRuns = sync.Pool{New: func() any { return new(batchRun) }}

// ExecuteBatch sends a batch.
func (s *Session) ExecuteBatch(batch *Batch) error {
	r := spareBatchRuns.Get().(*batchRun)
	err := s.runBatch(r, batch, nil).Close()
	if err == nil && r.batch.unseenByPolicies() {
		r.call.Reset()
		clear(r.statements)
		r.batch, r.statements, r.iter = Batch{}, r.statements[:0], Iter{}
		spareBatchRuns.Put(r)
	}
	return err
}

// ExecuteBatchCAS sends a conditional batch. If it was not applied, dest gets
// the first existing row and iter holds the others.
func (s *Session) ExecuteBatchCAS(batch *Batch, dest ...any) (applied bool, iter *Iter, err error) {
	if s.core.Cluster.Topology.Kind() == server.YCQL {
		dest = wrapAnyJSONB(dest)
	}
	return s.runConditional(batch, func(session *gocql.Session, b *gocql.Batch) (bool, *gocql.Iter, error) {
		return session.ExecuteBatchCAS(b, dest...)
	})
}

// MapExecuteBatchCAS is ExecuteBatchCAS into a map, by column name.
func (s *Session) MapExecuteBatchCAS(batch *Batch, dest map[string]any) (applied bool, iter *Iter, err error) {
	return s.runConditional(batch, func(session *gocql.Session, b *gocql.Batch) (bool, *gocql.Iter, error) {
		return session.MapExecuteBatchCAS(b, dest)
	})
}

// conditionalBatch runs a batch through one of the driver's two calls that
// yield its rows. Both scan the first row at once, so the caller's destinations
// travel with the message.
type conditionalBatch struct {
	run     func(*gocql.Session, *gocql.Batch) (bool, *gocql.Iter, error)
	applied bool
}

func (c *conditionalBatch) send(session *gocql.Session, b *gocql.Batch) (page *gocql.Iter, err error) {
	c.applied, page, err = c.run(session, b)
	return page, err
}

func (s *Session) runConditional(batch *Batch, run func(*gocql.Session, *gocql.Batch) (bool, *gocql.Iter, error)) (bool, *Iter, error) {
	conditional := &conditionalBatch{run: run}
	iter := s.runBatch(new(batchRun), batch, conditional)
	if iter.NumRows() == 0 {
		return false, nil, cmp.Or(iter.Close(), ErrNotFound)
	}
	iter.position, iter.err = 1, pageError(&iter.page) // as in gocql, Close tells of a row that did not scan
	iter.finish()
	return conditional.applied, iter, nil
}

func (s *Session) runBatch(r *batchRun, b *Batch, conditional *conditionalBatch) *Iter {
	if b == nil {
		return &Iter{err: engine.ErrNilBatch}
	}
	b.ownHistory()
	r.batch, r.statements = *b, b.appendStatements(r.statements)
	r.batch.session, r.batch.call, r.hooks = s, &r.call, hooks{&r.batch.request, &r.batch}
	c := &r.call
	c.Statements, c.Options, c.Caller = r.statements, b.options, r
	c.Batch, c.BatchType, c.Consistency, c.Payload = true, byte(b.Type), uint16(b.Cons), b.CustomPayload
	c.RingOrder = s.core.Defaults().RingOrder
	if b.IsIdempotent() {
		c.Idempotence = engine.Declared
	}
	if conditional != nil {
		c.Attachment, c.Speculation = conditional, nil // rivals would share the destinations
	}

	r.iter.start(c, s.core.Execute(c))
	if cons := Consistency(c.Consistency); cons != r.batch.Cons {
		b.Cons = cons // a retry policy changed it
	}
	return &r.iter
}

// Attempted implements engine.Caller.
func (r *batchRun) Attempted(a engine.Attempt) {
	b := &r.batch
	number, history := r.record(&a)
	if b.observer == nil {
		return
	}
	observed := ObservedBatch{
		Keyspace: b.session.core.Keyspace, Statements: make([]string, len(b.Entries)), Values: make([][]any, len(b.Entries)),
		Start: a.Start, End: a.End, Host: a.Node.Host.(*HostInfo), Err: a.Err, Attempt: number,
	}
	for i, entry := range b.Entries {
		observed.Statements[i], observed.Values[i] = entry.Stmt, entry.Args
	}
	metrics, atHost := allocate(&observed.Metrics), history.addAtHost(&a)
	metrics.Attempts, metrics.TotalLatency = atHost.attempts, int64(atHost.latency)
	b.observer.ObserveBatch(b.Context(), observed)
}
