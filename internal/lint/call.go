package lint

import (
	"cmp"
	"slices"

	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/refusal"
)

// Outcome is what is known of a statement that a program sends.
type Outcome struct {
	Problems []Problem
	// Markers and Results are the places for Go values. Results is nil unless the
	// statement is a SELECT whose columns can be counted.
	Markers, Results []refusal.Slot
	// AnyOrder is set for SELECT *, whose columns each server puts in its own order.
	AnyOrder bool
}

// Describe returns what the text alone says, for a statement whose table is not known.
func Describe(parsed *cql.Statement) Outcome {
	return Outcome{Results: results(&dml.Statement{Statement: parsed})}
}

// Call checks a statement of a program against the schema that Scripts left. The
// request supplies all but the plan. With anyKeyspace, the program chooses the
// keyspace as it runs, so a table that the schema lacks may be in another.
func (l *Linter) Call(parsed *cql.Statement, request check.Request, anyKeyspace bool) Outcome {
	parts := l.resolve(parsed, l.Keyspace, l.catalog.Lookup)
	// When a program runs its DDL is not known, so nothing is said about what exists by then.
	var review refusal.Review
	if parsed.Kind != cql.Alter && parsed.Kind != cql.Drop {
		review = refusal.Judge(parsed, parts, l.catalog, refusal.Server{Kind: l.Server, Version: l.Version, Fresh: true})
	}
	missing := l.missingInCall
	if anyKeyspace {
		missing = func(refusal.Object) certainty { return unknown }
	}
	problems, refused := l.refusals(review, missing)
	outcome := Outcome{Problems: problems, Markers: review.Markers, AnyOrder: len(parsed.Selectors) == 0 && !parsed.JSON}
	if !refused {
		outcome.Problems = append(outcome.Problems, l.advice(parsed, parts, request)...)
	}
	if len(parts) == 1 {
		outcome.Results = results(parts[0])
	}
	return outcome
}

// With runs check on the schema as a program's own DDL extends it. What the
// scripts define stays as it is, and the program's DROP statements are passed over.
func (l *Linter) With(definitions []*cql.Statement, check func()) {
	// Each object comes after those that it can depend on.
	rank := func(s *cql.Statement) int {
		return slices.Index([]cql.Object{cql.TypeObject, cql.TableObject, cql.ViewObject, cql.IndexObject}, s.Definition.Object)
	}
	definitions = slices.SortedStableFunc(slices.Values(definitions), func(a, b *cql.Statement) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind))
	})
	l.catalog.Try(func() {
		for _, s := range definitions {
			d := s.Definition
			_, exists := l.catalog.Find(d.Object, cmp.Or(s.Table.Keyspace, l.Keyspace), d.Name.Name)
			if s.Kind == cql.Create && !exists || s.Kind == cql.Alter && len(d.Dropped)+len(d.Renamed) == 0 {
				l.catalog.Apply(s, l.Keyspace)
			}
		}
		check()
	})
}

// results gives a type only to a selector that is a plain column or a count.
func results(s *dml.Statement) (slots []refusal.Slot) {
	switch {
	case s.Kind != cql.Select:
		return nil
	case s.JSON:
		return []refusal.Slot{{Name: "the JSON", Type: cql.Type{Kind: cql.Text}}}
	case len(s.Selectors) == 0 && s.Schema != nil:
		for _, column := range s.Schema.Columns {
			slots = append(slots, refusal.Slot{Name: column.Name, Type: column.Type})
		}
	}
	for _, selector := range s.Selectors {
		var slot refusal.Slot
		switch plain := selector.Subscript == nil && selector.Field == "" && len(selector.Calls) == 0; {
		case selector.Function == "count":
			slot = refusal.Slot{Name: "the count", Type: cql.Type{Kind: cql.BigInt}}
		case plain && s.Schema != nil && s.Schema.Columns[selector.Column] != nil:
			slot = refusal.Slot{Name: selector.Column, Type: s.Schema.Columns[selector.Column].Type}
		}
		slots = append(slots, slot)
	}
	return slots
}
