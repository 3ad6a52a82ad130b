// Package ddl works out tables from the statements that define them, with no server.
package ddl

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// Catalog is the schema that a series of statements leaves. It takes them on
// trust, and ignores a change to something that it does not know.
type Catalog struct {
	tables objects[*schema.Table]
	types  objects[cql.Type]
	// indexes and views give the name of the table that each belongs to.
	indexes, views objects[string]
	// forms gives each index that a statement created its indexForm.
	forms objects[string]
	// keyspaces holds those that statements created.
	keyspaces map[string]bool
	// dropped holds the columns that ALTER TABLE removed from each table.
	dropped objects[map[string]*schema.Column]
	// undo reverses the changes made during Try. It is nil at other times.
	undo []func()
}

// objects holds schema objects of one kind by name, then keyspace.
type objects[T any] map[string]map[string]T

// Placeholder matches what a template's variable, such as ${keyspace}, becomes in a name.
var Placeholder = regexp.MustCompile(`__\w+_`)

// MayBe reports whether two keyspaces can be the same one. Scripts often leave
// the name to the connection or to a template.
func MayBe(a, b string) bool {
	return a == b || a == "" || b == "" || Placeholder.MatchString(a) != Placeholder.MatchString(b)
}

// find returns the object in that keyspace, or else the only one of that name if it may be there.
func (o objects[T]) find(keyspace, name string) (value T, home string, found bool) {
	named := o[name]
	if exact, ok := named[keyspace]; ok {
		return exact, keyspace, true
	}
	if len(named) != 1 {
		return value, "", false
	}
	for other, only := range named {
		if MayBe(keyspace, other) {
			return only, other, true
		}
	}
	return value, "", false
}

func (o objects[T]) put(c *Catalog, keyspace, name string, value T) {
	if o[name] == nil {
		o[name] = map[string]T{}
	}
	set(c, o[name], keyspace, value)
}

func (o objects[T]) remove(c *Catalog, keyspace, name string) {
	if _, home, found := o.find(keyspace, name); found {
		unset(c, o[name], home)
	}
}

func (o objects[T]) removeKeyspace(c *Catalog, keyspace string) {
	for _, named := range o {
		unset(c, named, keyspace)
	}
}

func set[K comparable, V any](c *Catalog, m map[K]V, key K, value V) {
	unset(c, m, key)
	m[key] = value
}

func unset[K comparable, V any](c *Catalog, m map[K]V, key K) {
	if old, had := m[key]; c.undo != nil {
		c.undo = append(c.undo, func() {
			delete(m, key)
			if had {
				m[key] = old
			}
		})
	}
	delete(m, key)
}

// New returns a catalog that holds the given tables.
func New(tables ...*schema.Table) *Catalog {
	c := &Catalog{
		tables: objects[*schema.Table]{}, types: objects[cql.Type]{}, indexes: objects[string]{}, views: objects[string]{},
		forms: objects[string]{}, keyspaces: map[string]bool{}, dropped: objects[map[string]*schema.Column]{},
	}
	for _, t := range tables {
		c.put(t)
		c.dropped.put(c, t.Keyspace, t.Name, map[string]*schema.Column{})
	}
	return c
}

func (c *Catalog) put(t *schema.Table) {
	c.tables.put(c, t.Keyspace, t.Name, t)
	for _, index := range t.Indexes {
		c.indexes.put(c, t.Keyspace, index.Name, t.Name)
	}
}

// PutType adds a user-defined type.
func (c *Catalog) PutType(keyspace string, udt cql.Type) { c.types.put(c, keyspace, udt.Name, udt) }

// Try runs change, and then puts the catalog back as it was. Calls do not nest.
func (c *Catalog) Try(change func()) {
	c.undo = []func(){}
	change()
	for i := len(c.undo) - 1; i >= 0; i-- {
		c.undo[i]()
	}
	c.undo = nil
}

// Lookup returns a table or view, or nil. If the keyspace has none of that name,
// it returns the only one whose keyspace MayBe the same.
func (c *Catalog) Lookup(keyspace, name string) *schema.Table {
	t, _, _ := c.tables.find(keyspace, name)
	return t
}

// Type returns a user-defined type with its present fields.
func (c *Catalog) Type(keyspace, name string) (cql.Type, bool) {
	udt, _, found := c.types.find(keyspace, name)
	return udt, found
}

// Find reports whether an object exists, and in which keyspace.
func (c *Catalog) Find(kind cql.Object, keyspace, name string) (home string, found bool) {
	switch kind {
	case cql.KeyspaceObject:
		return keyspace, c.keyspaces[name]
	case cql.TypeObject:
		_, home, found = c.types.find(keyspace, name)
	case cql.IndexObject:
		_, home, found = c.indexes.find(keyspace, name)
	default:
		_, home, found = c.tables.find(keyspace, name)
	}
	return home, found
}

// Dropped returns the column that a table last had under that name, or nil.
func (c *Catalog) Dropped(t *schema.Table, name string) *schema.Column {
	return c.dropped[t.Name][t.Keyspace][name]
}

// ViewOf returns the name of a materialized view of t, or "".
func (c *Catalog) ViewOf(t *schema.Table) (view string) {
	for name, named := range c.views {
		if named[t.Keyspace] == t.Name {
			view = max(view, name)
		}
	}
	return view
}

// Duplicate returns the name of an index of t that is the same as a new one, or "".
func (c *Catalog) Duplicate(t *schema.Table, d *cql.Definition) string {
	for _, index := range t.Indexes {
		if c.forms[index.Name][t.Keyspace] == indexForm(d) {
			return index.Name
		}
	}
	return ""
}

// indexForm spells all of an index's definition but its name.
func indexForm(d *cql.Definition) string {
	options, _ := d.Option("options")
	form := fmt.Sprint(d.Using, options.Entries)
	for _, target := range d.Targets {
		form += fmt.Sprintf(" %s(%q)", cmp.Or(target.Function, "values"), target.Column)
	}
	return form
}

// UserOf returns the name of a table or type that uses a type directly, or "".
func (c *Catalog) UserOf(keyspace, udt string) (user string) {
	for name, named := range c.tables {
		for _, column := range cmp.Or(named[keyspace], &schema.Table{}).Columns {
			if Mentions(column.Type, udt) {
				user = max(user, name)
			}
		}
	}
	for name, named := range c.types {
		for _, field := range named[keyspace].Args {
			if Mentions(field, udt) {
				user = max(user, name)
			}
		}
	}
	return user
}

// Mentions reports whether t, as it is written, names a user-defined type.
func Mentions(t cql.Type, udt string) bool {
	if t.Kind == cql.UDT {
		return t.Name == udt
	}
	for _, arg := range t.Args {
		if Mentions(arg, udt) {
			return true
		}
	}
	return false
}
