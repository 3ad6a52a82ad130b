package engine

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// draft is a plan in the making. It decides what text is sent for the caller's.
type draft struct {
	*planner
	key    planKey
	parsed *cql.Statement
	kind   server.Kind

	qualifiers    []cql.Edit
	needsKeyspace bool
	tables        []*schema.Entry // one per statement inside; nil for a system table
	literals      []literal       // those that can be lifted
}

func newDraft(pl *planner, key planKey, parsed *cql.Statement) *draft {
	d := &draft{planner: pl, key: key, parsed: parsed, kind: pl.cluster.Topology.Kind()}
	if key.keyspace == "" {
		return d
	}
	offsets, certain := parsed.Unqualified()
	if d.needsKeyspace = !certain; certain && len(offsets) > 0 {
		prefix := cql.QuoteName(key.keyspace) + "."
		for _, at := range offsets {
			d.qualifiers = append(d.qualifiers, cql.Edit{Span: cql.Span{Start: at, End: at}, Text: prefix})
		}
	}
	return d
}

func (d *draft) plain() string { return d.parsed.Rewrite(d.plainEdits()) }

// plainEdits qualify the caller's text, and tag it if the driver will prepare it.
func (d *draft) plainEdits() []cql.Edit {
	tag := d.tag(false)
	if tag == "" || !d.driverPrepares() {
		return d.qualifiers
	}
	at := d.verbEnd()
	return append([]cql.Edit{{Span: cql.Span{Start: at, End: at}, Text: tag}}, d.qualifiers...)
}

func (d *draft) driverPrepares() bool {
	return !d.key.unprepared && (d.key.inBatch || d.cluster.spec.Driver.Prepares(d.key.text))
}

func (d *draft) verbEnd() int {
	start := d.parsed.Span.Start
	return start + len(cql.FirstWord(d.parsed.Text[start:]))
}

// complete finds the shape of a DML statement: lifted if that is safe, else as written.
func (d *draft) complete(wait *patience, p *plan) {
	p.provisional = !d.findTables(wait)
	frozen := d.findLiterals()
	driverPrepares := d.driverPrepares()
	p.plain, p.described = d.plain(), !driverPrepares
	if !driverPrepares && !frozen && d.key.prepare && p.markers > 0 && !d.key.inBatch {
		p.plain = d.text(nil, d.tag(false)) // or gocql would drop the values
	}
	switch {
	case d.needsKeyspace:
		p.shape = d.shape(wait, shapeKey{keyspace: d.key.keyspace, text: p.plain}, nil)
	case frozen, !d.key.prepare && !driverPrepares:
		// Its comments stay too, as dropping them would make texts share a frozen value.
		if frozen {
			p.unlifted = "it holds 'now' or a host name, which the server fixes when it prepares"
		}
		p.shape = d.shape(wait, shapeKey{keyspace: d.key.keyspace, text: p.plain, describe: driverPrepares}, nil)
		p.prepared = driverPrepares
	default:
		if d.lift(wait, p, driverPrepares) || d.reserve(wait, p) {
			return
		}
		text := d.text(nil, d.tag(false))
		p.shape = d.shape(wait, shapeKey{text: text, describe: true}, nil)
		p.prepared = d.worthPreparing(p, text, driverPrepares, func() bool { return d.parsed.Constants() > 0 })
	}
	p.provisional = p.provisional || !p.shape.keep
	if !p.shape.expires.IsZero() {
		p.expires = p.shape.expires
	}
}

// manyColumns is where describing each result costs more than a statement for each process.
const manyColumns = 32

// reserve gives a wide SELECT * a text that is ours alone, and reports whether it
// did. Its columns then need not come with every result.
func (d *draft) reserve(wait *patience, p *plan) bool {
	if d.parsed.Kind != cql.Select || len(d.parsed.Selectors) > 0 || p.markers == 0 || p.provisional || !d.key.lift || d.kind != server.Cassandra ||
		d.tables[0] == nil || d.tables[0].Table == nil || len(d.tables[0].Table.Columns) < manyColumns {
		return false
	}
	s := d.shape(wait, shapeKey{text: d.text(nil, d.tag(true)), describe: true}, make([]*cql.Type, p.markers))
	if s.description == nil {
		return false
	}
	p.shape, p.prepared = s, true
	return true
}

