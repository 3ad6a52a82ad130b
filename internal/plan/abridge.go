package plan

import "github.com/cqlguard/cqlguard/internal/cql"

// A program that writes a marker for each item of an IN list has a text for each
// length, and the shapes of long ones can outgrow the cache. Analysing such a text
// again on each call would cost more than the request.

const (
	longList = 32
	// abridgeAfter is how many times a text is analysed in full, and so raises its findings, before it is abridged.
	abridgeAfter = 3
)

// abridge returns a plan that sends the caller's text and values as they are, and
// shares the shape of the same SELECT with short lists. It returns p if that has no long list.
func (d *draft) abridge(p *Plan, seen int) *Plan {
	if !p.Shape.Reads || p.Literals != nil || p.Markers < longList || p.Shape.Parsed == nil || p.NeedsKeyspace {
		return p
	}
	var cuts []cql.Edit
	for _, relation := range p.Shape.Parsed.Where {
		if relation.Op == cql.In && len(relation.Value.Items) >= longList {
			items := relation.Value.Items
			cuts = append(cuts, cql.Edit{Span: cql.Span{Start: items[1].Span.End, End: items[len(items)-1].Span.End}})
		}
	}
	if cuts == nil {
		return p
	}
	if seen < abridgeAfter {
		p.Provisional = true // in the cache it would keep out many abridged ones
		return p
	}
	short := *p
	short.Shape, short.Prepared = d.shape(&d.wait, shapeKey{text: p.Shape.Parsed.Rewrite(cuts)}, d.entries, nil), false
	return &short
}
