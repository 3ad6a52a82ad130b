package driver

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/engine"
)

// Iter reads the rows of a result, fetching pages as it goes. It is not safe for
// concurrent use. It need not be closed, except to learn its error.
type Iter struct {
	call *engine.Call // nil once finished
	page gocql.Iter
	err  error
	// piece is set if the page is one of several that the caller sees as one.
	piece *engine.Piece
	rows  check.Rows
	dest  []any

	position, prefetchAt int // within the page
	earlierRows          int
	closed               bool
	jsonb                bool // the page has such a column
	measured             bool
}

func (iter *Iter) start(call *engine.Call, first engine.Reply) {
	iter.call = call
	if first.Page != nil {
		iter.rows = call.RowCheck()
	}
	iter.turn(first)
}

func (iter *Iter) turn(reply engine.Reply) {
	iter.earlierRows += iter.position
	iter.page, iter.piece, iter.err, iter.position = gocql.Iter{}, reply.Piece, reply.Err, 0
	if page, ok := reply.Page.(*gocql.Iter); ok {
		iter.page = *page
	}
	iter.jsonb, iter.measured = slices.ContainsFunc(iter.Columns(), isJSONB), iter.needsMeasuring()
	iter.prefetchAt = iter.call.PrefetchAt(iter.page.NumRows())
	if iter.err != nil || iter.page.NumRows() == 0 && !iter.call.More() {
		iter.finish()
	}
}

func (iter *Iter) finish() {
	if call := iter.call; call != nil {
		iter.call = nil
		call.Finish(iter.earlierRows+iter.position, iter.err)
	}
}

// advance reports whether the page now holds an unread row.
func (iter *Iter) advance() bool {
	for iter.err == nil && !iter.closed && iter.mustTurn() {
		iter.turn(iter.call.Next())
	}
	if iter.err != nil || iter.closed || iter.position >= iter.page.NumRows() {
		iter.finish()
		return false
	}
	if iter.position == iter.prefetchAt && iter.call != nil {
		iter.call.StartNext()
	}
	return true
}

// consumed is called after each row.
func (iter *Iter) consumed() {
	if iter.position++; iter.position == iter.page.NumRows() && iter.call != nil && !iter.call.More() {
		iter.finish()
	}
}

func (iter *Iter) fail(err error) bool {
	iter.err = err
	iter.finish()
	return false
}

// Scan copies the next row into dest, skipping columns whose dest is nil. It
// returns false at the end or on an error, which Close then returns.
func (iter *Iter) Scan(dest ...any) bool {
	if !iter.advance() {
		return false
	}
	if err := iter.scanRow(dest, nil); err != nil {
		return iter.fail(err)
	}
	iter.consumed()
	return true
}

// scanRow reads a scanner's row, or with none the page's next.
func (iter *Iter) scanRow(dest []any, from Scanner) (err error) {
	defer engine.Recover(&err)
	if iter.jsonb {
		dest = wrapJSONB(iter.Columns(), dest, wrapDest)
	}
	if iter.piece != nil && iter.piece.Count != nil {
		dest = withCell(dest, iter.piece.Count)
	}
	if iter.measured {
		return iter.scanMeasured(dest, from)
	}
	return iter.decode(dest, from)
}

func (iter *Iter) decode(dest []any, from Scanner) error {
	// Handing the driver dest itself would cost the caller an allocation for each row.
	iter.dest = slices.Grow(iter.dest[:0], len(dest))[:len(dest)]
	for i := range dest {
		iter.dest[i] = wrapDest(dest[i])
	}
	if from != nil {
		return from.Scan(iter.dest...)
	}
	if !iter.page.Scan(iter.dest...) {
		return pageError(&iter.page)
	}
	return nil
}

