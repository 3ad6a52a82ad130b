package check

import (
	"context"
	"regexp"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/rule"
)

// Reply checks what came back for one request: how long it took and the
// server's warnings. For a protocol batch, plan is that of any entry.
func (g *Guard) Reply(ctx context.Context, plan *Plan, elapsed time.Duration, warnings []string) {
	about := g.subjectOf(plan)
	if about == nil {
		return
	}
	r := run{Guard: g, ctx: ctx, late: true}
	// A change of schema waits for every node, so is always slow.
	if plan != nil && plan.parsed.Kind.IsDML() {
		r.measure(about, rule.SlowQuery, int64(elapsed), cause{detail: "the request was slow"})
	}
	for _, warning := range warnings {
		r.warned = 0
		r.measure(about, rule.ServerWarning, unbounded, reduce(warning))
	}
}

// warningShapes match from the start of a warning, before any echoed value, and
// capture only digits or a guardrail's name.
var warningShapes = []struct {
	pattern     *regexp.Regexp
	detail, fix string
}{
	{regexp.MustCompile(`^Read (\d+) live rows and (\d+) tombstone cells`), "tombstones: $1 live rows and $2 tombstones read",
		"delete less from this table, stop binding nulls, or read a narrower slice"},
	{regexp.MustCompile(`^\d+ nodes scanned up to (\d+) tombstones`), "tombstones: up to $1 read",
		"delete less from this table, stop binding nulls, or read a narrower slice"},
	{regexp.MustCompile(`^Batch for \[[\w., ]*\] is of size (\d[\d.]*(?:[KMG]iB)?), exceeding specified threshold of (\d[\d.]*(?:[KMG]iB)?)`),
		"batch size: $1, above the threshold of $2", rule.BatchSize.Fix},
	{regexp.MustCompile(`^Unlogged batch covering (\d+) partitions`), "unlogged batch: $1 partitions", rule.BatchPartitions.Fix},
	{regexp.MustCompile(`^Executing a LOGGED BATCH on`), "logged batch on a table with gc_grace_seconds of 0", "raise gc_grace_seconds, or use an unlogged batch"},
	{regexp.MustCompile(`^Aggregation query used without partition key`), "aggregation without a partition key",
		"restrict the partition key, or count with package scan"},
	{regexp.MustCompile(`^Aggregation query used on multiple partition keys`), "aggregation over several partitions", rule.InPartitions.Fix},
	{regexp.MustCompile(`^Materialized views are experimental`), "materialized views are experimental", rule.MaterializedView.Fix},
	{regexp.MustCompile(`^Your replication factor (\d+) for keyspace \w+ is higher than the number of nodes (\d+)`),
		"replication factor: $1, with $2 nodes", "lower the replication factor, or add nodes"},
	{regexp.MustCompile(`^Guardrail ([a-z_]+) violated`), "guardrail $1", ""},
}

// reduce keeps a warning's kind and numbers, since its text can quote keys and values.
func reduce(warning string) cause {
	const prefix = "the server warned of "
	for _, shape := range warningShapes {
		if match := shape.pattern.FindStringSubmatchIndex(warning); match != nil {
			return cause{detail: string(shape.pattern.ExpandString([]byte(prefix), shape.detail, warning, match)), fix: shape.fix}
		}
	}
	return cause{detail: prefix + "something that this release does not recognise"}
}

// Rows checks the rows of one result, raising each rule at most once. It is not
// safe for concurrent use, and its zero value checks nothing.
type Rows struct {
	run   run
	about *subject
}

// Rows starts checking a result.
func (g *Guard) Rows(ctx context.Context, plan *Plan) Rows {
	return Rows{run{Guard: g, ctx: ctx, late: true}, g.subjectOf(plan)}
}

// Active is false for a result that is exempt.
func (r *Rows) Active() bool { return r.about != nil }

// MayFire reports whether rows of this size in all can break a rule, given
// whether any of their columns is a collection or may hold one.
func (r *Rows) MayFire(size int, collections bool) bool {
	l := r.about.limits
	return collections && size > l.harmless || int64(size) > min(l.of(rule.ColumnSize).fire, l.of(rule.RowSize).fire)
}

// Wants reports whether a cell of this size is worth passing to Cell.
func (r *Rows) Wants(size int) bool { return r.about != nil && size > r.about.limits.harmless }

// Cell checks one encoded value.
func (r *Rows) Cell(column string, t cql.Type, data []byte) {
	if r.Wants(len(data)) {
		r.run.value(r.about, column, cql.Span{}, &t, data)
	}
}

// Scalar is Cell for a value that has no parts, so that its size is enough.
func (r *Rows) Scalar(column string, size int) {
	if r.Wants(size) {
		r.run.measure(r.about, rule.ColumnSize, int64(size), cause{column: column, detail: "a large value was read"})
	}
}

// Row checks the total size of a row's cells.
func (r *Rows) Row(size int) {
	if r.about != nil && int64(size) > r.about.limits.of(rule.RowSize).fire {
		r.run.measure(r.about, rule.RowSize, int64(size), cause{detail: "a large row was read"})
	}
}
