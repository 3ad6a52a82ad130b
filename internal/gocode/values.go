package gocode

import (
	"fmt"
	"go/types"
	"regexp"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/refusal"
)

func mistake(name, fix, format string, args ...any) lint.Problem {
	return lint.Problem{Rule: name, Severity: lint.Error, Message: fmt.Sprintf(format, args...), Fix: fix}
}

func (c *checker) spellType(t types.Type) string {
	return types.TypeString(types.Default(t), func(pkg *types.Package) string { return pkg.Name() })
}

var inParentheses = regexp.MustCompile(`(?i)\bin\s*\(\s*$`)

// bind checks a list of values against the statement's markers.
func (c *checker) bind(b binding, parsed *cql.Statement, markers []refusal.Slot, key string) {
	// A name may serve several markers, and gocql counts a tuple's elements.
	named := slices.ContainsFunc(parsed.Markers, func(marker *cql.Term) bool { return marker.Name != "" })
	tuples := slices.ContainsFunc(markers, func(slot refusal.Slot) bool { return slot.Type.Kind == cql.Tuple })
	given, wanted := len(b.values), len(parsed.Markers)
	switch {
	case given == wanted:
	case given < wanted && (!named || given == 0), given > wanted && !tuples:
		fix := "pass one value for each marker"
		if given == 1 && c.spellType(c.Info.TypeOf(b.values[0]).Underlying()) == "[]any" {
			fix = "write ... after the slice"
		}
		c.report(b.at, b.at.Node().Pos(), key,
			mistake(lint.ValueCount, fix, "the statement has %s, but is given %s", lint.Plural(wanted, "marker"), lint.Plural(given, "value")))
		return
	default:
		return
	}
	for i, slot := range markers {
		if t := c.Info.TypeOf(b.values[i]); !Fits(t, slot.Type) {
			fix := goTypeFix(slot.Type)
			if _, isSlice := t.Underlying().(*types.Slice); isSlice && inParentheses.MatchString(parsed.Text[:parsed.Markers[i].Span.Start]) {
				fix = "to bind a slice, write IN ? without parentheses"
			}
			c.report(b.at, b.values[i].Pos(), key, mistake(lint.TypeMismatch, fix,
				"%s takes %s, which a Go %s cannot be bound to", slot.Name, refusal.Spell(slot.Type), c.spellType(t)))
		}
	}
}

// scan checks the destinations of a Scan against the columns of the result.
func (c *checker) scan(call methodCall, outcome lint.Outcome, key string) {
	destinations, columns := call.Args, outcome.Results
	if call.name == "Query.ScanContext" {
		destinations = destinations[1:]
	}
	// A tuple takes a destination for each element, and a column of unknown type may be one.
	least, most := len(columns), 0
	for _, slot := range columns {
		switch slot.Type.Kind {
		case cql.Tuple:
			most += len(slot.Type.Args)
		case cql.Custom:
			most += len(destinations)
		default:
			most++
		}
	}
	if given := len(destinations); given < least || given > max(least, most) {
		c.report(call.Cursor, call.Lparen, key, mistake(lint.ScanCount, "pass one destination for each column, or nil to skip it",
			"the statement selects %s, but Scan is given %s", lint.Plural(least, "column"), lint.Plural(given, "destination")))
		return
	}
	if len(destinations) != len(columns) {
		return
	}
	for i, slot := range columns {
		t := c.Info.TypeOf(destinations[i])
		_, isPointer := t.Underlying().(*types.Pointer)
		switch {
		case isOpaque(t) || c.spellType(t.Underlying()) == "[]any": // a tuple's destinations
		case !isPointer:
			c.report(call.Cursor, destinations[i].Pos(), key, mistake(lint.TypeMismatch, "write & before it", "Scan needs a pointer, but is given a Go %s", c.spellType(t)))
		case !Fits(t, slot.Type) && !outcome.AnyOrder:
			c.report(call.Cursor, destinations[i].Pos(), key, mistake(lint.TypeMismatch, goTypeFix(slot.Type),
				"%s is of type %s, which cannot be scanned into a Go %s", slot.Name, refusal.Spell(slot.Type), c.spellType(t)))
		}
	}
}

var goTypes = map[cql.TypeKind]string{
	cql.ASCII: "string", cql.Text: "string", cql.Blob: "[]byte", cql.Bool: "bool", cql.TinyInt: "int8", cql.SmallInt: "int16", cql.Int: "int",
	cql.BigInt: "int64", cql.Counter: "int64", cql.VarInt: "*big.Int", cql.Float32: "float32", cql.Double: "float64", cql.Decimal: "*inf.Dec",
	cql.Date: "time.Time", cql.Timestamp: "time.Time", cql.Time: "time.Duration", cql.Duration: "gocql.Duration",
	cql.UUID: "gocql.UUID", cql.TimeUUID: "gocql.UUID", cql.Inet: "net.IP", cql.UDT: "a struct", cql.Tuple: "a struct or a slice",
	cql.List: "a slice of its elements", cql.SetOf: "a slice of its elements", cql.Vector: "a slice of its elements", cql.Map: "a map of its keys and values",
}

func goTypeFix(t cql.Type) string {
	return "check the order of the arguments, or use " + goTypes[t.Kind]
}
