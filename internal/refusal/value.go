package refusal

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// constants gives the types that Cassandra lets each form of constant stand for.
var constants = map[cql.TermKind]struct {
	noun  string
	types []cql.TypeKind
}{
	cql.String: {"a string", []cql.TypeKind{cql.ASCII, cql.Text, cql.Inet, cql.Date, cql.Time, cql.Timestamp, cql.Duration}},
	cql.Integer: {"an integer", []cql.TypeKind{
		cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt, cql.VarInt, cql.Counter, cql.Decimal, cql.Double, cql.Float32,
		cql.Date, cql.Time, cql.Timestamp, cql.Duration,
	}},
	cql.Float:        {"a fraction", []cql.TypeKind{cql.Decimal, cql.Double, cql.Float32}},
	cql.Boolean:      {"a boolean", []cql.TypeKind{cql.Bool}},
	cql.UUIDTerm:     {"a UUID", []cql.TypeKind{cql.UUID, cql.TimeUUID}},
	cql.Hex:          {"a blob", []cql.TypeKind{cql.Blob}},
	cql.DurationTerm: {"a duration", []cql.TypeKind{cql.Duration}},
}

// results gives the types that take the result of the commonest functions. A blob takes any.
var results = map[string][]cql.TypeKind{
	"now":              {cql.Blob, cql.UUID, cql.TimeUUID},
	"currenttimeuuid":  {cql.Blob, cql.UUID, cql.TimeUUID},
	"uuid":             {cql.Blob, cql.UUID},
	"totimestamp":      {cql.Blob, cql.Timestamp, cql.BigInt, cql.VarInt, cql.Time},
	"currenttimestamp": {cql.Blob, cql.Timestamp, cql.BigInt, cql.VarInt, cql.Time},
}

// value checks that a term fits a type, and notes the type of each marker in it.
// YCQL converts between more types, so there only markers are noted.
func (r *reviewer) value(name string, term *cql.Term, t cql.Type) {
	if term == nil || t.Kind == cql.Custom {
		return
	}
	if why := r.misfit(name, term, t); why != "" && r.cassandra {
		r.refuse(term.Span, "give a value of that type, or bind one", "%s takes %s, but is given %s", name, Spell(t), why)
	}
}

// Spell returns a type as people write it.
func Spell(t cql.Type) string { return strings.ReplaceAll(t.String(), `"`, "") }

// misfit describes a term if it cannot be of that type. It checks the term's items itself.
func (r *reviewer) misfit(name string, term *cql.Term, t cql.Type) string {
	switch term.Kind {
	case cql.Marker:
		r.review.Markers[term.Index] = Slot{name, t}
	case cql.Null, cql.Expression:
	case cql.Call:
		if types, known := results[strings.ReplaceAll(term.Name, "_", "")]; known && !slices.Contains(types, t.Kind) {
			return "the result of " + term.Name + "()"
		}
	case cql.ListTerm:
		if t.Kind == cql.Vector && len(term.Items) != t.Dimension {
			return "a vector of length " + strconv.Itoa(len(term.Items))
		}
		return r.elements(name, term, t, "a list", t.Kind == cql.List || t.Kind == cql.Vector)
	case cql.SetTerm:
		return r.elements(name, term, t, "a set", t.Kind == cql.SetOf || len(term.Items) == 0 && t.Kind == cql.Map)
	case cql.MapTerm:
		return r.elements(name, term, t, "a map", t.Kind == cql.Map)
	case cql.TupleTerm:
		return r.tuple(name, term, t)
	case cql.UDTTerm:
		return r.fields(name, term, t)
	default:
		return misfitConstant(term, t)
	}
	return ""
}

func (r *reviewer) elements(name string, term *cql.Term, t cql.Type, noun string, fits bool) string {
	if !fits {
		return noun
	}
	for i, item := range term.Items {
		if item.Kind == cql.Null {
			return noun + " that holds null"
		}
		r.value(name, item, t.Args[i%len(t.Args)])
	}
	return ""
}

func (r *reviewer) tuple(name string, term *cql.Term, t cql.Type) string {
	switch {
	case t.Kind == cql.UDT: // its fields may be given by position
	case t.Kind != cql.Tuple && len(term.Items) == 1:
		return r.misfit(name, term.Items[0], t)
	case t.Kind != cql.Tuple || len(term.Items) > len(t.Args):
		return "a tuple of " + strconv.Itoa(len(term.Items))
	default:
		for i, item := range term.Items {
			r.value(name, item, t.Args[i])
		}
	}
	return ""
}

