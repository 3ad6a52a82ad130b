package driver

import (
	"context"
	"slices"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
)

// parcel is one message in the driver's terms. It is pooled, since the driver is
// done with it when an attempt returns.
type parcel struct {
	pool    *sync.Pool
	refused bool // a value or a callback of the caller's failed, so nothing was sent
	renew   bool // see engine.Message
	binders []*binder
	values  []any
	entries []gocql.BatchEntry

	query, decoy gocql.Query
	blanks       blanks
}

// blanks are driver queries that get their values from a parcel's first binder.
type blanks struct {
	link         *link
	text         string
	query, decoy *gocql.Query
}

var spareParcels sync.Pool

func (l *link) takeParcel(m *engine.Message) *parcel {
	pool := &spareParcels
	if !m.Batch && m.Statements[0].Description != nil {
		if c, ok := m.Statements[0].Description.Codec.(*encoder); ok {
			pool = &c.parcels
		}
	}
	p, ok := pool.Get().(*parcel)
	if !ok {
		p = &parcel{pool: pool}
	}
	p.refused, p.renew = false, m.Renew
	return p
}

func (p *parcel) release() {
	for _, b := range p.binders {
		*b = binder{parcel: p, callback: b.callback}
	}
	clear(p.values)
	clear(p.entries)
	p.binders, p.values, p.entries = p.binders[:0], p.values[:0], p.entries[:0]
	p.query, p.decoy = gocql.Query{}, gocql.Query{}
	p.pool.Put(p)
}

func (p *parcel) needsBinder(s *engine.Outgoing) bool {
	return s.Description != nil || s.Original.Binder != nil || len(s.Original.Values) > 0 && prepares(s.Text)
}

func (p *parcel) addBinder(s *engine.Outgoing) *binder {
	p.binders = slices.Grow(p.binders, 1)[:len(p.binders)+1]
	last := &p.binders[len(p.binders)-1]
	if *last == nil {
		*last = &binder{parcel: p}
		(*last).callback = (*last).bind
	}
	(*last).statement = s
	return *last
}

// stoppedEarly reports whether the driver gave up while it was still preparing.
func (p *parcel) stoppedEarly() bool {
	return slices.ContainsFunc(p.binders, func(b *binder) bool { return !b.called })
}

// encoded returns the values that the engine has encoded, as the driver takes them.
func (p *parcel) encoded(s *engine.Outgoing) []any {
	first := len(p.values)
	for i := range s.Values {
		var value any = (*encodedValue)(&s.Values[i])
		if s.Values[i].Unset {
			value = UnsetValue
		}
		if s.Names != nil {
			value = gocql.NamedValue(s.Names[i], value)
		}
		p.values = append(p.values, value)
	}
	return p.values[first:]
}

func (p *parcel) asQuery(ctx context.Context, l *link, m *engine.Message) *gocql.Query {
	s := &m.Statements[0]
	if !p.needsBinder(s) {
		return configure(ctx, &p.query, l.session.Query(s.Text, driverValues(s.Original.Values)...), m)
	}
	b := p.addBinder(s)
	if p.blanks.link != l || p.blanks.text != s.Text {
		p.blanks = blanks{link: l, text: s.Text, query: l.session.Bind(s.Text, b.callback)}
	}
	if s.Description != nil && s.Description.Guarded() {
		if p.blanks.decoy == nil {
			p.blanks.decoy = l.session.Bind(decoy, b.callback)
		}
		configure(ctx, &p.decoy, p.blanks.decoy, m)
	}
	return configure(ctx, &p.query, p.blanks.query, m)
}

// configure makes q a copy of blank with the message's settings.
func configure(ctx context.Context, q, blank *gocql.Query, m *engine.Message) *gocql.Query {
	*q = *blank.WithContext(ctx)
	q.Consistency(Consistency(m.Consistency)).SerialConsistency(SerialConsistency(m.SerialConsistency)).
		PageSize(m.PageSize).PageState(m.PageState).CustomPayload(m.Payload).Trace(m.Tracer).
		WithTimestamp(m.Timestamp).DefaultTimestamp(m.DefaultTimestamp)
	if m.ResultMetadata {
		q.NoSkipMetadata()
	}
	return q
}

func (p *parcel) asBatch(ctx context.Context, l *link, m *engine.Message) *gocql.Batch {
	batch := l.session.NewBatch(BatchType(m.BatchType))
	*batch = *batch.WithContext(ctx)
	batch.Cons, batch.CustomPayload = Consistency(m.Consistency), m.Payload
	batch.SerialConsistency(SerialConsistency(m.SerialConsistency)).Trace(m.Tracer).
		WithTimestamp(m.Timestamp).DefaultTimestamp(m.DefaultTimestamp)
	batch.Entries = slices.Grow(p.entries, len(m.Statements))
	for i := range m.Statements {
		switch s := &m.Statements[i]; {
		case !p.needsBinder(s):
			batch.Query(s.Text, driverValues(s.Original.Values)...)
		// The last of a run stands for all of it. That is also the entry whose
		// text the driver drops from its cache if the node has forgotten it.
		case len(s.Values) > 0 && i+1 < len(m.Statements) && m.Statements[i+1].Description == s.Description:
			batch.Query(s.Text, p.encoded(s)...)
		default:
			b := p.addBinder(s)
			batch.Bind(s.Text, b.callback)
			b.entry = &batch.Entries[i]
		}
	}
	p.entries = batch.Entries
	return batch
}
