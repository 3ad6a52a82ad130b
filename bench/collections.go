package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
)

func init() {
	workloads["collections"] = workload{"one change to a 500-element set or map, under each mode", collections}
	workloads["churn"] = workload{"collections that change heavily, and the tombstones that they leave", churn}
}

const collectionRows = 32

// edit is a way in which a collection changes from one write to the next.
type edit struct {
	title, column string
	size          int
	// replaced is how many of a set's elements give way to new ones. With none, one
	// is removed and one added by turns. A map has one value changed.
	replaced int
	insert   bool
}

func collections(b *bench) error {
	err := b.raceEdits(
		edit{title: "A set of 500, one element added or removed", column: "s", size: 500},
		edit{title: "A map of 500, one value changed", column: "m", size: 500},
	)
	if err != nil {
		return err
	}
	// No rewrite can beat code that already knows the change.
	return b.withCollections(func(keyspace string, _ *gocql.Session) error {
		return b.connect(keyspace, []opener{gocqlTuned}, func(clients []*client) error {
			write := func(text string, size int) func() (int, error) {
				return b.loop(collectionRows, func(n int) error {
					return clients[0].query(text, itemNames()[n%500:][:size], n%collectionRows).Exec()
				})
			}
			return b.compare("The ceiling: a set of 500 on gocql alone", "writes",
				contestant{"overwrite", write("UPDATE carts SET s = ? WHERE id = ?", 500)},
				contestant{"append by hand", write("UPDATE carts SET s = s + ? WHERE id = ?", 1)})
		})
	})
}

func churn(b *bench) error {
	err := b.raceEdits(
		edit{title: "A set of 500, one element replaced", column: "s", size: 500, replaced: 1},
		edit{title: "A set of 500, 5 elements replaced", column: "s", size: 500, replaced: 5},
		edit{title: "A set of 500, all replaced", column: "s", size: 500, replaced: 500},
		edit{title: "A set of 20, 10 replaced", column: "s", size: 20, replaced: 10},
		edit{title: "A set of 20, one replaced by INSERT", column: "s", size: 20, replaced: 1, insert: true},
	)
	if err != nil {
		return err
	}
	return b.withCollections(func(keyspace string, _ *gocql.Session) error {
		openers := []opener{gocqlTuned, new(meter).guarded("cqlguard, overwrite", guard.Overwrite), new(meter).guarded("cqlguard, insert-only", guard.InsertOnly)}
		return b.connect(keyspace, openers, func(clients []*client) error {
			return b.race("New rows with a set of 3", "writes", clients, collectionRows, func(c *client, n int) error {
				return c.query("INSERT INTO carts (id, s) VALUES (?, ?)", n, []string{"a", "b", "c"}).Exec()
			})
		})
	})
}

func (b *bench) withCollections(use func(keyspace string, admin *gocql.Session) error) error {
	return b.inKeyspace(1, []string{"CREATE TABLE carts (id int PRIMARY KEY, s set<text>, m map<text, int>)"}, use)
}

// meter counts the bytes that a session sends.
type meter struct{ sent atomic.Int64 }

type meteredConn struct {
	net.Conn
	meter *meter
}

func (m *meter) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, m}, nil
}

func (c meteredConn) Write(data []byte) (int, error) {
	c.meter.sent.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (m *meter) guarded(name string, mode guard.CollectionMode) opener {
	return func(b *bench, keyspace string) (*client, error) {
		s, err := b.guardedSession(keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer, cfg.Policy = m, &guard.Policy{Collections: mode} })
		if err != nil {
			return nil, err
		}
		return newClient(name, s, func(b *driver.Batch, text string, values []any) { b.Query(text, values...) }), nil
	}
}

// editor is one contestant, with rows of its own. Each is written by one caller at a time.
type editor struct {
	meter
	paired bool
	idle   chan *cart
	writes atomic.Int64
}

// cart is a row. So that the benchmark's own work stays small, its sets are
// windows on itemNames, and its last two maps are edited in place.
type cart struct {
	id, version int
	maps        [2]map[string]int
}

var itemNames = sync.OnceValue(func() []string {
	names := make([]string, 1<<17)
	for i := range names {
		names[i] = fmt.Sprintf("item-%06d", i)
	}
	return names
})

