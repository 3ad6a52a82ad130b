package engine_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// threePages answers with one row, which holds the number of its page.
func threePages(r *fakelink.Request) transport.Reply {
	number := int(fakelink.Integer(r.PageState))
	reply := fakelink.Rows([]string{"v"}, []any{number})
	if number < 2 {
		reply.Page.State = fakelink.Cell(number + 1)
	}
	return reply
}

// readAll takes that long over each page, after it has asked for the next if prefetch is set.
func readAll(c *fakelink.Cluster, call *engine.Call, prefetch bool, work time.Duration) (numbers []int, err error) {
	defer func() { call.Finish(len(numbers), err) }()
	if err := c.Session.Begin(call); err != nil {
		return nil, err
	}
	for reply := call.First(); ; reply = call.Next() {
		var number int
		if err := reply.EachRow(func(scan func(...any)) { scan(&number) }); err != nil {
			return numbers, err
		}
		numbers = append(numbers, number)
		if prefetch {
			call.StartNext()
			call.StartNext() // a reader may ask at every row
		}
		time.Sleep(work)
		if !call.More() {
			return numbers, nil
		}
	}
}

func TestPrefetchHidesTheWaitForLaterPages(t *testing.T) {
	const latency = 10 * time.Millisecond
	run(t, fakelink.Config{Latency: latency}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, threePages)
		for prefetch, want := range map[bool]time.Duration{false: 6 * latency, true: 4 * latency} {
			start := time.Now()
			numbers, err := readAll(c, c.Query(read, 1), prefetch, latency)
			if sent := c.Take(fakelink.Execute); err != nil || !slices.Equal(numbers, []int{0, 1, 2}) || time.Since(start) != want || len(sent) != 3 {
				t.Errorf("prefetch %v: pages %v and %v, in %v and %d requests", prefetch, numbers, err, time.Since(start), len(sent))
			}
		}
	})
}

func TestManualPagingFetchesOnePageFromTheCallersState(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, threePages)
		call := c.Query(read, 1)
		call.ManualPaging, call.PageState = true, fakelink.Cell(1)
		if numbers, err := readAll(c, call, true, 0); err != nil || !slices.Equal(numbers, []int{1}) {
			t.Errorf("got %v and %v", numbers, err)
		}
	})
}

func TestALaterPageIsRetriedFromItsOwnState(t *testing.T) {
	for code, want := range map[int][]int{fault.CodeUnavailable: {0, 1, 2}, fault.CodeReadFailure: {0}} {
		run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
			failure := fakelink.Fail(code, "the second request")
			fail := fakelink.Replies(transport.Reply{}, failure)
			c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
				if reply := fail(r); reply.Err != nil {
					return reply
				}
				return threePages(r)
			})
			call, caller := c.Query(read, 1), new(fakelink.Caller)
			call.Caller = caller
			numbers, err := readAll(c, call, true, 0)
			if !slices.Equal(numbers, want) || errors.Is(err, failure.Err) != (len(want) < 3) {
				t.Errorf("code %#x: got %v and %v", code, numbers, err)
			}
			if heard := caller.Attempts(); heard[0].LaterPage || !heard[1].LaterPage || heard[1].Number != 1 {
				t.Errorf("the observer heard %+v", heard)
			}
		})
	}
}

func TestAWarningOnALaterPageIsAFinding(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
			reply := threePages(r)
			if reply.Page.State == nil {
				reply.Page.Warnings = []string{"Read 1 live rows and 2000 tombstone cells"}
			}
			return reply
		})
		if _, err := readAll(c, c.Query(read, 1), true, 0); err != nil || len(c.Findings(guard.ServerWarning)) != 1 {
			t.Errorf("got %v and %v", err, c.Findings(guard.ServerWarning))
		}
	})
}
