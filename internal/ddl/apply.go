package ddl

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// Apply makes the change that s declares, if any, on a connection to keyspace.
func (c *Catalog) Apply(s *cql.Statement, keyspace string) {
	d := s.Definition
	if d == nil {
		return
	}
	keyspace = cmp.Or(s.Table.Keyspace, keyspace)
	existing := c.Lookup(keyspace, s.Table.Name)
	switch {
	case s.Kind == cql.Drop:
		c.drop(d, keyspace, existing)
	case d.Object == cql.TypeObject:
		c.declareType(s, keyspace)
	case d.Object == cql.KeyspaceObject:
		if s.Kind == cql.Create {
			set(c, c.keyspaces, d.Name.Name, true)
		}
	case s.Kind == cql.Create && d.Object != cql.IndexObject:
		if existing == nil || !d.IfNotExists {
			c.create(s, keyspace)
		}
	case existing == nil:
	case d.Object == cql.IndexObject:
		c.index(d, *existing)
	default:
		c.alter(d, *existing)
	}
}

func (c *Catalog) drop(d *cql.Definition, keyspace string, existing *schema.Table) {
	name := d.Name.Name
	switch d.Object {
	case cql.KeyspaceObject:
		unset(c, c.keyspaces, name)
		c.tables.removeKeyspace(c, name)
		c.types.removeKeyspace(c, name)
		c.indexes.removeKeyspace(c, name)
		c.views.removeKeyspace(c, name)
	case cql.TypeObject:
		c.types.remove(c, keyspace, name)
	case cql.IndexObject:
		table, home, _ := c.indexes.find(keyspace, name)
		c.indexes.remove(c, keyspace, name)
		if old := c.Lookup(home, table); old != nil {
			t := *old
			t.Indexes = slices.DeleteFunc(slices.Clone(t.Indexes), func(i schema.Index) bool { return i.Name == name })
			c.put(&t)
		}
	default:
		if existing == nil {
			return
		}
		c.tables.remove(c, existing.Keyspace, name)
		c.views.remove(c, existing.Keyspace, name)
		for _, index := range existing.Indexes {
			c.indexes.remove(c, existing.Keyspace, index.Name)
		}
	}
}

func (c *Catalog) declareType(s *cql.Statement, keyspace string) {
	d := s.Definition
	udt := cql.Type{Kind: cql.UDT, Name: s.Table.Name}
	switch old, home, found := c.types.find(keyspace, udt.Name); {
	case s.Kind == cql.Alter && found:
		keyspace = home
		udt.Fields, udt.Args = slices.Clone(old.Fields), slices.Clone(old.Args)
	case s.Kind == cql.Alter || found && d.IfNotExists:
		return
	}
	for _, field := range d.Columns {
		if !d.IfColumn || !slices.Contains(udt.Fields, field.Name) {
			udt.Fields, udt.Args = append(udt.Fields, field.Name), append(udt.Args, c.withFields(field.Type, keyspace))
		}
	}
	for _, rename := range d.Renamed {
		if i := slices.Index(udt.Fields, rename.From); i >= 0 {
			udt.Fields[i] = rename.To
		}
	}
	c.PutType(keyspace, udt)
}

func (c *Catalog) withFields(t cql.Type, keyspace string) cql.Type {
	if t.Kind == cql.UDT {
		udt, _ := c.Type(keyspace, t.Name)
		t.Fields, t.Args = udt.Fields, udt.Args
		return t
	}
	t.Args = slices.Clone(t.Args)
	for i, arg := range t.Args {
		t.Args[i] = c.withFields(arg, keyspace)
	}
	return t
}

