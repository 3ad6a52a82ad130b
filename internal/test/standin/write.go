package standin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
)

func (call *call) write(b bound) (body, error) {
	specs, outcome, err := b.run()
	if err != nil || specs == nil {
		return void(), err
	}
	return call.rows(specs, [][][]byte{outcome}, nil), nil
}

func transaction(statements []bound) (body, error) {
	for _, b := range statements {
		if _, _, err := b.target(); err != nil {
			return nil, err
		}
	}
	for _, b := range statements {
		if _, _, err := b.run(); err != nil {
			return nil, err
		}
	}
	return void(), nil
}

// batch is no transaction: an error leaves earlier statements applied. A
// statement that reads a row waits a round if the row was written in this one,
// and a later plain write overtakes it.
func (call *call) batch(statements []bound) (body, error) {
	waiting := make([]int, len(statements))
	rows := make([]*row, len(statements))
	for i, b := range statements {
		switch first := statements[0]; {
		case !b.fixes(b.table.primaryKey()):
			return nil, qlError(invalidStatement, "batch execution of DML statements affecting multiple rows is not supported")
		case b.Conditional && !b.ReturnsStatus:
			return nil, qlError(invalidStatement, "batch execution of conditional DML statement without RETURNS STATUS AS ROW clause is not supported yet")
		case b.ReturnsStatus != first.ReturnsStatus, b.ReturnsStatus && b.table != first.table:
			return nil, qlError(invalidStatement, "batch execution with RETURNS STATUS needs it in every statement, and one table")
		}
		key, err := b.key(b.table.primaryKey())
		if err != nil {
			return nil, err
		}
		waiting[i], rows[i] = i, b.table.row(key)
	}
	var specs []spec
	outcomes := make([][][]byte, len(statements))
	for len(waiting) > 0 {
		round, written := waiting, map[*row]bool{}
		waiting = nil
		for _, i := range round {
			if written[rows[i]] && statements[i].readsRow() {
				waiting = append(waiting, i)
				continue
			}
			written[rows[i]] = true
			var err error
			specs, outcomes[i], err = statements[i].run()
			if err != nil {
				return nil, err
			}
		}
	}
	if specs == nil {
		return void(), nil
	}
	return call.rows(specs, outcomes, nil), nil
}

func (p *plan) readsRow() bool {
	return p.Conditional || slices.ContainsFunc(p.Assignments, func(a cql.Assignment) bool { return a.Op != cql.Set && a.Op != cql.SetElement })
}

// target returns the rows that a write touches, and whether its condition holds.
func (b bound) target() (rows []*row, applies bool, err error) {
	t := b.table
	if b.writesStatic() {
		key, err := b.key(t.partitionKey())
		if err != nil {
			return nil, false, err
		}
		return []*row{t.row(t.staticKey(key))}, true, nil
	}
	if !b.fixes(t.primaryKey()) {
		key, keyErr := b.key(t.partitionKey())
		matches, err := b.filter(b.Where)
		err = cmp.Or(keyErr, err)
		if err != nil {
			return nil, false, err
		}
		rows = slices.Collect(t.scan(&row{hash: t.hash(key)}, t.hash(key)))
		return slices.DeleteFunc(rows, func(r *row) bool { return !matches(r) }), true, nil
	}
	key, keyErr := b.key(t.primaryKey())
	met, err := b.filter(b.Conditions)
	err = cmp.Or(keyErr, err)
	if err != nil {
		return nil, false, err
	}
	r := t.row(key)
	applies = met(r)
	if b.IfExists || b.IfNotExists {
		applies = r.live() != b.IfNotExists
	}
	if !applies && b.elseError && !b.ReturnsStatus {
		err = qlError(executionError, "Condition on table %s was not satisfied.", t.name)
	}
	return []*row{r}, applies, err
}

// run executes a write. It returns a row only for IF and RETURNS STATUS AS ROW.
func (b bound) run() (specs []spec, outcome [][]byte, err error) {
	rows, applies, err := b.target()
	for _, r := range rows {
		if applies && err == nil {
			err = b.apply(r)
		}
	}
	if err != nil || !b.ReturnsStatus && (!b.Conditional || b.elseError) {
		return nil, nil, err
	}
	t := b.table
	specs, outcome = []spec{{t, column{"[applied]", cql.Type{Kind: cql.Bool}}}}, [][]byte{encodeBool(applies)}
	if b.ReturnsStatus {
		specs, outcome = append(specs, spec{t, column{"[message]", textType}}), append(outcome, nil)
	}
	shown := !applies && rows[0].live()
	for _, c := range t.columns {
		tested := b.IfNotExists || slices.ContainsFunc(b.Conditions, func(r cql.Relation) bool { return r.Columns[0] == c.name })
		switch {
		case shown && (tested || b.ReturnsStatus):
			specs, outcome = append(specs, spec{t, c}), append(outcome, t.get(rows[0], c.name))
		case b.ReturnsStatus:
			specs, outcome = append(specs, spec{t, c}), append(outcome, nil)
		}
	}
	return specs, outcome, nil
}

// apply changes all of a row or none. A write without USING TIMESTAMP always wins.
func (b bound) apply(r *row) error {
	timestamp, timestampErr := b.number(b.Timestamp, time.Now().UnixMicro())
	ttl, ttlErr := b.number(b.TTL, int64(b.table.defaultTTL))
	if err := cmp.Or(timestampErr, ttlErr); err != nil {
		return err
	}
	cells := maps.Clone(r.cells)
	put := func(name string, value []byte) {
		if old, written := cells[name]; !written || b.Timestamp == nil || timestamp >= old.timestamp {
			cells[name] = cell{value, timestamp, ttl}
		}
	}
	switch {
	case b.Kind == cql.Insert:
		put(rowMarker, []byte{})
	case b.Kind == cql.Delete && len(b.Selectors) == 0:
		put(rowMarker, nil)
		for _, c := range b.table.columns[b.table.keys:] {
			put(c.name, nil)
		}
	}
	for _, a := range b.assignments() {
		operand, operandErr := b.value(a.Value)
		subscript, subscriptErr := b.value(a.Subscript)
		if err := cmp.Or(operandErr, subscriptErr); err != nil {
			return err
		}
		if operand.Unset || b.table.isKey(a.Column) {
			continue
		}
		c, _ := b.table.column(a.Column)
		value, err := assign(cells[c.name].value, a.Op, subscript.Bytes, operand.Bytes, c.typ)
		if err != nil {
			return err
		}
		put(c.name, value)
	}
	if err := b.table.checkUnique(&row{hash: r.hash, key: r.key, cells: cells}); err != nil {
		return err
	}
	r.cells = cells
	return nil
}
