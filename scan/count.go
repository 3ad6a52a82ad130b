package scan

import (
	"context"

	"github.com/cqlguard/cqlguard/internal/ranges"
)

// Count returns the number of rows. The servers count them, and send only
// numbers. A count that resumes from a checkpoint counts no row twice.
func Count(ctx context.Context, session Session, table string, config Config) (int64, error) {
	q, err := newQuery(ctx, session, table, config, countRows)
	if err != nil {
		return 0, err
	}
	rows, err := q.execute(ctx, func(context.Context, ranges.Span, page) error { return nil })
	if err != nil {
		return 0, err
	}
	return rows, nil
}