func (c *Catalog) create(s *cql.Statement, keyspace string) {
	d := s.Definition
	t := schema.Table{Keyspace: keyspace, Name: d.Name.Name, Columns: map[string]*schema.Column{}, View: d.Object == cql.ViewObject}
	if t.View {
		base := c.Lookup(keyspace, d.Base.Name)
		if base == nil {
			return
		}
		c.views.put(c, keyspace, t.Name, base.Name)
		for name, column := range base.Columns {
			if len(s.Selectors) == 0 || slices.Contains(d.PartitionKey, name) || slices.Contains(d.Clustering, name) ||
				slices.ContainsFunc(s.Selectors, func(selector cql.Selector) bool { return selector.Column == name }) {
				t.Columns[name] = &schema.Column{Name: name, Type: column.Type}
			}
		}
	}
	c.declare(d, &t)
	key := func(names []string, kind schema.ColumnKind) (columns []*schema.Column) {
		for _, name := range names {
			if column := t.Columns[name]; column != nil {
				column.Kind, columns = kind, append(columns, column)
			}
		}
		return columns
	}
	t.PartitionKey, t.Clustering = key(d.PartitionKey, schema.PartitionKey), key(d.Clustering, schema.Clustering)
	c.dropped.put(c, t.Keyspace, t.Name, map[string]*schema.Column{})
	if len(t.PartitionKey) > 0 {
		c.put(&t)
	}
}

// declare adds a definition's columns and options to t.
func (c *Catalog) declare(d *cql.Definition, t *schema.Table) {
	for _, declared := range d.Columns {
		column := &schema.Column{Name: declared.Name, Type: c.withFields(declared.Type, t.Keyspace)}
		if declared.Static {
			column.Kind = schema.Static
		}
		if t.Columns[column.Name] == nil {
			t.Columns[column.Name] = column
		}
	}
	if option, ok := d.Option("default_time_to_live"); ok {
		t.DefaultTTL, _ = strconv.Atoi(option.Value) // the server refuses any other value
	}
	if option, ok := d.Option("transactions"); ok {
		t.Transactional = strings.EqualFold(option.Entries["enabled"], "true")
	}
}

func (c *Catalog) alter(d *cql.Definition, t schema.Table) {
	t.Columns, t.PartitionKey, t.Clustering = maps.Clone(t.Columns), slices.Clone(t.PartitionKey), slices.Clone(t.Clustering)
	c.declare(d, &t)
	for _, name := range d.Dropped {
		if old := t.Columns[name]; old != nil {
			set(c, c.dropped[t.Name][t.Keyspace], name, old)
		}
		delete(t.Columns, name)
	}
	for _, rename := range d.Renamed {
		old := t.Columns[rename.From]
		if old == nil {
			continue
		}
		renamed := &schema.Column{Name: rename.To, Kind: old.Kind, Type: old.Type}
		delete(t.Columns, rename.From)
		t.Columns[rename.To] = renamed
		for _, key := range [][]*schema.Column{t.PartitionKey, t.Clustering} {
			if i := slices.Index(key, old); i >= 0 {
				key[i] = renamed
			}
		}
	}
	for _, altered := range d.Altered {
		if old := t.Columns[altered.Name]; old != nil && old.Kind == schema.Regular && altered.Type.Kind != cql.Custom {
			t.Columns[old.Name] = &schema.Column{Name: old.Name, Type: altered.Type}
		}
	}
	c.put(&t)
}

func (c *Catalog) index(d *cql.Definition, t schema.Table) {
	index := schema.Index{Name: d.Name.Name, Include: d.Include}
	for _, target := range d.Targets {
		index.Columns = append(index.Columns, target.Column)
	}
	taken := func() bool {
		_, found := c.indexes[index.Name][t.Keyspace]
		return found
	}
	if index.Name == "" {
		stem := t.Name + "_" + strings.Join(index.Columns, "_") + "_idx"
		index.Name = stem
		for n := 1; taken() && !d.IfNotExists; n++ {
			index.Name = stem + "_" + strconv.Itoa(n)
		}
	}
	if taken() {
		return
	}
	c.forms.put(c, t.Keyspace, index.Name, indexForm(d))
	t.Indexes = append(slices.Clip(t.Indexes), index)
	c.put(&t)
}
