package standin

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/schema"
)

type keyspace struct {
	replication map[string]string
	tables      map[string]*table // and indexes
	types       map[string]cql.Type
}

var (
	errNotFound  = qlError(objectNotFound, "The object does not exist")
	errDuplicate = qlError(duplicateObject, "Object already exists")
	descending   = regexp.MustCompile(`(?i)\bCLUSTERING\s+ORDER\b[^)]*\bDESC\b`)
)

func (c *Cluster) table(keyspace, name string) (*table, error) {
	if schema.IsSystem(keyspace) && systemTables()[keyspace+"."+name] != nil {
		return systemTables()[keyspace+"."+name], nil
	}
	if k := c.keyspaces[keyspace]; k != nil && k.tables[name] != nil && k.tables[name].base == nil {
		return k.tables[name], nil
	}
	return nil, errNotFound
}

// define executes USE, TRUNCATE and DDL.
func (c *Cluster) define(p *prepared, conn *conn) (body, error) {
	switch p.Kind {
	case cql.Use:
		name := p.keyspace
		if conn == nil || c.keyspaces[name] == nil && !schema.IsSystem(name) {
			return nil, errNotFound
		}
		conn.keyspace = name
		return body{}.int(resultKeyspace).string(name), nil
	case cql.Truncate:
		t, err := c.table(p.keyspace, p.Table.Name)
		if err == nil {
			clear(t.buckets)
		}
		return void(), err
	}
	d := p.Definition
	change := body{}.int(resultSchemaChange).string(map[cql.Kind]string{cql.Create: "CREATED", cql.Alter: "UPDATED", cql.Drop: "DROPPED"}[p.Kind])
	var err error
	switch k := c.keyspaces[p.keyspace]; {
	case d.Object == cql.KeyspaceObject:
		change, err = change.string("KEYSPACE").string(d.Name.Name), c.defineKeyspace(p.Kind, d)
	case k == nil:
		err = errNotFound
	case d.Object == cql.TypeObject:
		change, err = change.string("TYPE").string(p.keyspace).string(d.Name.Name), k.defineType(p.Kind, d)
	default:
		change, err = change.string("TABLE").string(p.keyspace).string(p.Table.Name), c.defineTable(k, p)
	}
	if err == error(errNotFound) && d.IfExists || err == error(errDuplicate) && d.IfNotExists {
		return void(), nil
	}
	return change, err
}

// checkExistence refuses to create what exists, or to change what does not.
func checkExistence(kind cql.Kind, exists bool) error {
	switch {
	case kind == cql.Create && exists:
		return errDuplicate
	case kind != cql.Create && !exists:
		return errNotFound
	}
	return nil
}

func (c *Cluster) defineKeyspace(kind cql.Kind, d *cql.Definition) error {
	k := c.keyspaces[d.Name.Name]
	switch err := checkExistence(kind, k != nil); {
	case err != nil:
		return err
	case kind == cql.Create:
		// YCQL ignores the replication that it is given.
		c.keyspaces[d.Name.Name] = &keyspace{tables: map[string]*table{}, types: map[string]cql.Type{}, replication: map[string]string{
			"class": "org.apache.cassandra.locator.SimpleStrategy", "replication_factor": strconv.Itoa(min(3, len(c.nodes))),
		}}
	case kind == cql.Drop && len(k.tables)+len(k.types) > 0:
		return &Error{Message: "Server Error. Cannot delete keyspace which has a table or type\n (ql error -2)"}
	case kind == cql.Drop:
		delete(c.keyspaces, d.Name.Name)
	}
	return nil
}

func (k *keyspace) defineType(kind cql.Kind, d *cql.Definition) error {
	_, exists := k.types[d.Name.Name]
	switch err := checkExistence(kind, exists); {
	case err != nil:
		return err
	case kind == cql.Alter:
		return qlError(notSupported, "ALTER TYPE")
	case kind == cql.Drop:
		delete(k.types, d.Name.Name)
		return nil
	}
	fields, err := k.columns(d.Columns)
	if err != nil {
		return err
	}
	t := cql.Type{Kind: cql.UDT, Name: d.Name.Name}
	for _, field := range fields {
		t.Fields, t.Args = append(t.Fields, field.name), append(t.Args, field.typ)
	}
	k.types[t.Name] = t
	return nil
}

func (k *keyspace) columns(definitions []cql.ColumnDefinition) ([]column, error) {
	columns := make([]column, len(definitions))
	for i, d := range definitions {
		t, err := k.resolve(d.Type)
		if err != nil {
			return nil, err
		}
		columns[i] = column{d.Name, t}
	}
	return columns, nil
}

// resolve fills in the fields of UDTs.
func (k *keyspace) resolve(t cql.Type) (cql.Type, error) {
	if t.Kind == cql.UDT {
		udt, known := k.types[t.Name]
		udt.Frozen = t.Frozen
		if !known {
			return t, qlError(objectNotFound, "Could not find user defined type")
		}
		return udt, nil
	}
	if _, known := typeInfo[t.Kind]; !known {
		return t, qlError(notSupported, "Unsupported datatype")
	}
	var err error
	t.Args = slices.Clone(t.Args)
	for i := 0; i < len(t.Args) && err == nil; i++ {
		t.Args[i], err = k.resolve(t.Args[i])
	}
	return t, err
}

