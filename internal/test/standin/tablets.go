package standin

import (
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/route"
)

// Tablet is one row of system.partitions.
type Tablet struct {
	First, Last int // inclusive hashes
	Leader      int // -1 if there is none
	Replicas    []int
}

func (c *Cluster) newTablets(count int) []Tablet {
	tablets := make([]Tablet, count)
	first := func(i int) int { return i * (route.MaxHash + 1) / count }
	for i := range tablets {
		t := Tablet{First: first(i), Last: first(i+1) - 1, Leader: (c.tablesMade + i) % len(c.nodes)}
		for r := range min(3, len(c.nodes)) {
			t.Replicas = append(t.Replicas, (t.Leader+r)%len(c.nodes))
		}
		if c.nodes[t.Leader].stop == nil {
			t.Leader = c.successor(t)
		}
		tablets[i] = t
	}
	// Tables differ in their leaders, so that routing by the wrong one shows.
	c.tablesMade++
	return tablets
}

// Tablets returns the tablets of a table or index, which must exist.
func (c *Cluster) Tablets(table string) []Tablet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.named(table).tablets)
}

// SetTablets replaces what system.partitions says of a table or index. The
// tablets may leave gaps, overlap or lack leaders; every row is still served.
func (c *Cluster) SetTablets(table string, tablets []Tablet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.named(table).tablets = slices.Clone(tablets)
}

// Split halves each tablet of a table or index. The upper half gets a new leader.
func (c *Cluster) Split(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.named(table)
	var halves []Tablet
	for _, lower := range t.tablets {
		upper := lower
		upper.First, upper.Leader = (lower.First+lower.Last+1)/2, c.successor(lower)
		lower.Last = upper.First - 1
		if lower.First <= lower.Last {
			halves = append(halves, lower)
		}
		halves = append(halves, upper)
	}
	t.tablets = halves
}

// MoveLeaders hands every tablet to its next running replica, and tells nobody.
func (c *Cluster) MoveLeaders() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moveLeaders(func(Tablet) bool { return true })
}

func (c *Cluster) moveLeaders(chosen func(Tablet) bool) {
	for _, k := range c.keyspaces {
		for _, t := range k.tables {
			for i, tablet := range t.tablets {
				if chosen(tablet) {
					t.tablets[i].Leader = c.successor(tablet)
				}
			}
		}
	}
}

func (c *Cluster) successor(t Tablet) int {
	at := slices.Index(t.Replicas, t.Leader)
	for step := range t.Replicas {
		if next := t.Replicas[(at+1+step)%len(t.Replicas)]; c.nodes[next].stop != nil {
			return next
		}
	}
	return -1
}

func (c *Cluster) named(name string) *table {
	keyspace, table, _ := strings.Cut(name, ".")
	if k := c.keyspaces[keyspace]; k != nil && k.tables[table] != nil {
		return k.tables[table]
	}
	panic("stand-in: no table " + name)
}
