package ranges

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// drawModel draws any ring and any rows, with the edges of the space and of ranges well represented.
func drawModel(t *rapid.T) *model {
	space := rapid.SampledFrom([]Span{Tokens, Hashes}).Draw(t, "space")
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	position := rapid.OneOf(rapid.Int64Range(space.First, space.Last), rapid.SampledFrom([]int64{space.First, space.First + 1, space.Last - 1, space.Last}))
	ends := rapid.SliceOfN(position, 0, 40).Draw(t, "ends")
	var positions []int64
	for _, at := range append(rapid.SliceOfN(position, 0, 10).Draw(t, "wide"), ends...) {
		positions = append(positions, slices.Repeat([]int64{at}, random.IntN(30))...)
	}
	for range rapid.IntRange(0, 1500).Draw(t, "rows") {
		positions = append(positions, space.First+int64(random.Uint64N(space.size())))
	}
	m := newModel(space, rapid.IntRange(1, 5).Draw(t, "nodes"), rapid.IntRange(1, 4).Draw(t, "perNode"), ends, positions)
	failures := rapid.SampledFrom([]float64{0, 0.02, 0.2}).Draw(t, "failures")
	m.fails = func(Request) bool { return random.Float64() < failures }
	m.latency = rapid.SampledFrom([]time.Duration{time.Millisecond, 300 * time.Millisecond}).Draw(t, "latency")
	return m
}

func checkTiling(t *rapid.T, spans []Span, whole Span) {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	next := whole.First
	for i, span := range spans {
		if span.First != next || span.Last < span.First || span.Last == whole.Last && i < len(spans)-1 {
			t.Fatalf("range %d of %d is %v, and should start at %d", i, len(spans), span, next)
		}
		next = span.Last + 1
	}
	if len(spans) == 0 || next-1 != whole.Last {
		t.Fatalf("the ranges end at %d, not at %d", next-1, whole.Last)
	}
}

func TestShardsCoverTheSpaceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]Span{Tokens, Hashes, {7, 9}}).Draw(t, "space")
		var shards []Span
		for n, i := rapid.IntRange(1, 70_000).Draw(t, "shards"), 0; i < n; i++ {
			if shard, ok := space.Shard(i, n); ok {
				shards = append(shards, shard)
			}
		}
		checkTiling(t, shards, space)
	})
	if last, ok := Tokens.Shard(math.MaxInt-1, math.MaxInt); !ok || last.Last != Tokens.Last {
		t.Errorf("the last of very many shards is %v", last)
	}
}

// Each shard is stopped now and then, and goes on from its snapshot over another ring.
func TestRunsCoverTheSpaceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, shards := drawModel(t), rapid.IntRange(1, 7).Draw(t, "shards")
		pageSize, stopEvery := rapid.IntRange(1, 200).Draw(t, "pageSize"), rapid.IntRange(5, 400).Draw(t, "stopEvery")
		rapid.SyncTest(t, func(t *rapid.T) {
			var mu sync.Mutex
			var read []rows
			var spans []Span
			var counted int64
			for i := range shards {
				shard, _ := m.layout.Space.Shard(i, shards)
				for left := []Part{{Span: shard}}; len(left) > 0; m.layout.Ends = m.layout.Ends[len(m.layout.Ends)/3:] {
					pages, j := 0, m.job(left, pageSize)
					j.Handle = func(_ context.Context, span Span, page Page[rows]) error {
						time.Sleep(time.Duration(page.Rows) * 40 * time.Millisecond) // so that some ranges are slow
						mu.Lock()
						defer mu.Unlock()
						pages += min(int(page.Rows), 1)
						if pages > stopEvery {
							return context.Canceled
						}
						read = append(read, page.Data)
						if page.State == nil {
							spans = append(spans, span)
						}
						return nil
					}
					run := NewRun(j)
					err := run.Do(context.Background())
					var count int64
					left, count = run.Snapshot()
					if err != nil && !errors.Is(err, context.Canceled) || (err == nil) != (len(left) == 0) {
						t.Fatalf("%v, with %d parts left", err, len(left))
					}
					counted += count
				}
			}
			checkTiling(t, spans, m.layout.Space)
			if err := cmp.Or(m.checkEachRowOnce(read), m.settle()); err != nil {
				t.Fatal(err)
			}
			if m.mostOpen > m.layout.PerNode || counted != int64(len(m.positions)) {
				t.Fatalf("%d requests at one node; %d rows counted", m.mostOpen, counted)
			}
		})
	})
}

func TestReaderKeepsTheOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, pageSize := drawModel(t), rapid.IntRange(1, 60).Draw(t, "pageSize")
		m.layout.Bytes = rapid.Int64Range(1, 1<<20).Draw(t, "bytes")
		work := rapid.SampledFrom([]time.Duration{0, 10 * time.Millisecond, 2 * time.Second}).Draw(t, "work")
		rapid.SyncTest(t, func(t *rapid.T) {
			q := m.query(pageSize)
			for q.next() {
				time.Sleep(work)
			}
			if err := cmp.Or(q.finish(), m.settle()); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestRangesThatTimeOutAreNarrowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := evenModel(5000)
		m.fails = func(r Request) bool { return r.Width() > Tokens.Width()/3000 }
		j := m.job([]Part{{Span: Tokens}}, 5000)
		j.Attempts = 8
		run := NewRun(j)
		err := run.Do(t.Context())
		if _, count := run.Snapshot(); err != nil || count != 5000 {
			t.Errorf("read %d rows: %v", count, err)
		}

		const bad = 12345
		m.fails = func(r Request) bool { return r.First <= bad && bad <= r.Last }
		j.Attempts = 1
		failed, _ := errors.AsType[*Error](NewRun(j).Do(t.Context()))
		if failed == nil || failed.First > bad || failed.Last < bad || !errors.Is(failed.Err, errModel) {
			t.Errorf("the unreadable range is given as %+v", failed)
		}
	})
}

// Failures must not narrow the ranges round a bad spot without end.
func TestAnUnreadableSpotEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, failures := evenModel(5000), 0
		m.fails = func(r Request) bool {
			bad := r.First <= 12345 && 12345 <= r.Last
			if bad {
				failures++
			}
			return bad
		}
		j := m.job([]Part{{Span: Tokens}}, 5000)
		j.Attempts = 8
		if _, ok := errors.AsType[*Error](NewRun(j).Do(t.Context())); !ok || failures > 2*j.Attempts {
			t.Errorf("failed: %v, after %d attempts", ok, failures)
		}
	})
}
