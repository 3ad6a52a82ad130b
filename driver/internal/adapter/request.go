package adapter

import (
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/transport"
)

// query returns the attempt's request as a query of the driver's.
func (a *attempt) query(session *gocql.Session) *gocql.Query {
	r, s := a.request, &a.request.Statements[0]
	a.binders, a.values = a.oneBinder[:0], a.fewValues[:0]
	if !r.Describe && !needsBinder(s, false) {
		return a.configure(session.Query(s.Text, driverValues(s.Args.Values)...))
	}
	b := a.addBinder(s)
	b.session = session
	b.query = a.configure(session.Bind(s.Text, b.bind))
	return b.query
}

func (a *attempt) configure(q *gocql.Query) *gocql.Query {
	r := a.request
	*q = *q.WithContext(a) // in this form the copy is not allocated
	q.Consistency(gocql.Consistency(r.Consistency)).SerialConsistency(gocql.SerialConsistency(r.SerialConsistency)).
		PageSize(r.PageSize).PageState(r.PageState).CustomPayload(r.Payload).Trace(r.Tracer).
		WithTimestamp(r.Timestamp).DefaultTimestamp(r.DefaultTimestamp)
	if r.ResultMetadata {
		q.NoSkipMetadata()
	}
	return q
}

// batch returns the attempt's request as a batch of the driver's.
func (a *attempt) batch(session *gocql.Session) *gocql.Batch {
	r := a.request
	batch := session.NewBatch(gocql.BatchType(r.BatchType))
	*batch = *batch.WithContext(a)
	batch.Cons, batch.CustomPayload = gocql.Consistency(r.Consistency), r.Payload
	batch.SerialConsistency(gocql.SerialConsistency(r.SerialConsistency)).Trace(r.Tracer).
		WithTimestamp(r.Timestamp).DefaultTimestamp(r.DefaultTimestamp)

	// Binders and entries are referred to by address, so neither slice may grow.
	binders, values := 0, 0
	for i := range r.Statements {
		values += len(r.Statements[i].Values)
		if !continuesRun(r.Statements, i) {
			binders++
		}
	}
	a.binders, a.values = slices.Grow(a.oneBinder[:0], binders), make([]any, 0, values)
	batch.Entries = make([]gocql.BatchEntry, 0, len(r.Statements))
	for i := range r.Statements {
		switch s := &r.Statements[i]; {
		case !needsBinder(s, true):
			batch.Query(s.Text)
		case continuesRun(r.Statements, i):
			batch.Query(s.Text, a.encoded(s)...)
		default:
			b := a.addBinder(s)
			batch.Bind(s.Text, b.bind)
			b.entry = &batch.Entries[i]
		}
	}
	return batch
}

// continuesRun reports whether the next statement has the same prepared text. Only
// the last of such a run needs a binder: the driver looks up one prepared statement
// for all of them, and after UNPREPARED it drops the text of the last.
func continuesRun(statements []transport.Statement, i int) bool {
	return len(statements[i].Values) > 0 && i+1 < len(statements) && statements[i+1].Description == statements[i].Description
}

func needsBinder(s *transport.Statement, inBatch bool) bool {
	return s.Description != nil || s.Args.Binder != nil || len(s.Args.Values) > 0 && (inBatch || Driver.Prepares(s.Text))
}

func (a *attempt) addBinder(s *transport.Statement) *binder {
	a.binders = append(a.binders, binder{attempt: a, statement: s})
	return &a.binders[len(a.binders)-1]
}

// stoppedEarly reports whether the driver gave up while it was still preparing.
func (a *attempt) stoppedEarly() bool {
	uncalled := slices.ContainsFunc(a.binders, func(b binder) bool { return !b.called })
	return uncalled && (a.request.Batch || Driver.Prepares(a.request.Statements[0].Text))
}
