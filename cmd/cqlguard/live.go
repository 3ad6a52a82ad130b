package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// loadKeyspace gives the linter the live keyspace's tables, views and types, and the
// kind and version of the server if it has none.
func loadKeyspace(ctx context.Context, flags *connectionFlags, std streams, linter *lint.Linter) error {
	session, keyspace, err := flags.connect(std, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	linter.Keyspace = keyspace
	if keyspace == "" {
		return errors.New("name the live keyspace with --keyspace")
	}
	linter.Live = true
	source := systemTables{session}
	kind, err := source.kind(ctx)
	if err != nil {
		return err
	}
	if linter.Server == server.Unknown {
		linter.Server = kind
	}

	if linter.Version == 0 && kind == server.Cassandra {
		linter.Version, err = source.majorVersion(ctx)
		if err != nil {
			return fmt.Errorf("reading the server's version: %w", err)
		}
	}
	linter.Types, err = source.types(ctx, keyspace)
	if err != nil {
		return fmt.Errorf("listing the types of %s: %w", keyspace, err)
	}

	// Both servers list every table's columns, and Cassandra those of views too.
	var names []string
	err = source.Select(ctx, "SELECT table_name FROM system_schema.columns WHERE keyspace_name = ?", []any{keyspace}, func(scan func(...any)) {
		var name string
		scan(&name)
		names = append(names, name)
	})
	if err != nil {
		return fmt.Errorf("listing the tables of %s: %w", keyspace, err)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		table, err := schema.Load(ctx, source, kind, keyspace, name)
		if err != nil {
			return fmt.Errorf("reading the table %s: %w", name, err)
		}
		if table != nil && (!table.View || kind == server.Cassandra) {
			linter.Tables = append(linter.Tables, table)
		}
	}
	return nil
}

// systemTables is a schema.Source.
type systemTables struct{ session *gocql.Session }

func (s systemTables) Select(ctx context.Context, text string, values []any, each func(scan func(dest ...any))) error {
	rows := s.session.Query(text, values...).WithContext(ctx).Consistency(gocql.LocalOne).Iter().Scanner()
	var err error
	for err == nil && rows.Next() {
		each(func(dest ...any) { err = rows.Scan(dest...) })
	}
	return errors.Join(err, rows.Err())
}

// majorVersion returns 0 if the server spells its version in some other way.
func (s systemTables) majorVersion(ctx context.Context) (major int, err error) {
	err = s.Select(ctx, "SELECT release_version FROM system.local", nil, func(scan func(...any)) {
		var release string
		scan(&release)
		_, _ = fmt.Sscanf(release, "%d.", &major)
	})
	return major, err
}

func (s systemTables) types(ctx context.Context, keyspace string) (types []cql.Type, err error) {
	const text = "SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = ?"
	err = s.Select(ctx, text, []any{keyspace}, func(scan func(...any)) {
		udt := cql.Type{Kind: cql.UDT}
		var spelled []string
		scan(&udt.Name, &udt.Fields, &spelled)
		udt.Args = make([]cql.Type, len(udt.Fields))
		for i := range min(len(spelled), len(udt.Args)) {
			udt.Args[i], _ = cql.ParseType(spelled[i]) // one that does not parse is not checked
		}
		types = append(types, udt)
	})
	return types, err
}

// kind asks for a table that only YCQL has.
func (s systemTables) kind(ctx context.Context) (server.Kind, error) {
	err := s.Select(ctx, "SELECT keyspace_name FROM system.partitions LIMIT 1", nil, func(func(...any)) {})
	if refusal, ok := errors.AsType[gocql.RequestError](err); ok && refusal.Code() == gocql.ErrCodeInvalid {
		return server.Cassandra, nil
	}
	return server.YCQL, err
}
