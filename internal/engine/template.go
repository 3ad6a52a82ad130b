package engine

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/server"
)

// templates plan a text that Sprintf built without parsing it, from the plan of
// another that differed only in its constants.
type templates [512]atomic.Pointer[template]

// template is a plan in which every constant of the text was lifted on its own.
type template struct {
	key      planKey // without the text
	skeleton []byte
	plan     *plan
	types    []cql.Type // of the constants
	// The plain text is prefix, and then the caller's from cut on.
	prefix string
	cut    int
}

// outline is a text's skeleton and constants.
type outline struct {
	skeleton  []byte
	constants []cql.Term
}

var outlines = sync.Pool{New: func() any { return new(outline) }}

// with calls use with the outline of key's text and its slot, if it has one.
func (ts *templates) with(key planKey, use func(*outline, *atomic.Pointer[template])) {
	if len(key.text) > maxRecentText || !key.lift {
		return
	}
	o, ok := outlines.Get().(*outline), false
	if o.skeleton, o.constants, ok = cql.Skeleton(o.skeleton[:0], o.constants[:0], key.text); ok && len(o.constants) > 0 {
		hash := maphash.Bytes(recentSeed, o.skeleton) + 31*maphash.String(recentSeed, key.keyspace)
		use(o, &ts[hash%uint64(len(ts))])
	}
	clear(o.constants)
	outlines.Put(o)
}

// fill returns nil unless a template fits the text, and each constant its type.
func (ts *templates) fill(ctx context.Context, key planKey) (p *plan) {
	ts.with(key, func(o *outline, slot *atomic.Pointer[template]) {
		t, text := slot.Load(), key.text
		if key.text = ""; t == nil || t.key != key || !bytes.Equal(t.skeleton, o.skeleton) || !t.plan.holds(ctx) {
			return
		}
		literals, next := make([][]byte, len(t.plan.literals)), 0
		for marker := range literals {
			if !t.plan.lifts(marker) {
				continue
			}
			term, typ := &o.constants[next], t.types[next]
			encoded, ok := cql.Encode(term, typ)
			if !ok || t.plan.shape.kind != server.Cassandra && !cql.Portable(term, typ) {
				return
			}
			literals[marker] = encoded
			next++
		}
		p = new(*t.plan)
		p.literals, p.plain = literals, t.prefix+text[t.cut:]
	})
	return p
}

// offer keeps a draft's finished plan, if it can serve as a template.
func (ts *templates) offer(d *draft, p *plan) {
	if p.literals == nil || p.provisional || d.parsed.Kind == cql.Transaction || p.plain != d.plain() {
		return
	}
	ts.with(d.key, func(o *outline, slot *atomic.Pointer[template]) {
		t := &template{key: d.key, plan: p}
		if edits := d.plainEdits(); len(edits) > 0 {
			t.cut = edits[len(edits)-1].Span.Start
		}
		same := func(l literal, constant cql.Term) bool { return l.term.Span == constant.Span }
		if t.cut > o.constants[0].Span.Start || !slices.EqualFunc(d.literals, o.constants, same) {
			return
		}
		for _, l := range d.literals {
			t.types = append(t.types, l.typ)
		}
		t.key.text, t.skeleton, t.prefix = "", bytes.Clone(o.skeleton), p.plain[:len(p.plain)-len(d.key.text)+t.cut]
		slot.Store(t)
	})
}
