package lint

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/refusal"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// certainty is how sure lint is that the server, too, lacks an object.
type certainty int

const (
	elsewhere certainty = iota // another file creates it, and may run first
	unknown                    // the files say too little; it is listed at the end
	likely                     // a warning
	certain                    // an error
)

// history is what the scripts create and drop, taken together.
type history struct {
	final *ddl.Catalog
	// created is keyed by an object without its keyspace.
	created map[refusal.Object][]creation
	// dropped holds what the statements so far have dropped.
	dropped map[refusal.Object]bool
	// keyspaces holds those in which the scripts create a table or type.
	keyspaces []string
	// partial is set if some statement that could not be read may create anything.
	partial bool
}

type creation struct {
	keyspace string
	script   *Script
	offset   int
}

// object returns what a CREATE, ALTER or DROP names.
func (s statement) object() refusal.Object {
	d := s.parsed.Definition
	return refusal.Object{Kind: d.Object, Keyspace: cmp.Or(s.parsed.Table.Keyspace, s.keyspace), Name: d.Name.Name}
}

// anywhere drops an object's keyspace. Views and tables share their names.
func anywhere(o refusal.Object) refusal.Object {
	if o.Kind == cql.ViewObject {
		o.Kind = cql.TableObject
	}
	o.Keyspace = ""
	return o
}

func (l *Linter) survey(scripts []*Script) *history {
	h := &history{created: map[refusal.Object][]creation{}, dropped: map[refusal.Object]bool{}}
	h.final = l.initialCatalog(h)
	for _, script := range scripts {
		if script.down {
			continue
		}
		h.partial = h.partial || script.includes
		for s := range script.statements(l.Keyspace) {
			if s.err != nil {
				h.partial = h.partial || s.templated() && cql.FirstWord(s.text) != "insert" || errors.Is(s.err, cql.ErrLimit)
				continue
			}
			h.final.Apply(s.parsed, s.keyspace)
			if s.parsed.Kind != cql.Create {
				continue
			}
			object := s.object()
			h.created[anywhere(object)] = append(h.created[anywhere(object)], creation{object.Keyspace, script, s.offset})
			if (object.Kind == cql.TableObject || object.Kind == cql.TypeObject) && !slices.Contains(h.keyspaces, object.Keyspace) {
				h.keyspaces = append(h.keyspaces, object.Keyspace)
			}
		}
	}
	return h
}

// initialCatalog leaves out the live objects that the scripts create, since those
// scripts have then most likely been applied, and are checked from their start.
func (l *Linter) initialCatalog(h *history) *ddl.Catalog {
	creates := func(kind cql.Object, keyspace, name string) bool {
		_, found := h.creationOf(refusal.Object{Kind: kind, Keyspace: keyspace, Name: name})
		return found
	}
	catalog := ddl.New(slices.DeleteFunc(slices.Clone(l.Tables), func(t *schema.Table) bool { return creates(cql.TableObject, t.Keyspace, t.Name) })...)
	for _, udt := range l.Types {
		if !creates(cql.TypeObject, l.Keyspace, udt.Name) {
			catalog.PutType(l.Keyspace, udt)
		}
	}
	return catalog
}

func (h *history) creationOf(object refusal.Object) (creation, bool) {
	for _, c := range h.created[anywhere(object)] {
		if ddl.MayBe(c.keyspace, object.Keyspace) {
			return c, true
		}
	}
	return creation{}, false
}

// noteDrop must be called before the statement is applied.
func (h *history) noteDrop(s statement, catalog *ddl.Catalog) {
	if s.parsed.Kind != cql.Drop || s.script.down {
		return
	}
	object := s.object()
	if _, existed := catalog.Find(object.Kind, object.Keyspace, object.Name); existed {
		h.dropped[object] = true
	}
}

// describes reports whether the scripts define anything in what may be that keyspace.
func (h *history) describes(keyspace string) bool {
	return slices.ContainsFunc(h.keyspaces, func(other string) bool { return ddl.MayBe(keyspace, other) })
}

func (l *Linter) missingInScript(s statement, object refusal.Object) certainty {
	h := l.history
	first, created := h.creationOf(object)
	_, ownKeyspace := l.catalog.Find(cql.KeyspaceObject, "", object.Keyspace)
	switch {
	case h.partial:
		return unknown
	case h.dropped[object], created && first.script.version != nil && s.script.version != nil:
		return certain
	case created && first.script == s.script && first.offset >= s.offset && s.parsed.Kind != cql.Drop:
		return certain
	case created:
		return elsewhere
	case l.Live && object.Keyspace == l.Keyspace:
		return certain
	case s.parsed.Definition == nil:
		return unknown
	case ownKeyspace:
		return certain
	case h.describes(object.Keyspace):
		return likely
	}
	return unknown
}

func (l *Linter) missingInCall(object refusal.Object) certainty {
	switch {
	case l.history.partial:
		return unknown
	case l.Live && object.Keyspace == l.Keyspace:
		return certain
	case l.history.describes(object.Keyspace):
		return likely
	}
	return unknown
}
