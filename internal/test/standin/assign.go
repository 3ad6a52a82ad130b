package standin

import (
	"cmp"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

func (p *plan) analyseWrite() error {
	t := p.table
	for _, r := range p.Where {
		ranged := r.Op >= cql.Less && r.Op <= cql.GreaterEq && p.Kind == cql.Delete
		if boundsHash(r) || !t.isKey(r.Columns[0]) || r.Op != cql.Eq && !ranged {
			return qlError(invalidStatement, "Operator or column not supported in the where clause of a write")
		}
	}
	for _, r := range p.Conditions {
		if c, _ := t.column(r.Columns[0]); t.isKey(c.name) || c.typ.Kind == cql.Counter {
			return qlError(invalidStatement, "Primary key or counter column reference is not allowed in if clause")
		}
	}
	wholeRows := p.Kind == cql.Delete && len(p.Selectors) == 0 && !p.Conditional
	if !p.fixes(t.partitionKey()) || !wholeRows && !p.writesStatic() && !p.fixes(t.primaryKey()) {
		return qlError(invalidStatement, "Missing condition on key columns")
	}
	if p.writesStatic() && !p.writesOnlyStatic() {
		return lacks("a write to a static column that also has a condition, a clustering key or a regular column")
	}
	whole := map[string]bool{}
	for _, a := range p.assignments() {
		if wasWhole, again := whole[a.Column]; again && (wasWhole || a.Op != cql.SetElement) {
			return qlError(invalidArguments, "Multiple incompatible setting of column %s", a.Column)
		}
		whole[a.Column] = a.Op != cql.SetElement
		if err := p.analyseAssignment(a); err != nil {
			return err
		}
	}
	return nil
}

var null = &cql.Term{Kind: cql.Null}

// assignments also gives the columns and elements of a DELETE, as assignments of null.
func (p *plan) assignments() []cql.Assignment {
	all := slices.Clip(p.Assignments)
	for _, s := range p.Selectors {
		a := cql.Assignment{Column: s.Column, Subscript: s.Subscript, Value: null}
		if s.Subscript != nil {
			a.Op = cql.SetElement
		}
		all = append(all, a)
	}
	return all
}

func (p *plan) analyseAssignment(a cql.Assignment) error {
	c, err := p.table.column(a.Column)
	t, arithmetic := c.typ, a.Op == cql.Add || a.Op == cql.Subtract
	switch {
	case err != nil:
		return err
	case p.Kind != cql.Insert && p.table.isKey(c.name):
		return qlError(invalidArguments, "Cannot update a primary key column")
	case p.Kind == cql.Update && p.Timestamp != nil && t.MultiCell():
		return qlError(invalidArguments, "User supplied timestamp is only allowed for replacing the whole column")
	case t.Kind == cql.Counter && p.Kind != cql.Delete && !arithmetic:
		return qlError(invalidArguments, "A counter can only be incremented or decremented")
	case a.Op == cql.Set, arithmetic && t.Kind == cql.Counter:
	case arithmetic && isInteger(t):
		if a.Value.Kind == cql.Marker {
			return qlError(invalidCall, "Failed calling '+(int,anytype)'. Found too many matches for builtin function '+'")
		}
	case !t.IsCollection() || t.Frozen || a.Op > cql.SetElement:
		return lacks("this kind of assignment")
	case a.Op == cql.Subtract && t.Kind == cql.Map:
		t = cql.Type{Kind: cql.SetOf, Args: t.Args[:1]}
	case a.Op == cql.SetElement && t.Kind == cql.Map:
		return cmp.Or(p.expect(a.Subscript, t.Args[0], "key("+c.name+")"), p.expect(a.Value, t.Args[1], "value("+c.name+")"))
	case a.Op == cql.SetElement && t.Kind == cql.List:
		return cmp.Or(p.expect(a.Subscript, intType, "idx("+c.name+")"), p.expect(a.Value, t.Args[0], "value("+c.name+")"))
	case !arithmetic && t.Kind != cql.List:
		return qlError(typeMismatch, "Invalid operation on column %s", c.name)
	}
	return p.expect(a.Value, t, c.name)
}

// assign returns what a column of type t holds after an assignment.
func assign(old []byte, op cql.AssignOp, subscript, operand []byte, t cql.Type) ([]byte, error) {
	switch {
	case op == cql.Set && (t.Frozen || !t.IsCollection()):
		return operand, nil
	case t.IsCollection():
		changed, err := changeCollection(entries(old, t), op, subscript, operand, t)
		if len(changed) == 0 {
			return nil, err
		}
		return collection(changed, t), err
	case old == nil && t.Kind != cql.Counter:
		return nil, nil
	case op == cql.Subtract:
		return encodeInteger(integer(old)-integer(operand), t), nil
	}
	return encodeInteger(integer(old)+integer(operand), t), nil
}

func changeCollection(old [][][]byte, op cql.AssignOp, subscript, operand []byte, t cql.Type) ([][][]byte, error) {
	without := func(keys ...[]byte) [][][]byte {
		return slices.DeleteFunc(old, func(entry [][]byte) bool {
			return slices.ContainsFunc(keys, func(key []byte) bool { return compare(entry[0], key, t.Args[0]) == 0 })
		})
	}
	switch {
	case op == cql.Set:
		return entries(operand, t), nil
	case op == cql.SetElement && subscript == nil:
		return nil, errNullElement
	case op == cql.SetElement && t.Kind == cql.Map && operand == nil:
		return without(subscript), nil
	case op == cql.SetElement && t.Kind == cql.Map:
		return append(old, [][]byte{subscript, operand}), nil
	case op == cql.SetElement:
		i := int(integer(subscript))
		if i < 0 || i >= len(old) {
			return nil, qlError(executionError, "Unable to replace items into list, expecting index %d, reached end of list with size %d", i, len(old))
		}
		if operand == nil {
			return slices.Delete(old, i, i+1), nil
		}
		return slices.Replace(old, i, i+1, [][]byte{operand}), nil
	case operand == nil && t.Kind == cql.List:
		return nil, qlError(executionError, "Expecting Subdocument of type kArray, found kTombstone")
	case operand == nil: // a null operand deletes a whole set or map
		return nil, nil
	case op == cql.Add:
		return append(old, entries(operand, t)...), nil
	case op == cql.Prepend:
		return append(entries(operand, t), old...), nil
	}
	keys, _ := cql.Elements(operand, cql.Type{Kind: cql.List})
	return without(keys...), nil
}
