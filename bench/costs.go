package main

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/pool"
)

func init() {
	workloads["costs"] = workload{"what the wrapper costs beside gocql, under load and far away", costs}
}

// costGroups is added to by the files costs_*.go. A group sets up its tables, and
// passes its rows to [bench.runCosts].
var costGroups = map[string]func(*bench) error{}

func costs(b *bench) error {
	fmt.Print("\n| Pattern | Measure | gocql | cqlguard | Wanted | |\n|---|---|--:|--:|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(costGroups)) {
		if err := costGroups[name](b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// cost is one pattern of use, run on gocql and on cqlguard at their defaults.
type cost struct {
	title    string
	measures []measure
	rounds   int // the default is 3, and -rounds can lower it
	// run returns a figure for each measure.
	run func(side) ([]float64, error)
}

// measure is a figure that is wanted to be at most times that of gocql, plus a constant.
type measure struct {
	name, unit  string
	times, plus float64
}

func (m measure) wanted() string {
	var terms []string
	if m.times != 0 {
		terms = append(terms, fmt.Sprintf("%.3gx", m.times))
	}
	if m.plus != 0 || m.times == 0 {
		terms = append(terms, m.format(m.plus))
	}
	return strings.Join(terms, " plus ")
}

func (m measure) format(figure float64) string {
	digits := fmt.Sprintf("%.3g", figure)
	if figure >= 100 {
		digits = grouped(figure)
	}
	return strings.TrimSpace(digits + " " + m.unit)
}

// side is gocql or cqlguard.
type side struct {
	*bench
	guarded bool
}

// settings are those that a pattern changes on both sides. Zero keeps the default.
type settings struct {
	wire     *wire
	pageSize int
	timeout  time.Duration
}

// open connects. The connections are the client's own, and closing it closes them.
func (s side) open(keyspace string, with settings) (*client, error) {
	dialer := cmp.Or(with.wire, new(wire))
	if !s.guarded {
		return onGocql("gocql", func(cfg *gocql.ClusterConfig) {
			cfg.Dialer, cfg.PageSize, cfg.Timeout = dialer, cmp.Or(with.pageSize, cfg.PageSize), cmp.Or(with.timeout, cfg.Timeout)
		})(s.bench, keyspace)
	}
	session, err := s.guardedSession(keyspace, func(cfg *driver.ClusterConfig) {
		cfg.Dialer, cfg.PageSize, cfg.Timeout = dialer, cmp.Or(with.pageSize, cfg.PageSize), cmp.Or(with.timeout, cfg.Timeout)
	})
	if err != nil {
		return nil, err
	}
	c := newClient("cqlguard", session, func(b *driver.Batch, text string, values []any) { b.Query(text, values...) })
	c.close = func() {
		session.Close()
		pool.CloseIdle()
	}
	return c, nil
}

// wantsAny reports whether -only leaves any of the rows, so that a group can spare its set-up.
func (b *bench) wantsAny(rows []cost) bool {
	return slices.ContainsFunc(rows, func(c cost) bool { return !b.skips(c.title) })
}

// runCosts prints the medians of each row. The two sides take turns to go first.
func (b *bench) runCosts(rows []cost) error {
	for _, c := range rows {
		if b.skips(c.title) {
			continue
		}
		figures := map[bool][][]float64{false: make([][]float64, len(c.measures)), true: make([][]float64, len(c.measures))}
		for round := range min(cmp.Or(c.rounds, 3), b.rounds) {
			for _, guarded := range []bool{round%2 == 1, round%2 == 0} {
				runtime.GC()
				got, err := c.run(side{b, guarded})
				if err != nil {
					return fmt.Errorf("%s: %w", c.title, err)
				}
				for i, figure := range got {
					figures[guarded][i] = append(figures[guarded][i], figure)
				}
			}
		}
		for i, m := range c.measures {
			theirs, ours, verdict := median(figures[false][i]), median(figures[true][i]), "met"
			if ours > m.times*theirs+m.plus {
				verdict = "**missed**"
			}
			fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", c.title, m.name, m.format(theirs), m.format(ours), m.wanted(), verdict)
		}
	}
	return nil
}

const mebibyte = 1 << 20

// liveHeap returns the MiB in use after a collection.
func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / mebibyte
}
