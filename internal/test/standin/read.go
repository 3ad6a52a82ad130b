package standin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/schema"
)

func isAggregate(s cql.Selector) bool {
	return slices.Contains([]string{"count", "min", "max", "sum"}, s.Function)
}

func (p *plan) selectors() []cql.Selector {
	if len(p.Selectors) > 0 {
		return p.Selectors
	}
	all := make([]cql.Selector, len(p.table.columns))
	for i, c := range p.table.columns {
		all[i].Column = c.name
	}
	return all
}

func (p *plan) analyseSelectors() error {
	p.aggregate = slices.ContainsFunc(p.Selectors, isAggregate)
	for _, s := range p.selectors() {
		c, err := p.resultColumn(s)
		if err != nil {
			return err
		}
		if p.aggregate != isAggregate(s) {
			return qlError(invalidStatement, "Selecting aggregate together with rows of non-aggregate values is not allowed")
		}
		if p.Distinct && p.table.position(s.Column) >= p.table.hashed {
			return qlError(invalidStatement, "Selecting distinct must request only partition keys and static columns")
		}
		c.name = cmp.Or(s.Alias, c.name)
		p.results = append(p.results, spec{p.table, c})
	}
	return nil
}

func (p *plan) resultColumn(s cql.Selector) (column, error) {
	source := p.Text[s.Span.Start:s.Span.End]
	switch {
	case s.Star:
		return column{"count", bigintType}, nil
	case s.Subscript != nil, s.Field != "", strings.Contains(source, "->"), len(s.Calls) > 1, s.Column == "" && len(s.Columns) == 0:
		return column{}, lacks("the selector " + source)
	case s.Function == "":
		return p.table.column(s.Column)
	}
	c, err := p.table.column(s.Columns[0])
	c.name = s.Function + "(" + strings.Join(s.Columns, ", ") + ")"
	switch f := s.Function; {
	case err != nil, f == "min", f == "max", f == "sum" && isInteger(c.typ):
	case f == "partition_hash" && p.table.isPartitionKey(s.Columns):
		c.typ = intType
	case (f == "ttl" || f == "writetime") && c.typ.MultiCell():
		err = qlError(invalidArguments, "Input argument for %s is of incorrect type", f)
	case f == "token" && p.table.isPartitionKey(s.Columns), f == "count", f == "ttl", f == "writetime":
		c.typ = bigintType
	default:
		err = lacks("the selector " + source)
	}
	return c, err
}

// pageState holds the first row of the next page.
type pageState struct {
	Table    []byte
	Hash     int
	Key      [][]byte
	Returned int64
}

func (c *Cluster) read(call *call, b bound) (body, error) {
	first, last, boundsErr := b.hashBounds()
	matches, filterErr := b.filter(slices.Concat(b.Where, b.Conditions))
	limit, limitErr := b.number(b.Limit, math.MaxInt64)
	offset, offsetErr := b.number(b.Offset, 0)
	if err := cmp.Or(boundsErr, filterErr, limitErr, offsetErr); err != nil {
		return nil, err
	}
	t, pageSize := b.table, call.pageSize
	if schema.IsSystem(t.keyspace) {
		t, pageSize = c.fill(t, call.node), 0
	}
	if b.aggregate {
		if first > last { // a real server may count rows here
			return nil, lacks("an aggregate over an empty hash range")
		}
		rows := slices.DeleteFunc(slices.Collect(t.scan(&row{hash: first}, last)), func(r *row) bool { return !matches(r) })
		return call.rows(b.results, [][][]byte{b.fold(rows)}, nil), nil
	}
	if b.served != b.table {
		t = b.served.withRows(matches)
		first, last, matches = 0, route.MaxHash, func(*row) bool { return true }
	}
	state := pageState{Table: t.id, Hash: first}
	if len(call.pageState) > 0 {
		offset = 0
		if json.Unmarshal(call.pageState, &state) != nil || state.Hash < 0 {
			return nil, qlError(invalidArguments, "Invalid paging state")
		}
		if !bytes.Equal(state.Table, t.id) {
			return nil, qlError(objectNotFound, "Object no longer exists")
		}
	}
	var rows [][][]byte
	var previous *row
	lastWasStatic := false
	selectors := b.selectors()
	for r := range t.scan(&row{hash: state.Hash, key: state.Key}, last) {
		if !matches(r) {
			continue
		}
		if state.Returned >= limit {
			break
		}
		if pageSize > 0 && len(rows) == pageSize {
			if lastWasStatic && t.staticCells(r) == nil {
				// YCQL read this row to learn that the partition before it had no other, and goes on after it.
				lastWasStatic = false
				continue
			}
			state.Hash, state.Key = r.hash, r.key
			next, err := json.Marshal(state)
			return call.rows(b.results, rows, next), err
		}
		// DISTINCT drops repeats only within a page.
		if b.Distinct && previous != nil && t.order(previous, r) == 0 {
			continue
		}
		previous = &row{hash: r.hash, key: r.key[:t.hashed]}
		if offset > 0 {
			offset--
			continue
		}
		values := make([][]byte, len(selectors))
		for i, s := range selectors {
			values[i] = t.selectValue(r, s)
		}
		rows = append(rows, values)
		lastWasStatic = t.isStatic(r)
		state.Returned++
	}
	return call.rows(b.results, rows, nil), nil
}

func (t *table) selectValue(r *row, s cql.Selector) []byte {
	switch s.Function {
	case "":
		return t.get(r, s.Column)
	case "partition_hash":
		return encodeInteger(int64(r.hash), intType)
	case "token":
		return encodeInteger(int64(r.hash-1<<15)<<48, bigintType)
	}
	switch c := r.cells[s.Columns[0]]; {
	case c.value != nil && s.Function == "writetime":
		return encodeInteger(c.timestamp, bigintType)
	case c.value != nil && c.ttl > 0:
		return encodeInteger(c.ttl, bigintType)
	}
	return nil
}

// fold computes the one row of an aggregate query.
func (b bound) fold(rows []*row) [][]byte {
	result := make([][]byte, len(b.Selectors))
	for i, s := range b.Selectors {
		t := b.results[i].typ
		var total int64
		for _, r := range rows {
			value := r.key[0]
			if !s.Star {
				value = b.table.get(r, s.Columns[0])
			}
			switch {
			case value == nil:
			case s.Function == "count":
				total++
			case s.Function == "sum":
				total += integer(value)
			case result[i] == nil, (compare(value, result[i], t) < 0) == (s.Function == "min"):
				result[i] = value
			}
		}
		if s.Function == "count" || s.Function == "sum" {
			result[i] = encodeInteger(total, t)
		}
	}
	return result
}
