package scan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cqlguard/cqlguard/internal/ranges"
)

// Approximation is an estimate of a count.
type Approximation struct {
	Rows int64
	// Margin is how far from Rows the count lies, at most, 19 times in 20.
	Margin int64
	// Skewed is set if so few partitions hold so many of the rows that no margin
	// holds. Rows is then only a rough guess, and Margin is zero.
	Skewed bool
	// AssumesNoOutlier is set if the table has clustering columns and was not counted
	// whole. Margin then cannot allow for a huge partition that the sample missed.
	AssumesNoOutlier bool
}

const (
	strata = 256
	// z95 is Student's t for that many strata, at 95% confidence.
	z95 = 1.97
	// smallTable is an estimate that is cheap to check by counting all rows.
	smallTable = 100_000
	// maxCheckedRows is where that count stops, as the estimate is then far off.
	maxCheckedRows = 10 * smallTable
)

// Estimate counts a random share of the hash space, above 0 and up to 1, and
// scales the result. It takes no checkpoint. Progress tells of the sample alone.
//
// One partition can hold most rows of a table with clustering columns. If such a
// table seems to have under 100,000 rows and Where is empty, it is counted whole.
func Estimate(ctx context.Context, session Session, table string, share float64, config Config) (Approximation, error) {
	if !(share > 0 && share <= 1) {
		return Approximation{}, fmt.Errorf("scan: the share to sample is %v, and must be above 0 and at most 1", share)
	}
	if config.Checkpoint != "" {
		return Approximation{}, errors.New("scan: an estimate takes no checkpoint")
	}
	q, err := newQuery(ctx, session, table, config, countRows)
	if err != nil || len(q.whole) == 0 {
		return Approximation{}, err
	}
	whole := q.whole
	q.whole = samples(whole[0].Span, share)
	counts := make([]atomic.Int64, len(q.whole))
	_, err = q.execute(ctx, func(_ context.Context, span ranges.Span, p page) error {
		counts[slices.IndexFunc(q.whole, func(sample ranges.Part) bool { return sample.Last >= span.First })].Add(p.Rows)
		return nil
	})
	if err != nil {
		return Approximation{}, err
	}

	a := scale(counts, min(width(q.whole)/width(whole), 1))
	if len(q.table.Clustering) == 0 || a.Margin == 0 {
		return a, nil
	}
	if a.Rows < smallTable && strings.TrimSpace(q.Where) == "" {
		q.whole, q.Progress = whole, nil
		return q.countSmallTable(ctx)
	}
	if skewed(counts) {
		return Approximation{Rows: a.Rows, Skewed: true}, nil
	}
	a.AssumesNoOutlier = true
	return a, nil
}

// scale estimates a count from those of cells that make up a share of the whole.
func scale(counts []atomic.Int64, share float64) Approximation {
	var sum, squares float64
	for i := range counts {
		count := float64(counts[i].Load())
		sum, squares = sum+count, squares+count*count
	}
	if share > 1-1e-12 {
		return Approximation{Rows: int64(sum)}
	}
	n := float64(len(counts))
	variance := (squares - sum*sum/n) / max(n-1, 1)
	// A sample that shows no spread may still have missed three rows for each of its size.
	margin := max(z95*math.Sqrt(max(n*variance*(1-share), 0)), 3*(1-share))
	return Approximation{Rows: int64(min(math.Round(sum/share), 1<<62)), Margin: int64(min(math.Ceil(margin/share), 1<<62))}
}

// skewed reports whether one cell holds so much of a sample that the normal law does not apply.
func skewed(counts []atomic.Int64) bool {
	var sum, largest int64
	for i := range counts {
		sum, largest = sum+counts[i].Load(), max(largest, counts[i].Load())
	}
	return largest > 10 && largest > sum/10
}

var errNotSmall = errors.New("scan: the table is larger than its sample showed")

func (q *query) countSmallTable(ctx context.Context) (Approximation, error) {
	var rows atomic.Int64
	_, err := q.execute(ctx, func(_ context.Context, _ ranges.Span, p page) error {
		if rows.Add(p.Rows) > maxCheckedRows {
			return errNotSmall
		}
		return nil
	})
	if err != nil && !errors.Is(err, errNotSmall) {
		return Approximation{}, err
	}
	return Approximation{Rows: rows.Load(), Skewed: err != nil}, nil
}

// samples returns one random cell of each stratum, so that every node is asked alike.
func samples(space ranges.Span, share float64) (parts []ranges.Part) {
	for i := range strata {
		stratum, ok := space.Shard(i, strata)
		if !ok {
			continue
		}
		cell := stratum.Prefix(math.Round(stratum.Width() * share))
		offset := rand.Int64N(stratum.Last - cell.Last + 1)
		parts = append(parts, ranges.Part{Span: ranges.Span{First: cell.First + offset, Last: cell.Last + offset}})
	}
	return parts
}
