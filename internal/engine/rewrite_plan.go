package engine

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

const maxReadsAtOnce = 16

// planChanges gives each target a change or a reason.
func (c *Call) planChanges() {
	r := c.rewriting
	if r.targets == nil {
		return
	}
	counts := c.countScopes()
	var unread [][]*target // by the statement that they are in
	conditional := c.conditional()
	for i := range r.targets {
		t := &r.targets[i]
		if conditional {
			t.refuse(rewrite.Conditional)
		}
		if t.reason == "" {
			t.reason = c.obstacle(t, counts)
		}
		if t.reason != "" {
			continue
		}
		// The same coordinator for every write to a list keeps its appends in order.
		c.route.Ordered = c.route.Ordered || t.isList()
		t.certain = !t.expires
		if t.reason = c.drawback(t); t.reason == "" {
			t.reason = c.recall(t)
		}
		if t.reason != "" || t.paired || t.mode != guard.Diff {
			continue
		}
		if last := len(unread) - 1; last >= 0 && unread[last][0].entry == t.entry && unread[last][0].part == t.part {
			unread[last] = append(unread[last], t)
		} else {
			unread = append(unread, []*target{t})
		}
	}
	c.readOld(unread)
	for i := range r.targets {
		if t := &r.targets[i]; t.reason == "" {
			t.plan(r.kind)
		}
	}
}

func (t *target) plan(kind server.Kind) {
	switch t.change, t.reason = rewrite.Plan(t.old, t.value, t.write.Target.Type, kind); {
	case t.change.Kept > 0 && t.expires:
		t.reason = rewrite.TTL
	case t.statement.Kind == cql.Insert && !t.change.PaysInInsert():
		t.reason = rewrite.NotCheaper
	}
}

// countScopes returns nil for a call that names no column twice.
func (c *Call) countScopes() rewrite.Counts {
	if len(c.bound) == 1 && c.bound[0].plan.shape.overwritesUnder(c.settings).distinct {
		return nil
	}
	counts := rewrite.Counts{}
	for _, scope := range c.scopes(func(rewrite.Table) bool { return true }) {
		counts[scope]++
	}
	return counts
}

// obstacle returns why the value that a target leaves cannot be told, if so.
func (c *Call) obstacle(t *target, counts rewrite.Counts) rewrite.Reason {
	b, kind := &c.bound[t.entry], c.rewriting.kind
	t.scope, t.expires = rewrite.RowOf(t.statement, b.values).Column(t.column), expires(t.statement, b.values)
	switch {
	case kind == server.Unknown:
		return rewrite.UnknownSchema
	case t.write.Target.Type.Frozen:
		return rewrite.Frozen
	case t.write.Target.Kind == schema.Static: // every row of the partition writes it
		return rewrite.Static
	case t.statement.ReturnsStatus:
		return rewrite.Conditional
	case t.statement.Timestamp != nil, b.plan.shape.parsed.Timestamp != nil, !c.DefaultTimestamp && kind == server.Cassandra,
		c.Timestamp != 0 && !c.bulk(): // a bulk writer's follows the row's earlier writes
		return rewrite.Timestamp
	case c.step != tuned, c.out[t.entry].Description == nil, b.values == nil, b.plan.unlifted != "":
		return rewrite.Unprepared
	case !t.scope.Exact():
		return rewrite.UnknownRow
	case counts != nil && !counts.Alone(t.scope):
		return rewrite.SameRow
	}
	return ""
}

// drawback returns why a target is not rewritten whatever the old value, if so.
func (c *Call) drawback(t *target) rewrite.Reason {
	ycql := c.rewriting.kind == server.YCQL
	// A bulk writer tries again with a new call. On YCQL, an append that arrives
	// late would add to the overwrite that replaced it, and a batch is repeated after UNPREPARED.
	replayed := c.Idempotence.Marked() || c.Statements[t.entry].Idempotent || c.bulk() ||
		ycql && (c.Batch || c.hasRetryPolicy())
	switch {
	case len(t.value) <= 4: // null, or only a count
		return rewrite.Empty
	case t.expires && !t.paired && t.mode != guard.InsertOnly:
		return rewrite.TTL
	case t.isList() && replayed:
		return rewrite.Idempotent
	case ycql && t.statement.Kind == cql.Insert:
		return rewrite.NotAtomic
	}
	return ""
}

// recall asks the memory whether a target's old value can be trusted and, under single-writer, what it is.
func (c *Call) recall(t *target) rewrite.Reason {
	if !t.watched() {
		return ""
	}
	view := c.rewriting.write.View(t.scope)
	last := view.Last
	// Each node orders a list's elements by its own clock.
	if last != nil && t.isList() && c.rewriting.kind == server.Cassandra && time.Since(last.Written) < clockSkew {
		t.coordinator = last.Coordinator
	}
	switch read := t.paired || t.mode == guard.Diff; {
	case !view.Alone, read && !view.Settled:
		return rewrite.Unsettled
	case read:
		return ""
	case last == nil, last.Origin != t.origin, time.Since(last.Overwritten) > c.settings.CollectionMemory.Age:
		return rewrite.NotRemembered
	case last.Consistency != c.Consistency: // kept elements would be on other replicas than the caller counts on
		return rewrite.Consistency
	}
	t.old, t.recalled = last.Bytes, last
	return ""
}