func newCart(id int, e edit) *cart {
	c := &cart{id: id, maps: [2]map[string]int{{}, {}}}
	for _, name := range itemNames()[:e.size] {
		c.maps[0][name], c.maps[1][name] = 0, 0
	}
	return c
}

func (c *cart) set(e edit, version int) []string {
	from, size := version*e.replaced, e.size
	if e.replaced == 0 {
		from, size = (version+1)/2, size-version%2
	}
	from = (c.id*1000 + from) % (len(itemNames()) - e.size)
	return itemNames()[from : from+size]
}

// next returns the value before and after one more edit.
func (c *cart) next(e edit) (old, value any) {
	c.version++
	if e.column == "s" {
		return c.set(e, c.version-1), c.set(e, c.version)
	}
	for _, version := range []int{c.version - 1, c.version} {
		c.maps[c.version%2][itemNames()[version%e.size]] = version
	}
	return c.maps[(c.version+1)%2], c.maps[c.version%2]
}

func (w *editor) write(c *client, e edit) error {
	row := <-w.idle
	defer func() { w.idle <- row }()
	old, value := row.next(e)
	if w.writes.Add(1); w.paired && row.version > 1 {
		value = driver.Change(old, value)
	}
	if e.insert {
		return c.query("INSERT INTO carts ("+e.column+", id) VALUES (?, ?)", value, row.id).Exec()
	}
	return c.query("UPDATE carts SET "+e.column+" = ? WHERE id = ?", value, row.id).Exec()
}

func (b *bench) raceEdits(edits ...edit) error {
	return b.withCollections(func(keyspace string, admin *gocql.Session) error {
		for i, e := range edits {
			if err := b.raceEdit(keyspace, admin, e, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bench) raceEdit(keyspace string, admin *gocql.Session, e edit, number int) error {
	if b.skips(e.title) {
		return nil
	}
	editors := []*editor{{}, {}, {paired: true}, {}}
	openers := []opener{
		onGocql("gocql, token-aware", func(cfg *gocql.ClusterConfig) {
			tokenAware(cfg)
			cfg.Dialer = &editors[0].meter
		}),
		editors[1].guarded("cqlguard, diff", guard.Diff),
		editors[2].guarded("cqlguard, bound pair", guard.Overwrite),
		editors[3].guarded("cqlguard, single-writer", guard.SingleWriter),
	}
	return b.connect(keyspace, openers, func(clients []*client) error {
		var contestants []contestant
		for i, w := range editors {
			w.idle = make(chan *cart, collectionRows)
			for row := range collectionRows {
				id := (number*len(editors)+i)*collectionRows + row
				w.idle <- newCart(id, e)
			}
			contestants = append(contestants, contestant{clients[i].name, b.loop(collectionRows, func(int) error { return w.write(clients[i], e) })})
		}
		if err := b.compare(e.title, "writes", contestants...); err != nil {
			return err
		}
		results := b.results[len(b.results)-len(editors):]
		fmt.Printf("\n| | against gocql | writes | bytes sent per write | rows read with a tombstone warning |\n|---|--:|--:|--:|--:|\n")
		for i, w := range editors {
			sent, writes := float64(w.sent.Load()), float64(w.writes.Load())
			warned, err := w.verify(admin, e)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", e.title, clients[i].name, err)
			}
			fmt.Printf("| %s | %.2fx | %s | %s | %d of %d |\n", clients[i].name, median(results[i].rates)/median(results[0].rates),
				grouped(writes), grouped(sent/writes), warned, collectionRows)
		}
		return nil
	})
}

// verify reads each row back, and counts those for which the server warns of tombstones.
func (w *editor) verify(admin *gocql.Session, e edit) (warned int, err error) {
	for range collectionRows {
		row := <-w.idle
		var set []string
		var entries map[string]int
		iter := admin.Query("SELECT s, m FROM carts WHERE id = ?", row.id).Iter()
		iter.Scan(&set, &entries)
		if strings.Contains(strings.Join(iter.Warnings(), " "), "tombstone") {
			warned++
		}
		if err := iter.Close(); err != nil {
			return 0, err
		}
		if e.column == "m" && !maps.Equal(entries, row.maps[row.version%2]) || e.column == "s" && !slices.Equal(set, row.set(e, row.version)) {
			return 0, fmt.Errorf("row %d does not hold what was last written", row.id)
		}
	}
	return warned, nil
}
