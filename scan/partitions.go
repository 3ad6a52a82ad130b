package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/cqlguard/cqlguard/internal/ranges"
)

// Partition is the size of one partition.
type Partition struct {
	// Key has a value for each column of the partition key, in the types that [Row.Map] gives.
	Key   []any
	Token int64
	Rows  int64
}

const maxLargest = 100_000

var errMaskedKey = errors.New("scan: partitions cannot be told apart, as the role sees their key masked")

// Largest returns the n partitions with the most rows, largest first, for an n of
// up to 100,000. It reads the partition key of every row, and so costs more than
// [Count]. It ignores Columns, and takes no checkpoint.
func Largest(ctx context.Context, session Session, table string, n int, config Config) ([]Partition, error) {
	if n < 1 || n > maxLargest {
		return nil, fmt.Errorf("scan: the number of partitions is %d, and must be from 1 to %d", n, maxLargest)
	}
	if config.Checkpoint != "" {
		return nil, errors.New("scan: a list of partitions takes no checkpoint")
	}
	q, err := newQuery(ctx, session, table, config, readKeys)
	if err != nil {
		return nil, err
	}
	t := tally{limit: n, unfinished: map[int64]Partition{}, tokens: q.source.Space() == ranges.Tokens}
	if _, err := q.execute(ctx, t.addPage); err != nil {
		return nil, err
	}
	t.trim()
	return t.largest, nil
}

// tally finds the largest partitions. A partition lies within one range, whose pages come in order.
type tally struct {
	limit  int
	tokens bool // ranges are of tokens, not of YCQL's hashes

	mu         sync.Mutex
	unfinished map[int64]Partition // at the end of the last page, by the start of its range
	largest    []Partition
}

func (t *tally) addPage(ctx context.Context, span ranges.Span, p page) error {
	t.mu.Lock()
	current := t.unfinished[span.First]
	delete(t.unfinished, span.First)
	t.mu.Unlock()

	err := visitPage(ctx, p, func(row *Row) error {
		values, err := row.values()
		if err != nil {
			return err
		}
		token, _ := values[0].(int64)
		if t.tokens && (token < span.First || token > span.Last) {
			return errMaskedKey
		}
		// Different keys can have one token.
		if key := values[1:]; token != current.Token || !reflect.DeepEqual(key, current.Key) {
			t.add(current)
			current = Partition{Key: key, Token: token}
		}
		current.Rows++
		return nil
	})
	if len(p.State) == 0 {
		t.add(current)
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unfinished[span.First] = current
	return err
}

func (t *tally) add(p Partition) {
	if p.Rows == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.largest = append(t.largest, p)
	if len(t.largest) >= 2*t.limit {
		t.trim()
	}
}

func (t *tally) trim() {
	slices.SortFunc(t.largest, func(a, b Partition) int { return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.Token, b.Token)) })
	t.largest = t.largest[:min(len(t.largest), t.limit)]
}
