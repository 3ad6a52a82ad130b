package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/tablescan"
)

// purpose is what a scan selects.
type purpose uint8

const (
	readColumns purpose = iota
	readKeys            // the token, and then the partition key
	countRows
)

// query is a scan that has been checked and prepared.
type query struct {
	Config
	source   *tablescan.Scan
	table    *schema.Table
	purpose  purpose
	identity string
	whole    []ranges.Part // all that it is to read
}

func (q *query) name() string { return q.table.Keyspace + "." + q.table.Name }

func newQuery(ctx context.Context, session Session, table string, config Config, purpose purpose) (*query, error) {
	q := &query{Config: config, purpose: purpose}
	if err := q.prepare(ctx, session, table); err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("scan: %w", err))
	}
	return q, nil
}

func (q *query) prepare(ctx context.Context, session Session, table string) error {
	s := engine.SessionOf(session)
	if s == nil {
		return errors.New("the session is nil")
	}
	if s.Closed() {
		return errors.New("the session is closed")
	}
	if err := q.complete(s.Defaults().PageSize); err != nil {
		return err
	}
	entry, err := findTable(ctx, s, table)
	if err != nil {
		return err
	}
	q.table = entry.Table
	parsed, err := q.statement()
	if err != nil {
		return err
	}
	q.source, err = tablescan.New(s, parsed, entry, q.Values, *s.Defaults())
	if err != nil {
		return err
	}
	if shard, ok := q.source.Space().Shard(q.Shard, q.Shards); ok {
		q.whole = []ranges.Part{{Span: shard}}
	}
	q.identity, err = q.source.Identity(ctx)
	return err
}

func findTable(ctx context.Context, s *engine.Session, table string) (*schema.Entry, error) {
	text := "SELECT * FROM " + strings.TrimSpace(table)
	parsed, err := cql.Parse(text)
	if err != nil || parsed.Table.Span.End != len(text) {
		return nil, fmt.Errorf("%q is not a table name: write table or keyspace.table, with double quotes around a reserved word or capitals", table)
	}
	keyspace, name := cmp.Or(parsed.Table.Keyspace, s.Keyspace), parsed.Table.Name
	switch {
	case keyspace == "":
		return nil, fmt.Errorf("the session has no keyspace, so write the table as keyspace.%s", table)
	case schema.IsSystem(keyspace):
		return nil, fmt.Errorf("%s.%s is a system table, which cannot be read by ranges", keyspace, name)
	}
	// A scan is long, so it is worth asking whether the table has just changed.
	entry := s.Cluster.Schema.Lookup(ctx, keyspace, name)
	if entry != nil && !entry.Verify(ctx) {
		entry = s.Cluster.Schema.Lookup(ctx, keyspace, name)
	}
	switch {
	case entry != nil && entry.Missing:
		return nil, fmt.Errorf("there is no table %s.%s", keyspace, name)
	case entry == nil || entry.Table == nil:
		return nil, fmt.Errorf("cannot read the schema of %s.%s: the cluster is unreachable, or the role may not read system_schema", keyspace, name)
	}
	return entry, nil
}

func (q *query) statement() (*cql.Statement, error) {
	selectors, err := q.selectors()
	if err != nil {
		return nil, err
	}
	text := "SELECT " + selectors + " FROM " + cql.QuoteName(q.table.Keyspace) + "." + cql.QuoteName(q.table.Name)
	if strings.TrimSpace(q.Where) != "" {
		text += " WHERE " + q.Where + "\nALLOW FILTERING"
	}
	parsed, err := cql.Parse(text)
	if syntax, failed := errors.AsType[*cql.SyntaxError](err); failed {
		return nil, errors.New("the predicate in Where is not relations joined by AND: " + syntax.Message)
	}
	resolved := dml.Resolve(parsed, "", func(string, string) *schema.Table { return q.table })[0]
	switch {
	case parsed.Limit != nil, parsed.PerPartitionLimit != nil, parsed.Offset != nil, parsed.GroupBy != nil, parsed.OrderBy != nil, parsed.Conditions != nil,
		slices.ContainsFunc(parsed.Where, func(r cql.Relation) bool { return r.Op == cql.OtherOp }):
		return nil, errors.New("the predicate in Where may hold only comparisons, IN and CONTAINS, joined by AND")
	case slices.ContainsFunc(parsed.Where, func(r cql.Relation) bool { return r.Function != "" }):
		return nil, errors.New("the predicate in Where bounds the token or hash, which the scan does itself: use Shard and Shards")
	case q.table.NotCassandra && resolved.DependsOnPaging() && q.purpose != countRows:
		return nil, fmt.Errorf("%s has a static column, and YCQL can lose a row of such a table at the end of each page: read it by partition", q.name())
	case resolved.Partition != nil:
		return nil, errors.New("the predicate in Where fixes the partition key, so use a plain query")
	case len(parsed.Markers) != len(q.Values):
		return nil, fmt.Errorf("the predicate in Where has %d markers, and there are %d Values", len(parsed.Markers), len(q.Values))
	}
	return parsed, nil
}
