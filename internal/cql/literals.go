package cql

import (
	"net/netip"
	"slices"
	"strings"
)

// lift records the literals of t, which stands where the grammar takes any term.
func (p *parser) lift(t *Term, cassandraOnly bool) {
	if t.Kind == TupleTerm || t.Kind == UDTTerm && !hasDuplicate(t.Fields) {
		for _, item := range t.Items {
			p.lift(item, true)
		}
	} else if liftable(t) {
		t.CassandraOnly = cassandraOnly
		p.literals = p.appendTerm(p.literals, t)
	}
}

func (p *parser) liftSubscript(column *Term) {
	if subscript, _ := column.part(); subscript != nil {
		p.lift(subscript, false)
	}
}

// hasDuplicate finds a field given twice. The server drops the first, and would lose a marker there.
func hasDuplicate(fields []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(fields)))) < len(fields)
}

// liftable reports whether Encode takes t for some type.
func liftable(t *Term) bool {
	switch t.Kind {
	case String, Boolean, UUIDTerm, Hex:
		return true
	case Integer, Float:
		return t.form != gluedForm && isNumber(t)
	case ListTerm, SetTerm, MapTerm:
		return !slices.ContainsFunc(t.Items, func(item *Term) bool { return !liftable(item) })
	}
	return false
}

// isNumber reports whether t is an integer or a float other than NaN and Infinity.
func isNumber(t *Term) bool {
	return t.Kind == Integer || t.Kind == Float && isDigit(strings.TrimPrefix(t.Source, "-")[0])
}

// Unquote returns the contents of a string literal, and the source of any other term.
func Unquote(term *Term) string {
	if term.Kind != String {
		return term.Source
	}
	return unquote(term.Source)
}

// IsNow reports whether term is the string 'now', in any case.
func IsNow(term *Term) bool {
	return term.Kind == String && len(term.Source) <= len("$$now$$") && equalFold(Unquote(term), "now")
}

// FixedAtPrepare reports whether term, as a value of type t, holds at any depth
// a string that the server resolves once, when it prepares the statement: 'now'
// as a timestamp, or anything but a numeric address as an inet. Where the type
// is unknown (the zero Type, or a function's argument), 'now' counts.
func FixedAtPrepare(term *Term, t Type) bool {
	if term.Kind == String {
		if t.Kind == Inet {
			addr, err := netip.ParseAddr(Unquote(term))
			return err != nil || addr.Zone() != ""
		}
		return (t.Kind == Timestamp || t.Kind == Custom) && IsNow(term)
	}
	for i, item := range term.Items {
		if FixedAtPrepare(item, itemType(term, i, t)) {
			return true
		}
	}
	return false
}

// itemType returns the type of term.Items[i] when term has type t, or the zero Type.
func itemType(term *Term, i int, t Type) Type {
	switch {
	case term.isCollection() && len(t.Args) > 0:
		return t.Args[i%len(t.Args)]
	case term.Kind == UDTTerm:
		if field := slices.Index(t.Fields, term.Fields[i]); field >= 0 {
			return t.Args[field]
		}
	case term.Kind == TupleTerm && t.Kind == Tuple && i < len(t.Args):
		return t.Args[i]
	case term.Kind == TupleTerm, term.Kind == Expression && t.Kind == Inet:
		return t // the choices of IN, plain parentheses or a hint
	case term.Kind == Call && strings.HasPrefix(term.Name, "inet"):
		return Type{Kind: Inet}
	}
	return Type{}
}
