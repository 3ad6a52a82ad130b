package standin

import (
	"cmp"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// prepared is an analysed text.
type prepared struct {
	*cql.Statement
	id       string
	keyspace string // of the statement's table, or else the connection's
	markers  []spec
	plans    []*plan // one, or those of a transaction block; none for DDL
}

// plan is one analysed SELECT, INSERT, UPDATE or DELETE.
type plan struct {
	*cql.Statement
	markers []spec // shared with the prepared text
	table   *table
	served  *table // table, or the index that serves a SELECT
	version int
	types   map[*cql.Term]cql.Type
	results []spec

	aggregate, elseError bool
}

// The syntax tree does not keep this clause.
var elseError = regexp.MustCompile(`(?i)\bELSE\s+ERROR\b`)

func (c *Cluster) prepare(text, keyspace string) (*prepared, error) {
	parsed, err := cql.Parse(text)
	if err != nil {
		return nil, qlError(syntaxError, "syntax error: %v", err)
	}
	id := sha256.Sum256([]byte(keyspace + "\x00" + text))
	p := &prepared{Statement: parsed, id: string(id[:16]), keyspace: cmp.Or(parsed.Table.Keyspace, keyspace), markers: make([]spec, len(parsed.Markers))}
	parts := []*cql.Statement{parsed}
	switch {
	case !parsed.Kind.IsDML():
		return p, nil
	case parsed.Kind == cql.Batch:
		return nil, qlError(syntaxError, "syntax error, unexpected BATCH")
	case parsed.Kind == cql.Transaction:
		parts = parsed.Children
		if !strings.Contains(text[parsed.Span.End:], ";") {
			return nil, qlError(syntaxError, "syntax error, unexpected end_of_file, expecting ';'")
		}
	case parsed.Kind == cql.Select && schema.IsSystem(p.keyspace) && systemTables()[p.keyspace+"."+parsed.Table.Name] == nil:
		if parsed.Table.Name == "peers_v2" {
			return nil, &Error{Message: "Unknown keyspace/cf pair (system.peers_v2)"}
		}
		p.markers = nil
		return p, nil
	}
	for _, part := range parts {
		t, err := c.table(cmp.Or(part.Table.Keyspace, keyspace), part.Table.Name)
		if err != nil {
			return nil, err
		}
		source := text[part.Span.Start:part.Span.End]
		plan := &plan{
			Statement: part, markers: p.markers, table: t, served: t, version: t.version, types: map[*cql.Term]cql.Type{},
			elseError: elseError.MatchString(source),
		}
		if err := plan.analyse(parsed.Kind == cql.Transaction); err != nil {
			return nil, err
		}
		p.plans = append(p.plans, plan)
	}
	if slices.ContainsFunc(p.markers, func(s spec) bool { return s.table == nil }) {
		return nil, lacks("a marker in this place")
	}
	return p, nil
}

func (p *prepared) stale() bool {
	return slices.ContainsFunc(p.plans, func(p *plan) bool { return p.version != p.table.version })
}

// keyIndexes returns the markers of the first partition key that has only markers.
func (p *prepared) keyIndexes() []int {
	for _, plan := range p.plans {
		var indexes []int
		for _, c := range plan.served.partitionKey() {
			if term := plan.fixed(c.name); term != nil && term.Kind == cql.Marker {
				indexes = append(indexes, term.Index)
			}
		}
		if len(indexes) == plan.served.hashed {
			return indexes
		}
	}
	return nil
}

// fixed returns the one value that the statement gives a key column, or nil.
func (p *plan) fixed(name string) *cql.Term {
	for _, a := range p.Assignments {
		if p.Kind == cql.Insert && a.Column == name {
			return a.Value
		}
	}
	for _, r := range p.Where {
		if r.Op == cql.Eq && r.Function == "" && slices.Equal(r.Columns, []string{name}) {
			return r.Value
		}
	}
	return nil
}

func (p *plan) fixes(columns []column) bool {
	return !slices.ContainsFunc(columns, func(c column) bool { return p.fixed(c.name) == nil })
}

func (p *plan) analyse(inTransaction bool) error {
	switch {
	case p.JSON && p.Kind == cql.Select, len(p.GroupBy) > 0, p.PerPartitionLimit != nil:
		return qlError(syntaxError, "syntax error")
	case p.JSON, len(p.OrderBy) > 0:
		return lacks("INSERT JSON or ORDER BY")
	case inTransaction && !p.table.transactional:
		return qlError(invalidStatement, "Transactions are not enabled in the table")
	case inTransaction && (p.Kind == cql.Select || p.ReturnsStatus || p.Conditional && !p.elseError):
		return qlError(invalidStatement, "This statement is not supported in a transaction block")
	case p.TTL != nil && len(p.table.indexes) > 0:
		return qlError(notSupported, "TTL is not supported on a table with secondary indexes")
	}
	analyseKind := p.analyseWrite
	if p.Kind == cql.Select {
		p.served = p.chooseIndex()
		analyseKind = p.analyseSelectors
	}
	return cmp.Or(
		p.analyseRelations(), analyseKind(),
		p.expect(p.TTL, intType, "[ttl]"), p.expect(p.Timestamp, bigintType, "[timestamp]"),
		p.expect(p.Limit, intType, "[limit]"), p.expect(p.Offset, intType, "[offset]"),
	)
}

// expect gives a term, which may be nil, its type.
func (p *plan) expect(term *cql.Term, t cql.Type, name string) error {
	if term == nil {
		return nil
	}
	p.types[term] = t
	if term.Kind == cql.Marker {
		p.markers[term.Index] = spec{p.served, column{cmp.Or(term.Name, name), t}}
		return nil
	}
	_, err := evaluate(term, t, nil)
	return err
}

func boundsHash(r cql.Relation) bool { return r.Function != "" }

func (p *plan) analyseRelations() error {
	lower, upper := 0, 0
	for _, r := range slices.Concat(p.Where, p.Conditions) {
		if r.Op == cql.OtherOp || r.Tuple || r.Partial {
			return lacks("this kind of relation")
		}
		if !boundsHash(r) {
			if err := p.analyseRelation(r); err != nil {
				return err
			}
			continue
		}
		if r.Op != cql.Less && r.Op != cql.LessEq {
			lower++
		}
		if r.Op != cql.Greater && r.Op != cql.GreaterEq {
			upper++
		}
		if lower > 1 || upper > 1 || r.Op == cql.NotEq || r.Op > cql.GreaterEq || !p.table.isPartitionKey(r.Columns) {
			return qlError(invalidStatement, "Illogical condition for token or partition_hash in where clause")
		}
		t, name := intType, "[partition_hash]"
		if r.Function == "token" {
			t, name = bigintType, "partition key token"
		}
		if err := p.expect(r.Value, t, name); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) isPartitionKey(names []string) bool {
	return slices.EqualFunc(t.partitionKey(), names, func(c column, name string) bool { return c.name == name })
}

func (p *plan) analyseRelation(r cql.Relation) error {
	c, err := p.table.column(r.Columns[0])
	switch {
	case err != nil:
		return err
	case r.Op == cql.Contains || r.Op == cql.ContainsKey:
		return lacks("CONTAINS")
	case c.typ.MultiCell() && r.Value.Kind != cql.Null:
		return qlError(incomparable, "Cannot compare values of these datatypes")
	case r.Op != cql.In && r.Op != cql.NotIn:
		return p.expect(r.Value, c.typ, c.name)
	case r.Value.Kind == cql.Marker:
		return p.expect(r.Value, cql.Type{Kind: cql.List, Args: []cql.Type{c.typ}}, "in("+c.name+")")
	}
	for _, choice := range r.Value.Items {
		err = cmp.Or(err, p.expect(choice, c.typ, c.name))
	}
	return err
}
