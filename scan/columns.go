package scan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// selectors names every column, so that rows keep their shape if one is added.
func (q *query) selectors() (string, error) {
	var selectors []string
	columns := q.Columns
	switch {
	case q.purpose == countRows:
		return "count(*)", nil
	case q.purpose == readKeys:
		columns = namesOf(q.table.PartitionKey)
		selectors = []string{callSelector("token", columns)}
	case len(columns) == 0:
		columns = allColumns(q.table)
	}
	for _, column := range columns {
		selector, err := q.selector(column)
		if err != nil {
			return "", err
		}
		selectors = append(selectors, selector)
	}
	return strings.Join(selectors, ", "), nil
}

var functionCall = regexp.MustCompile(`(?is)^\s*(ttl|writetime|token)\s*\((.*)\)\s*$`)

// selector returns the CQL for one of Config.Columns.
func (q *query) selector(column string) (string, error) {
	name, err := q.columnName(column)
	call := functionCall.FindStringSubmatch(column)
	if err == nil || call == nil {
		return cql.QuoteName(name), err
	}
	function, key := strings.ToLower(call[1]), namesOf(q.table.PartitionKey)
	var names []string
	for argument := range strings.SplitSeq(call[2], ",") {
		name, err := q.columnName(strings.Trim(strings.TrimSpace(argument), `"`))
		if err != nil {
			return "", err
		}
		names = append(names, name)
	}
	switch {
	case function == "token" && !slices.Equal(names, key):
		return "", fmt.Errorf("%s is not the token of the partition key: write token(%s)", column, strings.Join(key, ", "))
	case function != "token" && len(names) != 1:
		return "", fmt.Errorf("%s must name one column", column)
	}
	return callSelector(function, names), nil
}

// callSelector gives the result an alias, since servers name such results differently.
func callSelector(function string, names []string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, cql.QuoteName(name))
	}
	return function + "(" + strings.Join(quoted, ", ") + ") AS " + cql.QuoteName(function+"("+strings.Join(names, ", ")+")")
}

func (q *query) columnName(name string) (string, error) {
	for _, spelling := range []string{name, strings.ToLower(name)} {
		if q.table.Columns[spelling] != nil {
			return spelling, nil
		}
	}
	return "", fmt.Errorf("%s has no column %q; it has %s", q.name(), name, strings.Join(allColumns(q.table), ", "))
}

// allColumns returns the key, then the static columns, then the rest.
func allColumns(table *schema.Table) []string {
	names := namesOf(slices.Concat(table.PartitionKey, table.Clustering))
	for _, kind := range []schema.ColumnKind{schema.Static, schema.Regular} {
		for _, name := range slices.Sorted(maps.Keys(table.Columns)) {
			if table.Columns[name].Kind == kind {
				names = append(names, name)
			}
		}
	}
	return names
}

func namesOf(columns []*schema.Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}