func (c *Cluster) defineTable(k *keyspace, p *prepared) error {
	d := p.Definition
	name := d.Name.Name
	if name == "" {
		name = d.Base.Name + "_" + d.Targets[0].Column + "_idx"
	}
	t := k.tables[name]
	err := checkExistence(p.Kind, t != nil)
	switch {
	case d.Object == cql.ViewObject:
		return qlError(notSupported, "Materialized views")
	case descending.MatchString(p.Text):
		return lacks("descending clustering order")
	case err != nil:
		return err
	case p.Kind == cql.Drop:
		k.drop(t)
		return nil
	case p.Kind == cql.Alter:
		return k.alter(t, d)
	case d.Object == cql.IndexObject:
		t, err = newIndex(k.tables[d.Base.Name], d)
	default:
		t, err = k.newTable(d)
	}
	if err != nil {
		return err
	}
	t.keyspace, t.name, t.definition, t.predicate = p.keyspace, name, d, p.Where
	t.tablets = c.newTablets(min(max(1, numberOption(d, "tablets", c.config.Tablets)), route.MaxHash+1))
	k.tables[name] = t
	return nil
}

func numberOption(d *cql.Definition, name string, absent int) int {
	option, _ := d.Option(name)
	if n, err := strconv.Atoi(option.Value); err == nil {
		return n
	}
	return absent
}

func (k *keyspace) newTable(d *cql.Definition) (*table, error) {
	columns, err := k.columns(d.Columns)
	if err != nil {
		return nil, err
	}
	t, err := keyedTable(columns, d.PartitionKey, d.Clustering, d)
	if err != nil {
		return nil, err
	}
	t.static = staticColumns(d)
	return t, nil
}

func keyedTable(columns []column, partitionKey, clustering []string, d *cql.Definition) (*table, error) {
	transactions, _ := d.Option("transactions")
	t := &table{
		id: newUUID(), columns: slices.Clone(columns), hashed: len(partitionKey), buckets: map[int][]*row{},
		transactional: transactions.Entries["enabled"] == "true", defaultTTL: numberOption(d, "default_time_to_live", 0),
	}
	for _, name := range slices.Concat(partitionKey, clustering) {
		i := t.position(name)
		if i < t.keys || t.columns[i].typ.MultiCell() || t.columns[i].typ.Kind == cql.JSONB {
			return nil, qlError(invalidArguments, "Invalid primary key column %s", name)
		}
		key := t.columns[i]
		t.columns = slices.Insert(slices.Delete(t.columns, i, i+1), t.keys, key)
		t.keys++
	}
	if t.hashed == 0 {
		return nil, qlError(invalidArguments, "Missing primary key")
	}
	return t, nil
}

func newIndex(base *table, d *cql.Definition) (*table, error) {
	if base == nil {
		return nil, errNotFound
	}
	if transactions, _ := d.Option("transactions"); !base.transactional && transactions.Entries["consistency_level"] != "user_enforced" {
		return nil, qlError(invalidArguments, "Transactions cannot be enabled in an index of a table without transactions enabled")
	}
	var hashed, ranged []string
	for _, target := range d.Targets {
		switch {
		case target.JSONPath:
			return nil, lacks("jsonb indexes")
		case target.Hash:
			hashed = append(hashed, target.Column)
		default:
			ranged = append(ranged, target.Column)
		}
	}
	for _, c := range base.primaryKey() {
		if !slices.Contains(hashed, c.name) && !slices.Contains(ranged, c.name) {
			ranged = append(ranged, c.name)
		}
	}
	index, err := keyedTable(base.columns, hashed, ranged, d)
	if err != nil {
		return nil, err
	}
	index.base, index.transactional = base, base.transactional
	base.indexes = append(base.indexes, index)
	base.version++
	return index, nil
}

func (k *keyspace) drop(t *table) {
	t.version++
	delete(k.tables, t.name)
	for _, index := range t.indexes {
		delete(k.tables, index.name)
	}
	if t.base != nil {
		t.base.indexes = slices.DeleteFunc(t.base.indexes, func(index *table) bool { return index == t })
		t.base.version++
	}
}

func (k *keyspace) alter(t *table, d *cql.Definition) error {
	added, err := k.columns(d.Columns)
	switch {
	case err != nil:
		return err
	case len(d.Altered)+len(d.Renamed)+len(staticColumns(d)) > 0:
		return lacks("changing or renaming a column, or adding a static one")
	case slices.ContainsFunc(added, func(c column) bool { return t.position(c.name) >= 0 }):
		return errDuplicate
	case slices.ContainsFunc(d.Dropped, t.isKey):
		return qlError(invalidArguments, "Cannot drop a key column or one that does not exist")
	}
	t.columns = slices.DeleteFunc(slices.Concat(t.columns, added), func(c column) bool { return slices.Contains(d.Dropped, c.name) })
	for _, name := range d.Dropped {
		for r := range t.scan(&row{}, route.MaxHash) {
			delete(r.cells, name)
		}
	}
	t.defaultTTL = numberOption(d, "default_time_to_live", t.defaultTTL)
	t.version++
	return nil
}
