package driver

import (
	"fmt"
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
)

func rangePage(page *gocql.Iter) *engine.RangePage {
	return &engine.RangePage{Bytes: pageBytes(page), Layout: fmt.Sprint(page.Columns()), Open: func() engine.Rows {
		return &rangeRows{iter: Iter{page: *page, jsonb: slices.ContainsFunc(page.Columns(), isJSONB)}}
	}}
}

// rangeRows implements engine.Rows. The driver's Scanner would not do, as it
// misplaces the columns after a tuple.
type rangeRows struct {
	iter   Iter
	unread bool
	skip   []any
}

func (r *rangeRows) Next() bool {
	if r.unread {
		if r.skip == nil {
			r.skip = make([]any, len(r.Names()))
		}
		r.iter.Scan(r.skip...)
	}
	r.unread = r.iter.advance()
	return r.unread
}

func (r *rangeRows) Scan(dest ...any) error {
	if !r.unread {
		return engine.ErrRowRead
	}
	r.unread = false
	r.iter.Scan(dest...)
	return r.iter.err
}

func (r *rangeRows) Err() error { return r.iter.Close() }

func (r *rangeRows) Names() (names []string) {
	for _, column := range r.iter.Columns() {
		tuple, ok := column.TypeInfo.(TupleTypeInfo)
		if !ok {
			names = append(names, column.Name)
		}
		for i := range tuple.Elems {
			names = append(names, TupleColumnName(column.Name, i))
		}
	}
	return names
}

func (r *rangeRows) NewValues() ([]any, error) {
	row, err := r.iter.RowData()
	return row.Values, err
}

// withCell has the only column of a row read as data.
func withCell(dest []any, data []byte) []any {
	if len(dest) != 1 || dest[0] == nil {
		return dest
	}
	return []any{replacedCell{dest[0], data}}
}

type replacedCell struct {
	dest any
	data []byte
}

func (c replacedCell) UnmarshalCQL(info TypeInfo, _ []byte) error {
	return Unmarshal(info, c.data, c.dest)
}