// worthPreparing spares the server a prepared statement for each one-off text
// that gocql would have sent without one.
func (d *draft) worthPreparing(p *plan, text string, driverPrepares bool, holdsLiterals func() bool) bool {
	if driverPrepares || p.markers > 0 || !holdsLiterals() || d.sightings.repeats(text) {
		return true
	}
	p.provisional = true
	return false
}

func (d *draft) statements() []*cql.Statement {
	if d.parsed.Kind == cql.Batch || d.parsed.Kind == cql.Transaction {
		return d.parsed.Children
	}
	return []*cql.Statement{d.parsed}
}

// findTables reports false if a table is missing or was not read in time.
func (d *draft) findTables(wait *patience) (settled bool) {
	settled = true
	for _, s := range d.statements() {
		keyspace := s.Table.Keyspace
		if keyspace == "" {
			keyspace = d.key.keyspace
		}
		var entry *schema.Entry
		if keyspace != "" && !schema.IsSystem(keyspace) {
			if entry = d.cluster.Schema.Cached(keyspace, s.Table.Name); entry == nil {
				entry = d.cluster.Schema.Lookup(wait.context(), keyspace, s.Table.Name)
			}
			settled = settled && entry != nil && !entry.Missing
			if entry == nil || entry.Table == nil && !entry.Missing {
				d.cluster.Schema.NoteUntracked()
			}
		}
		d.tables = append(d.tables, entry)
	}
	return settled
}

// tag returns a comment that keeps a text apart from its earlier meanings.
//
// The server knows a prepared statement by its text. When a table is dropped and
// created again, only the first client to run the text is told to prepare it
// anew; the others go on encoding for the old types. Once we have seen a table
// change, its fingerprint makes the driver prepare again.
//
// A caller who wrote literals must not meet that hazard at all. So a lifted text
// is this planner's alone, and only exchange has it prepared again: whatever was
// encoded for it is either read with the same types, or refused.
func (d *draft) tag(alone bool) string {
	var words []string
	if alone {
		words = append(words, d.nonce)
	}
	for _, entry := range d.tables {
		if entry != nil && entry.Replaced && entry.Table != nil && !slices.Contains(words, entry.Fingerprint) {
			words = append(words, entry.Fingerprint)
		}
	}
	if len(words) == 0 {
		return ""
	}
	return " /* cqlguard " + strings.Join(words, " ") + " */"
}

// number completes the text of a shape that is tagged as ours alone. It stays
// the same until the shape is retired, so that the servers keep few.
func (pl *planner) number(s *shape) {
	hash := maphash.String(recentSeed, s.text)
	all := &pl.editions[hash%uint64(len(pl.editions))]
	s.edition = &edition{all, all.present.Load(), hash}
	s.text = strings.Replace(s.text, pl.nonce, pl.nonce+"-"+strconv.Itoa(int(s.edition.number)), 1)
}

// text returns the statement qualified, without the caller's comments, and
// spaced so that the driver sees what it is.
func (d *draft) text(lifted []literal, tag string) string {
	source, verbEnd := d.parsed.Text, d.verbEnd()
	edits := make([]cql.Edit, 0, 2+len(d.qualifiers)+len(d.parsed.Comments)+len(lifted))
	if verbEnd < len(source) && !strings.ContainsRune(" \t\r\n", rune(source[verbEnd])) {
		tag += " "
	}
	if tag != "" {
		edits = append(edits, cql.Edit{Span: cql.Span{Start: verbEnd, End: verbEnd}, Text: tag})
	}
	edits = append(edits, d.qualifiers...)
	for _, comment := range d.parsed.Comments {
		edits = append(edits, cql.Edit{Span: comment, Text: " "})
	}
	for _, l := range lifted {
		edits = append(edits, cql.Edit{Span: l.term.Span, Text: "?"})
	}
	slices.SortStableFunc(edits, func(a, b cql.Edit) int { return a.Span.Start - b.Span.Start })
	text := strings.TrimSpace(d.parsed.Rewrite(edits))
	if d.parsed.Kind == cql.Transaction {
		return d.cluster.spec.Driver.endBlock(text)
	}
	return text
}