func (r *reviewer) fields(name string, term *cql.Term, t cql.Type) string {
	if t.Kind != cql.UDT {
		return "the fields of a user-defined type"
	}
	last := map[string]int{}
	for i, field := range term.Fields {
		last[field] = i
	}
	for i, field := range term.Fields {
		typ, exists := r.field(t, field)
		if !exists {
			return "a field that it does not have"
		}
		// Of a field that is given twice, the server reads only the last.
		if last[field] == i {
			r.value(name+"."+field, term.Items[i], typ)
		}
	}
	return ""
}

// field looks the type up again, since ALTER TYPE may have changed it. Any field
// of a type that is not known exists, and is Custom.
func (r *reviewer) field(t cql.Type, name string) (_ cql.Type, exists bool) {
	udt, known := r.catalog.Type(r.Keyspace, t.Name)
	if i := slices.Index(udt.Fields, name); i >= 0 {
		return udt.Args[i], true
	}
	return cql.Type{}, !known
}

func misfitConstant(term *cql.Term, t cql.Type) string {
	form := constants[term.Kind]
	if t.Kind == cql.Tuple || t.Kind == cql.UDT || t.Kind == cql.Vector && term.Kind == cql.String {
		return "" // Cassandra tries to read the constant as the whole value
	}
	if !slices.Contains(form.types, t.Kind) {
		return form.noun
	}
	if _, certain := cql.Encode(term, t); certain {
		return ""
	}
	switch t.Kind {
	case cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt, cql.Counter:
		return "an integer outside its range"
	case cql.TimeUUID:
		return "a UUID that is not of version 1"
	case cql.Blob:
		return "an odd number of hex digits"
	case cql.ASCII:
		return "characters outside ASCII"
	case cql.Date, cql.Time, cql.Timestamp, cql.Duration:
		// The server takes many spellings, but all except these have a digit.
		if text := cql.Unquote(term); term.Kind == cql.String && text != "" && !strings.EqualFold(text, "now") && !strings.ContainsFunc(text, unicode.IsDigit) {
			return "a string that does not spell one"
		}
	}
	return ""
}

// maxTTL is twenty years, in seconds.
const maxTTL = 630_720_000

// clauses checks what needs no table.
func (r *reviewer) clauses() {
	r.value("USING TIMESTAMP", r.Timestamp, cql.Type{Kind: cql.BigInt})
	r.bounded("USING TTL", r.TTL, 0, maxTTL)
	r.bounded("LIMIT", r.Limit, 1, 1<<31-1)
	r.bounded("PER PARTITION LIMIT", r.PerPartitionLimit, 1, 1<<31-1)
	const otherServer = "leave it out, or lint with --server ycql"
	switch {
	case !r.cassandra:
		if r.PerPartitionLimit != nil || len(r.GroupBy) > 0 {
			r.refuse(r.Span, "do that in the application", "YCQL has no GROUP BY or PER PARTITION LIMIT")
		}
	case r.Offset != nil:
		r.refuse(r.Offset.Span, "use paging, or lint with --server ycql", "Cassandra has no OFFSET")
	case r.ReturnsStatus:
		r.refuse(r.Span, otherServer, "Cassandra has no RETURNS STATUS AS ROW")
	case r.Kind == cql.Select && len(r.Conditions) > 0:
		r.refuse(r.Conditions[0].Span, otherServer, "Cassandra has no IF on a SELECT")
	case r.Kind == cql.Insert && r.Conditional && !r.IfNotExists:
		r.refuse(r.Span, "use UPDATE, or lint with --server ycql", "the only condition of an INSERT is IF NOT EXISTS")
	case r.Kind != cql.Insert && r.IfNotExists:
		r.refuse(r.Span, "use INSERT, or lint with --server ycql", "only an INSERT takes IF NOT EXISTS")
	case r.Kind == cql.Delete && r.TTL != nil:
		r.refuse(r.TTL.Span, "leave it out", "a DELETE takes no TTL")
	case r.Conditional && r.Timestamp != nil:
		r.refuse(r.Timestamp.Span, "leave it out", "a conditional write takes no USING TIMESTAMP")
	}
}

func (r *reviewer) bounded(clause string, term *cql.Term, least, most int64) {
	if term == nil {
		return
	}
	if term.Kind == cql.Marker {
		r.value(clause, term, cql.Type{Kind: cql.Int})
	} else if n, err := strconv.ParseInt(term.Source, 10, 64); r.cassandra && (err != nil || n < least || n > most) {
		r.refuse(term.Span, "", "%s must be from %d to %d", clause, least, most)
	}
}
