package plan

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/server"
)

const maxMarkers = 65535

// literal is a term with the bytes that the server would derive from it.
type literal struct {
	term  *cql.Term
	typ   cql.Type
	bytes []byte
}

// findLiterals encodes the literals whose bytes are certain. It reports whether
// another may be one that the server evaluates only once, when it prepares.
func (d *draft) findLiterals() (fixed bool) {
	candidates := d.parsed.Literals
	found := make([]literal, len(candidates))
	for i, s := range d.parts() {
		if entry := d.entries[i]; entry != nil && entry.Table != nil && len(candidates) > 0 {
			(&dml.Statement{Statement: s, Schema: entry.Table}).Terms(func(term *cql.Term, typ cql.Type) {
				at, _ := slices.BinarySearchFunc(candidates, term.Span.Start, func(t *cql.Term, start int) int { return t.Span.Start - start })
				if at < len(candidates) && candidates[at] == term {
					if bytes, ok := cql.Encode(term, typ); ok {
						found[at] = literal{term, typ, bytes}
					}
				}
			})
		}
	}
	found = slices.DeleteFunc(found, func(l literal) bool { return l.term == nil })

	fixed = d.holdsFixedString(found)
	if d.kind != server.Cassandra {
		found = d.keepPortable(found)
	}
	d.literals = found
	return fixed
}

// keepPortable returns the literals that can also be lifted on YCQL.
func (d *draft) keepPortable(literals []literal) []literal {
	for _, entry := range d.entries {
		if entry != nil && (&dml.Statement{Statement: d.parsed, Schema: entry.Table}).MayUsePartialIndex() {
			return nil
		}
	}
	return slices.DeleteFunc(literals, func(l literal) bool { return l.term.CassandraOnly || !cql.Portable(l.term, l.typ) })
}

func (d *draft) holdsFixedString(encoded []literal) bool {
	hostName := false
	for _, s := range d.parsed.Strings {
		for len(encoded) > 0 && encoded[0].term.Span.End <= s.Span.Start {
			encoded = encoded[1:]
		}
		if len(encoded) > 0 && encoded[0].term.Span.Start <= s.Span.Start {
			continue
		}
		if cql.IsNow(s) {
			return true
		}
		hostName = hostName || cql.FixedAtPrepare(s, cql.Type{Kind: cql.Inet})
	}
	return hostName && d.mayUseInet()
}

func (d *draft) mayUseInet() bool {
	for _, entry := range d.entries {
		if entry == nil || entry.Table == nil || entry.Table.Uses(cql.Inet) {
			return true
		}
	}
	return strings.Contains(strings.ToLower(d.parsed.Text), "inet")
}

// lift completes the plan with markers in place of literals, and reports whether it could.
func (d *draft) lift() bool {
	p := d.plan
	if !d.key.Lift || len(d.literals) == 0 || len(d.literals)+p.Markers > maxMarkers || d.key.NoValues && p.Markers > 0 {
		return false
	}
	p.KeepsLiteral = p.Markers == 0 && d.keepsBindable()
	values, types := d.interleave()
	text := d.text(d.literals, d.tag(d.entries, true))
	// A constant statement is better sent as it is, since every process then shares it on the server.
	if d.seen.variants(text, values) < d.repeatsNeeded() || !d.lifted.admit(d.seed, text) {
		return false
	}
	s := d.shape(&d.wait, shapeKey{text: text, describe: true}, d.entries, types)
	if s.Description == nil {
		p.expires = s.expires
		p.Provisional = p.Provisional || !s.Settled
		return false
	}
	// The shape may have been made for a text that had markers where this one has literals.
	if !fits(s.Description.Markers, len(types), types) {
		p.Provisional = true
		return false
	}
	p.Shape, p.Literals, p.Prepared = s, values, true
	return true
}

// keepsBindable reports whether lifting leaves a literal in the text that the caller could bind.
func (d *draft) keepsBindable() bool {
	lifted := d.literals
	for _, term := range d.parsed.Literals {
		if len(lifted) > 0 && lifted[0].term == term {
			lifted = lifted[1:]
		} else if term.Kind != cql.Null && term.Kind != cql.TupleTerm && (!term.CassandraOnly || d.kind == server.Cassandra) {
			return true
		}
	}
	return false
}

// maxLiftedTexts bounds the prepared statements that lifting adds to each node for one set of connections.
const maxLiftedTexts = 500

// liftedTexts are the texts that have been lifted, by their hashes.
type liftedTexts struct {
	mu     sync.Mutex
	hashes map[uint64]struct{}
}

// admit reports whether a text is one of the lifted ones, and makes it one if there is room.
func (l *liftedTexts) admit(seed maphash.Seed, text string) bool {
	hash := maphash.String(seed, text)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hashes == nil {
		l.hashes = map[uint64]struct{}{}
	}
	if len(l.hashes) < maxLiftedTexts {
		l.hashes[hash] = struct{}{}
	}
	_, admitted := l.hashes[hash]
	return admitted
}

// interleave returns the bytes and type of each literal by its marker in the
// lifted text, and nil for the caller's own markers.
func (d *draft) interleave() ([][]byte, []*cql.Type) {
	markers, total := d.parsed.Markers, len(d.parsed.Markers)+len(d.literals)
	values, types := make([][]byte, total), make([]*cql.Type, total)
	before := 0
	for i := range d.literals {
		l := &d.literals[i]
		for before < len(markers) && markers[before].Span.Start < l.term.Span.Start {
			before++
		}
		values[before+i], types[before+i] = l.bytes, &l.typ
	}
	return values, types
}