// readOld reads the old values of each row's targets, in at most half the time that the call has.
func (c *Call) readOld(rows [][]*target) {
	if rows == nil {
		return
	}
	ctx, cancel := c.session.Cluster.limit(c.Context)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok {
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	read := func(row []*target) error {
		if !c.readRow(ctx, row) {
			for _, t := range row {
				t.reason = rewrite.ReadFailed
			}
		}
		return nil
	}
	var others errgroup.Group
	others.SetLimit(maxReadsAtOnce)
	for _, row := range rows[1:] {
		others.Go(func() error { return read(row) })
	}
	_, _ = read(rows[0]), others.Wait() // a failure is in its targets
}

func (c *Call) readRow(ctx context.Context, row []*target) bool {
	columns, dest := make([]string, len(row)), make([]any, len(row))
	for i, t := range row {
		columns[i], dest[i] = t.column, c.session.Cluster.spec.Driver.Raw(&t.old)
	}
	b := &c.bound[row[0].entry]
	text := rewrite.Select(b.source(), row[0].part, columns)
	s := c.prepare(ctx, b, text)
	if s == nil {
		return false
	}
	// An earlier write may have been acknowledged by any one replica. On YCQL, the leader has them all.
	level := uint16(allReplicas)
	if c.rewriting.kind == server.YCQL {
		level = quorum
	}
	read := &Call{
		session: c.session, settings: c.settings, Options: Options{Context: ctx, Consistency: level, Idempotence: Denied},
	}
	read.bound = []bound{{plan: &plan{shape: s, plain: s.text}, values: text.Values}}
	read.out = []Outgoing{{Text: s.text, Original: &Statement{}, Description: s.description, Values: text.Values}}
	read.locate()
	if level == allReplicas && slices.ContainsFunc(read.Replicas(), func(n *topology.Node) bool { return !n.Healthy() }) {
		return false
	}
	read.message = read.newMessage(nil)
	reply := read.deliver(&read.message)
	if isStale(reply) {
		s.retire()
	}
	return readRows(reply, func(scan func(...any)) { scan(dest...) }) == nil
}

func (b *bound) source() rewrite.Source {
	s := b.plan.shape
	types := make([]*cql.Type, len(s.description.Markers))
	for i := range types {
		types[i] = &s.description.Markers[i].Type
	}
	return rewrite.Source{Parsed: s.parsed, Parts: s.parts, Values: b.values, Types: types}
}

// prepare returns the shape of a text made from b's, or nil unless the server
// takes it with the same types. Like a lifted text, it is tagged as ours alone.
func (c *Call) prepare(ctx context.Context, b *bound, text rewrite.Text) *shape {
	if len(text.Values) > maxMarkers {
		return nil
	}
	d := draft{planner: c.session.Cluster.planner, tables: make([]*schema.Entry, len(text.Parts))}
	for i, part := range text.Parts {
		d.tables[i] = b.plan.shape.entries[part]
	}
	verb := len(cql.FirstWord(text.CQL))
	tagged := text.CQL[:verb] + d.tag(true) + text.CQL[verb:]
	wait := &patience{ctx: ctx, cluster: d.cluster}
	defer wait.end()
	s := d.shape(wait, shapeKey{text: tagged, describe: true}, text.Types)
	if s.description == nil || !fits(s.description.Markers, len(text.Values), text.Types) {
		return nil
	}
	return s
}

// compose sets what the first attempt sends, if any target has a change.
func (c *Call) compose() {
	r := c.rewriting
	var changed []Outgoing
	done := 0
	for rest := r.targets; len(rest) > 0; {
		entry, n := rest[0].entry, 1
		for n < len(rest) && rest[n].entry == entry {
			n++
		}
		if out := c.composeEntry(entry, rest[:n]); out != nil {
			changed, done = append(append(changed, c.out[done:entry]...), out...), entry+1
		}
		rest = rest[n:]
	}
	if len(changed)+len(c.out)-done > maxBatchStatements {
		r.abandon(rewrite.Refused)
	} else if changed != nil {
		r.changed = append(changed, c.out[done:]...)
	}
}

func (c *Call) composeEntry(entry int, targets []target) (out []Outgoing) {
	var replacements []rewrite.Replacement
	for i := range targets {
		if t := &targets[i]; t.reason == "" {
			replacements = append(replacements, rewrite.Replacement{Part: t.part, Write: t.write, Change: t.change})
		}
	}
	if replacements == nil {
		return nil
	}
	b := &c.bound[entry]
	for _, text := range rewrite.Compose(b.source(), replacements, c.Batch) {
		s := c.prepare(c.Context, b, text)
		if s == nil {
			for i := range targets {
				targets[i].refuse(rewrite.Refused)
			}
			return nil
		}
		if logger := c.session.Guard.Logger(); logger.Enabled(c.Context, slog.LevelDebug) {
			logger.DebugContext(c.Context, "cqlguard: collection rewritten", "statement", b.plan.shape.parsed.Redacted(), "rewritten", s.parsed.Redacted())
		}
		c.rewriting.shapes = append(c.rewriting.shapes, s)
		out = append(out, Outgoing{Text: s.text, Original: &c.Statements[entry], Description: s.description, Values: text.Values})
	}
	return out
}
