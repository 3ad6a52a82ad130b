package collections

import (
	"context"
	"log/slog"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// compose sets what the first attempt sends, if any target has a change.
func (c *call) compose() {
	if c.targets == nil {
		return
	}
	var statements []transport.Statement
	rewritten, rest := false, c.targets
	for entry := range c.Bound {
		n := 0
		for n < len(rest) && rest[n].entry == entry {
			n++
		}
		composed := c.composeEntry(&c.Bound[entry], rest[:n])
		rest = rest[n:]
		if composed == nil {
			statements = append(statements, c.Bound[entry].Tuned())
			continue
		}
		statements = append(statements, composed...)
		rewritten = true
	}
	if len(statements) > transport.MaxStatements {
		c.refuseAll(rewrite.Refused)
	} else if rewritten {
		c.changed = statements
	}
}

// composeEntry returns the statements that replace one of the caller's, or nil.
func (c *call) composeEntry(b *plan.Bound, targets []target) (statements []transport.Statement) {
	var replacements []rewrite.Replacement
	for i := range targets {
		if t := &targets[i]; t.reason == "" {
			replacements = append(replacements, rewrite.Replacement{Part: t.part, Write: t.write, Change: t.change})
		}
	}
	if replacements == nil {
		return nil
	}
	for _, text := range rewrite.Compose(sourceOf(b), replacements, c.Params.Batch) {
		composed, ok := c.prepare(c.Context, b, text)
		if !ok {
			for i := range targets {
				targets[i].refuse(rewrite.Refused)
			}
			return nil
		}
		if logger := c.Guard.Logger(); logger.Enabled(c.Context, slog.LevelDebug) {
			logger.DebugContext(c.Context, "cqlguard: collection rewritten", "statement", b.Shape.Parsed.Redacted(), "rewritten", composed.Shape.Parsed.Redacted())
		}
		c.shapes = append(c.shapes, composed.Shape)
		statements = append(statements, composed.Tuned())
	}
	return statements
}

func sourceOf(b *plan.Bound) rewrite.Source {
	markers := b.Shape.Description.Markers
	types := make([]*cql.Type, len(markers))
	for i := range types {
		types[i] = &markers[i].Type
	}
	return rewrite.Source{Parsed: b.Shape.Parsed, Parts: b.Shape.Parts, Values: b.Values, Types: types}
}

// prepare binds a text that was made from b's. It reports false unless the server takes it with the same types.
func (c *call) prepare(ctx context.Context, b *plan.Bound, text rewrite.Text) (plan.Bound, bool) {
	entries := make([]*schema.Entry, len(text.Parts))
	for i, part := range text.Parts {
		entries[i] = b.Shape.Tables[part].Entry
	}
	shape := c.planner.Derive(ctx, text.CQL, entries, text.Types)
	if shape == nil {
		return plan.Bound{}, false
	}
	return plan.Compose(shape, text.Values), true
}
