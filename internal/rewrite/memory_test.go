package rewrite

import (
	"context"
	"fmt"
	"testing"
	"time"
)

var (
	carts     = Table{"shop", "carts"}
	partition = Scope{Table: carts, partition: "p"}
	cartRow   = Scope{Table: carts, partition: "p", row: "r"}
	items     = cartRow.Column("items")
)

func watching(size uint64) *Memory {
	m := new(Memory)
	m.Watch(carts, size)
	return m
}

// begin lets the clock move first, since writes within one of its ticks are not ordered.
func begin(m *Memory, scopes ...Scope) *Write {
	for now := time.Now().UnixMicro(); time.Now().UnixMicro() == now; {
	}
	return m.Begin(scopes, 0)
}

func leave(w *Write, s Scope) {
	w.Leave(s, &Value{Bytes: make([]byte, 1000)})
	w.End(Result{})
}

func TestMemory(t *testing.T) {
	soon := time.Now().Add(time.Hour).UnixMicro()
	for name, test := range map[string]struct {
		between                    func(*Memory)
		alone, settled, remembered bool
	}{
		"nothing":             {func(*Memory) {}, true, true, true},
		"another column":      {func(m *Memory) { begin(m, cartRow.Column("tags")) }, true, true, true},
		"a failed write":      {func(m *Memory) { begin(m, items).End(Result{}) }, true, true, false},
		"a write to the row":  {func(m *Memory) { begin(m, cartRow).End(Result{}) }, true, true, false},
		"a write to anything": {func(m *Memory) { begin(m, Scope{}).End(Result{}) }, true, true, false},
		"a running write":     {func(m *Memory) { begin(m, partition) }, false, false, false},
		"a lingering write":   {func(m *Memory) { begin(m, items).End(Result{Lingers: soon}) }, true, false, false},
		"a future timestamp":  {func(m *Memory) { begin(m, partition).End(Result{Outranks: soon}) }, false, false, false},
		"a past timestamp":    {func(m *Memory) { leave(m.Begin([]Scope{items}, 5), items) }, true, true, false},
		"a clock set back": {func(m *Memory) {
			m.latest = soon
			leave(begin(m, items), items)
		}, false, false, false},
		"a write within another": {func(m *Memory) {
			outer := begin(m, items)
			leave(begin(m, items), items)
			leave(outer, items)
		}, true, true, false},
		"a delete within a write": {func(m *Memory) {
			outer := begin(m, items)
			begin(m, partition).End(Result{})
			leave(outer, items)
		}, true, true, false},
	} {
		m := watching(1 << 20)
		leave(begin(m, items), items)
		test.between(m)
		if v := begin(m, items).View(items); v.Alone != test.alone || v.Settled != test.settled || (v.Last != nil) != test.remembered {
			t.Errorf("after %s: %+v", name, v)
		}
	}
}

func TestWritesWaitForAChange(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for scope, waits := range map[Scope]bool{items: true, partition: true, {}: true, cartRow.Column("tags"): false, {Table: carts, partition: "q"}: false} {
		m := watching(1 << 20)
		first, second := begin(m, items), begin(m, scope)
		if err := second.Wait(ended); (err != nil) != waits {
			t.Errorf("%v: error %v", scope, err)
		}
		first.Release()
		if err := second.Wait(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	const size = 50_000
	m := watching(size)
	for i := range 2000 {
		s := Scope{carts, fmt.Sprint(i), "r", "items"}
		leave(begin(m, s), s)
	}
	m.values.CleanUp()
	if kept := m.values.EstimatedSize(); kept == 0 || kept*1000 > size || len(m.running)+len(m.held)+len(m.contested) > 0 {
		t.Errorf("%d values are kept; %d scopes are running", kept, len(m.running))
	}
}

func TestWatchedByGeneration(t *testing.T) {
	m, orders := watching(1<<20), Table{"shop", "orders"}
	first := m.Generation()
	m.Watch(carts, 1<<20)
	m.Watch(orders, 1<<20)
	got := fmt.Sprint(m.Watched(Table{}, 0, first), m.Watched(carts, 0, first), m.Watched(orders, 0, first),
		m.Watched(carts, first, m.Generation()), m.Watched(orders, first, m.Generation()))
	if want := "true true false false true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