// RowData returns the columns' names and a new value of each one's type.
func (iter *Iter) RowData() (row RowData, err error) {
	if iter.err != nil {
		return RowData{}, iter.err
	}
	defer engine.Recover(&err)
	if iter.jsonb {
		return jsonbRowData(iter.Columns())
	}
	return iter.page.RowData()
}

// MapScan is Scan into a map, by column name. A value that is already in the
// map is used as its column's destination.
func (iter *Iter) MapScan(m map[string]any) bool {
	if !iter.advance() {
		return false
	}
	if m == nil {
		return iter.fail(errNilMap)
	}
	row, err := iter.RowData()
	if _, panicked := errors.AsType[*engine.PanicError](err); panicked {
		return iter.fail(err)
	}
	for i, column := range row.Columns {
		if dest, ok := m[column]; ok {
			row.Values[i] = dest
		}
	}
	if !iter.Scan(row.Values...) {
		return false
	}
	copyRow(m, row)
	return true
}

var errNilMap = errors.New("cqlguard: MapScan needs a map that is not nil")

// SliceMap returns all remaining rows as maps.
func (iter *Iter) SliceMap() ([]map[string]any, error) {
	rows := []map[string]any{}
	var row RowData
	for iter.advance() {
		// A page may have other columns than the last, after ALTER TABLE.
		if iter.position == 0 || row.Values == nil {
			row, _ = iter.RowData() // as in gocql, Scan then fails for want of destinations
		}
		if iter.Scan(row.Values...) {
			rows = append(rows, make(map[string]any, len(row.Columns)))
			copyRow(rows[len(rows)-1], row)
		}
	}
	if iter.err != nil {
		return nil, iter.err
	}
	return rows, nil
}

// copyRow gives each slice an array of its own, and so makes a null one empty, as gocql does.
func copyRow(m map[string]any, row RowData) {
	for i, column := range row.Columns {
		value := reflect.Indirect(reflect.ValueOf(row.Values[i]))
		if value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		switch value.Kind() {
		case reflect.Invalid:
			m[column] = nil
		case reflect.Slice:
			own := reflect.MakeSlice(value.Type(), value.Len(), value.Len())
			reflect.Copy(own, value)
			m[column] = own.Interface()
		default:
			m[column] = value.Interface()
		}
	}
}

func (iter *Iter) requireRow() error {
	if iter.err == nil && iter.NumRows() > 0 {
		return nil
	}
	return cmp.Or(iter.Close(), ErrNotFound)
}

// Close ends the reading and returns any error. It may be called again.
func (iter *Iter) Close() error {
	iter.closed = true
	iter.finish()
	_ = iter.page.Close() // its error is in iter.err
	return iter.err
}

// Columns describes the result's columns.
func (iter *Iter) Columns() []ColumnInfo { return iter.page.Columns() }

// NumRows returns the number of rows in the present page.
func (iter *Iter) NumRows() int {
	if iter.piece != nil {
		return iter.piece.Rows
	}
	return iter.page.NumRows()
}

// PageState returns what [Query.PageState] needs to resume after the present
// page. It is empty at the end of the result.
func (iter *Iter) PageState() []byte {
	if iter.piece != nil {
		return iter.piece.State
	}
	return iter.page.PageState()
}

// WillSwitchPage reports whether the next Scan moves to another page.
func (iter *Iter) WillSwitchPage() bool {
	return iter.mustTurn() && (iter.piece == nil || iter.piece.Last)
}

func (iter *Iter) mustTurn() bool {
	return iter.position >= iter.page.NumRows() && iter.call != nil && iter.call.More()
}

// Host returns the host that sent the present page.
func (iter *Iter) Host() *HostInfo { return iter.page.Host() }

// Warnings returns the server's warnings on the present page, until Close.
func (iter *Iter) Warnings() []string { return iter.page.Warnings() }

// GetCustomPayload returns the server's custom payload on the present page, until Close.
func (iter *Iter) GetCustomPayload() map[string][]byte { return iter.page.GetCustomPayload() }
