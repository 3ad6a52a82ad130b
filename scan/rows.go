package scan

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"

	"github.com/cqlguard/cqlguard/internal/ranges"
)

// Each calls visit for every row, from several goroutines at once. The first
// error or panic of visit stops the scan, and is returned once all calls have.
func Each(ctx context.Context, session Session, table string, config Config, visit func(*Row) error) error {
	if visit == nil {
		return errors.New("scan: the callback is nil")
	}
	q, err := newQuery(ctx, session, table, config, readColumns)
	if err != nil {
		return err
	}
	_, err = q.execute(ctx, func(ctx context.Context, _ ranges.Span, p page) (err error) {
		defer recoverInto(&err)
		return visitPage(ctx, p, visit)
	})
	return err
}

func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("scan: a callback panicked: %v\n%s", value, debug.Stack())
	}
}

func visitPage(ctx context.Context, p page, visit func(*Row) error) error {
	row := &Row{columns: p.Data.Page.Columns}
	for cursor := p.Data.Page.Cursor(); cursor.Left() > 0 && row.err == nil; {
		if err := ctx.Err(); err != nil {
			return err
		}
		cells, err := cursor.Next()
		if err != nil {
			return err
		}
		row.cells, row.read = cells, false
		if err := visit(row); err != nil {
			return err
		}
	}
	return row.err
}

var errBreak = errors.New("scan: the loop has ended")

// Rows yields every row to one loop, while workers fetch the next pages. If the
// scan fails, the last pair holds its error and a nil row. Leaving the loop
// stops the scan, and each new loop starts one.
func Rows(ctx context.Context, session Session, table string, config Config) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		q, err := newQuery(ctx, session, table, config, readColumns)
		if err == nil {
			err = q.yieldRows(ctx, yield)
		}
		if err != nil && !errors.Is(err, errBreak) {
			yield(nil, err)
		}
	}
}

func (q *query) yieldRows(ctx context.Context, yield func(*Row, error) bool) error {
	// A worker waits until the loop is done with its page, which only then counts as read.
	type offer struct {
		ctx     context.Context
		page    page
		outcome chan error
	}
	offers, left := make(chan offer), make(chan struct{})
	ctx, cancel := context.WithCancelCause(ctx)
	scanErr := ranges.ErrGoexit
	go func() {
		defer close(offers)
		defer recoverInto(&scanErr)
		_, scanErr = q.execute(ctx, func(ctx context.Context, _ ranges.Span, p page) error {
			o := offer{ctx, p, make(chan error, 1)}
			select {
			case offers <- o:
			case <-ctx.Done():
				return ctx.Err()
			}
			select {
			case err := <-o.outcome:
				return err
			case <-left:
				return errBreak
			}
		})
	}()
	defer func() {
		close(left)
		cancel(errBreak)
		for range offers { // until the scan has stopped
		}
	}()

	for o := range offers {
		err := visitPage(o.ctx, o.page, func(row *Row) error {
			if !yield(row, nil) {
				return errBreak
			}
			return nil
		})
		if o.outcome <- err; errors.Is(err, errBreak) {
			return err
		}
	}
	return scanErr
}
