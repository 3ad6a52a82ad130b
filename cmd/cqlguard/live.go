package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// loadKeyspace gives the linter the live keyspace's tables and views, and the kind of server if it has none.
func loadKeyspace(ctx context.Context, flags *connectionFlags, std streams, linter *lint.Linter) error {
	session, keyspace, err := flags.connect(std, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	if linter.Keyspace = keyspace; keyspace == "" {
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

// kind asks for a table that only YCQL has.
func (s systemTables) kind(ctx context.Context) (server.Kind, error) {
	err := s.Select(ctx, "SELECT keyspace_name FROM system.partitions LIMIT 1", nil, func(func(...any)) {})
	if refusal, ok := errors.AsType[gocql.RequestError](err); ok && refusal.Code() == gocql.ErrCodeInvalid {
		return server.Cassandra, nil
	}
	return server.YCQL, err
}
