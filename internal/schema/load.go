package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/server"
)

// Source reads system tables. It calls each once per row, with a function that
// scans the row as a driver does.
type Source interface {
	Select(ctx context.Context, text string, values []any, each func(scan func(dest ...any))) error
}

// Load reads one table or view from system_schema. It returns nil if there is none.
func Load(ctx context.Context, source Source, kind server.Kind, keyspace, name string) (*Table, error) {
	l := loader{source: source, table: &Table{Keyspace: keyspace, Name: name, Columns: map[string]*Column{}}}
	l.table.NotCassandra = kind != server.Cassandra
	// The three reads go out together, so that they take one round trip.
	var reads errgroup.Group
	var indexes []indexRow
	reads.Go(func() error { return l.columns(ctx) })
	reads.Go(func() error { return l.options(ctx, kind) })
	reads.Go(func() (err error) {
		indexes, err = l.indexes(ctx, kind)
		return err
	})
	if err := reads.Wait(); err != nil || len(l.table.PartitionKey) == 0 {
		return nil, err
	}
	for _, index := range indexes {
		l.addIndex(index)
	}
	if err := l.userTypes(ctx); err != nil {
		return nil, err
	}
	return l.table, nil
}

type loader struct {
	source Source
	table  *Table
}

func (l loader) rows(ctx context.Context, columns, from string, each func(scan func(...any))) error {
	text := "SELECT " + columns + " FROM system_schema." + from + " WHERE keyspace_name = ? AND table_name = ?"
	return l.source.Select(ctx, text, []any{l.table.Keyspace, l.table.Name}, each)
}

var columnKinds = map[string]ColumnKind{"partition_key": PartitionKey, "clustering": Clustering, "static": Static}

func (l loader) columns(ctx context.Context) error {
	t, positions := l.table, map[*Column]int{}
	err := l.rows(ctx, "column_name, kind, position, type", "columns", func(scan func(...any)) {
		var name, kind, typ string
		var position int
		scan(&name, &kind, &position, &typ)
		column := &Column{Name: name, Kind: columnKinds[kind], Type: parseType(typ)}
		t.Columns[name], positions[column] = column, position
		switch column.Kind {
		case PartitionKey:
			t.PartitionKey = append(t.PartitionKey, column)
		case Clustering:
			t.Clustering = append(t.Clustering, column)
		}
	})
	byPosition := func(a, b *Column) int { return positions[a] - positions[b] }
	slices.SortFunc(t.PartitionKey, byPosition)
	slices.SortFunc(t.Clustering, byPosition)
	return err
}

// parseType makes a type that it does not know a Custom one, which nothing encodes.
func parseType(text string) cql.Type {
	typ, err := cql.ParseType(text)
	if err != nil {
		return cql.Type{Kind: cql.Custom}
	}
	return typ
}

func (l loader) options(ctx context.Context, kind server.Kind) error {
	t := l.table
	t.View = true // views have columns, but no row in tables
	var transactions map[string]string
	columns, dest := "id, default_time_to_live", []any{&t.ID, &t.DefaultTTL}
	if kind == server.YCQL {
		columns, dest = columns+", transactions", append(dest, &transactions)
	}
	err := l.rows(ctx, columns, "tables", func(scan func(...any)) {
		scan(dest...)
		t.View, t.Transactional = false, transactions["enabled"] == "true"
	})
	return err
}

type indexRow struct {
	name    string
	options map[string]string
	unique  bool
}

func (l loader) indexes(ctx context.Context, kind server.Kind) (rows []indexRow, err error) {
	var row indexRow
	selectors, dest := "index_name, options", []any{&row.name, &row.options}
	if kind == server.YCQL {
		selectors, dest = selectors+", is_unique", append(dest, &row.unique)
	}
	err = l.rows(ctx, selectors, "indexes", func(scan func(...any)) {
		row = indexRow{}
		scan(dest...)
		rows = append(rows, row)
	})
	return rows, err
}

func (l loader) addIndex(row indexRow) {
	// YCQL puts the hashed columns in parentheses if there are several.
	target, hashed := row.options["target"], 1
	if inner, rest, _ := strings.Cut(target, ")"); strings.HasPrefix(inner, "(") {
		target, hashed = inner[1:]+rest, strings.Count(inner, ",")+1
	}
	columns := l.targets(target)
	l.table.Indexes = append(l.table.Indexes, Index{row.name, columns, min(hashed, len(columns)), l.targets(row.options["include"])})
	l.table.HasUniqueIndex = l.table.HasUniqueIndex || row.unique
}

// targets finds the columns in a list such as `keys("M"), j->>'a'`. Cassandra
// quotes names there and YCQL does not.
func (l loader) targets(list string) []string {
	if list == "" {
		return nil
	}
	var columns []string
	for _, target := range strings.Split(list, ",") {
		target = strings.TrimSpace(target)
		if l.table.Columns[target] == nil {
			if _, inner, found := strings.Cut(target, "("); found {
				target = strings.TrimSuffix(inner, ")")
			}
			target, _, _ = strings.Cut(target, "->")
			target = strings.ReplaceAll(strings.Trim(target, `"`), `""`, `"`)
		}
		columns = append(columns, target)
	}
	return columns
}

func (l loader) userTypes(ctx context.Context) error {
	if !l.table.Uses(cql.UDT) {
		return nil
	}
	types := userTypes{}
	const text = "SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = ?"
	err := l.source.Select(ctx, text, []any{l.table.Keyspace}, func(scan func(...any)) {
		udt := cql.Type{Kind: cql.UDT}
		var fieldTypes []string
		scan(&udt.Name, &udt.Fields, &fieldTypes)
		for _, fieldType := range fieldTypes {
			udt.Args = append(udt.Args, parseType(fieldType))
		}
		types[udt.Name] = udt
	})
	if err != nil {
		return err
	}
	for _, column := range l.table.Columns {
		budget := maxTypeSize
		column.Type = types.expand(column.Type, &budget)
		if budget < 0 {
			return fmt.Errorf("schema: the type of column %s has more than %d parts", column.Name, maxTypeSize)
		}
	}
	return nil
}

// maxTypeSize stops types that nest each other from growing exponentially.
const maxTypeSize = 10_000

// userTypes are a keyspace's UDTs by name.
type userTypes map[string]cql.Type

// expand fills in the fields of each UDT inside t.
func (types userTypes) expand(t cql.Type, budget *int) cql.Type {
	*budget--
	if *budget < 0 {
		return t
	}
	if udt := types[t.Name]; t.Kind == cql.UDT && len(udt.Fields) == len(udt.Args) {
		t.Fields, t.Args = udt.Fields, udt.Args
	}
	t.Args = slices.Clone(t.Args)
	for i, arg := range t.Args {
		t.Args[i] = types.expand(arg, budget)
	}
	return t
}

// Uses reports whether any column holds a value of that kind, at any depth.
func (t *Table) Uses(kind cql.TypeKind) bool {
	var holds func(cql.Type) bool
	holds = func(typ cql.Type) bool { return typ.Kind == kind || slices.ContainsFunc(typ.Args, holds) }
	for _, column := range t.Columns {
		if holds(column.Type) {
			return true
		}
	}
	return false
}

// LoadReplication returns a keyspace's replication options, or nil if there is no such keyspace.
func LoadReplication(ctx context.Context, source Source, keyspace string) (replication map[string]string, err error) {
	const text = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?"
	err = source.Select(ctx, text, []any{keyspace}, func(scan func(...any)) {
		if scan(&replication); replication == nil {
			replication = map[string]string{}
		}
	})
	return replication, err
}
