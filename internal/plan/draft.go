package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// draft is a plan in the making. It decides what text is sent for the caller's.
type draft struct {
	*Planner
	key    Key
	parsed *cql.Statement
	kind   server.Kind
	wait   metadataWait
	plan   *Plan

	qualifiers []cql.Edit
	entries    []*schema.Entry // one for each part; nil for a system table
	literals   []literal       // those that can be lifted
}

func (pl *Planner) newDraft(ctx context.Context, key Key, parsed *cql.Statement) *draft {
	d := &draft{
		Planner: pl, key: key, parsed: parsed, kind: pl.cluster.Topology.Kind(),
		wait: metadataWait{ctx: ctx, timeout: pl.cluster.Timeout}, plan: &Plan{Markers: len(parsed.Markers)},
	}
	if key.Keyspace != "" {
		d.qualify()
	}
	return d
}

func (d *draft) qualify() {
	offsets, certain := d.parsed.Unqualified()
	if !certain {
		d.plan.NeedsKeyspace = true
		return
	}
	prefix := cql.QuoteName(d.key.Keyspace) + "."
	for _, at := range offsets {
		d.qualifiers = append(d.qualifiers, cql.Edit{Span: cql.Span{Start: at, End: at}, Text: prefix})
	}
}

func (d *draft) qualified() string { return d.parsed.Rewrite(d.qualifyingEdits()) }

// qualifyingEdits give the caller's text its keyspace, and its tag if the driver will prepare it.
func (d *draft) qualifyingEdits() []cql.Edit {
	tag := d.tag(d.entries, false)
	if tag == "" || !d.driverPrepares() {
		return d.qualifiers
	}
	at := d.verbEnd()
	return append([]cql.Edit{{Span: cql.Span{Start: at, End: at}, Text: tag}}, d.qualifiers...)
}

func (d *draft) verbEnd() int {
	start := d.parsed.Span.Start
	return start + len(cql.FirstWord(d.parsed.Text[start:]))
}

// driverPrepares reports whether plain gocql would prepare the caller's text.
func (d *draft) driverPrepares() bool {
	if d.key.InBatch {
		return !d.key.NoValues
	}
	return d.cluster.Driver.Prepares(d.key.Text)
}

// complete finds the plan's shape: with literals lifted if that is safe, and otherwise as written.
func (d *draft) complete() *Plan {
	p := d.plan
	if !d.parsed.Kind.IsDML() {
		p.Qualified = d.qualified()
		p.Shape = d.newShape(d.parsed, d.key.Keyspace, nil)
		return p
	}
	p.Provisional = !d.findTables()
	p.Qualified = d.qualified()
	p.FixedAtPrepare = d.findLiterals()
	driverPrepares := d.driverPrepares()
	// The columns of SELECT * change with the table, and gocql would lay the old ones
	// over the new cells. A text that gocql does not prepare always gets its columns.
	p.NeedsColumns = !driverPrepares || d.parsed.Kind == cql.Select && len(d.parsed.Selectors) == 0
	if !driverPrepares && !p.FixedAtPrepare && d.key.Prepare && p.Markers > 0 && !d.key.InBatch {
		p.Qualified = d.text(nil, d.tag(d.entries, false)) // or gocql would drop the values
	}

	switch {
	case p.NeedsKeyspace:
		p.Shape = d.shapeAsWritten(false)
	case p.FixedAtPrepare, !d.key.Prepare && !driverPrepares:
		// Its comments stay too, or texts that differ in them would share one fixed value.
		p.Shape, p.Prepared = d.shapeAsWritten(driverPrepares), driverPrepares
	default:
		if !d.lift() {
			text := d.text(nil, d.tag(d.entries, false))
			p.Shape = d.shape(&d.wait, shapeKey{text: text, describe: true}, d.entries, nil)
			p.Prepared = d.worthPreparing(text, func() bool { return d.parsed.Constants() > 0 })
		}
	}
	if p.Shape.TupleMarkers != nil {
		for _, marker := range d.parsed.Markers {
			p.markerSpans = append(p.markerSpans, marker.Span)
		}
	}
	p.Provisional = p.Provisional || !p.Shape.Settled
	if p.Shape.Transient() {
		p.expires = p.Shape.expires
	}
	p.DropsValues = d.parsed.Kind == cql.Transaction && p.Markers > 0 && !d.cluster.Driver.Prepares(p.Qualified)
	return p
}

func (d *draft) shapeAsWritten(describe bool) *Shape {
	return d.shape(&d.wait, shapeKey{keyspace: d.key.Keyspace, text: d.plan.Qualified, describe: describe}, d.entries, nil)
}

// worthPreparing spares the server a prepared statement for each one-off text
// that gocql would have sent without one.
func (d *draft) worthPreparing(text string, holdsLiterals func() bool) bool {
	if d.driverPrepares() || d.plan.Markers > 0 || !holdsLiterals() || d.seen.sentBefore(text) {
		return true
	}
	d.plan.Provisional = true
	return false
}

func (d *draft) parts() []*cql.Statement {
	if d.parsed.Kind == cql.Batch || d.parsed.Kind == cql.Transaction {
		return d.parsed.Children
	}
	return []*cql.Statement{d.parsed}
}

// findTables reports false if a table is missing or was not read in time.
func (d *draft) findTables() (settled bool) {
	settled = true
	for _, part := range d.parts() {
		keyspace := part.Table.Keyspace
		if keyspace == "" {
			keyspace = d.key.Keyspace
		}
		var entry *schema.Entry
		if keyspace != "" && !schema.IsSystem(keyspace) {
			entry = d.cluster.Schema.Cached(keyspace, part.Table.Name)
			if entry == nil {
				entry = d.cluster.Schema.Lookup(d.wait.context(), keyspace, part.Table.Name)
			}
			settled = settled && entry != nil && !entry.Missing
			if entry == nil || entry.Table == nil && !entry.Missing {
				d.cluster.Schema.NoteUntracked()
			}
		}
		d.entries = append(d.entries, entry)
	}
	return settled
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
		return endBlock(d.cluster.Driver, text)
	}
	return text
}
