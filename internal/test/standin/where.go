package standin

import (
	"math"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/route"
)

// bound is a statement with the values of one execution.
type bound struct {
	*plan
	values dml.Values
}

func (b bound) value(term *cql.Term) (dml.Value, error) {
	if term == nil {
		return dml.Value{Unset: true}, nil
	}
	return evaluate(term, b.types[term], b.values)
}

// number returns the value of an optional clause.
func (b bound) number(term *cql.Term, absent int64) (int64, error) {
	v, err := b.value(term)
	if v.Bytes == nil {
		return absent, err
	}
	return integer(v.Bytes), err
}

func (b bound) key(columns []column) ([][]byte, error) {
	key := make([][]byte, len(columns))
	for i, c := range columns {
		v, err := b.value(b.fixed(c.name))
		if err != nil {
			return nil, err
		}
		key[i] = v.Bytes
		if v.Bytes == nil {
			return nil, qlError(invalidArguments, "Null or missing value for primary key column")
		}
	}
	return key, nil
}

// hashBounds returns the inclusive hashes that the statement can touch.
func (b bound) hashBounds() (first, last int, err error) {
	first, last = 0, route.MaxHash
	for _, r := range b.Where {
		if !boundsHash(r) {
			continue
		}
		n, err := b.number(r.Value, -1)
		if r.Function == "token" {
			if n == math.MinInt64 && (r.Op == cql.Less || r.Op == cql.LessEq) {
				continue
			}
			n = n>>48 + 1<<15
		}
		if err != nil || n < 0 || n > route.MaxHash {
			return 0, 0, qlError(invalidArguments, "%d is not a valid partition hash", n)
		}
		switch hash := int(n); r.Op {
		case cql.Greater:
			first = hash + 1
		case cql.GreaterEq:
			first = hash
		case cql.Less:
			last = hash - 1
		case cql.LessEq:
			last = hash
		default:
			first, last = hash, hash
		}
	}
	if key, err := b.key(b.table.partitionKey()); err == nil {
		hash := b.table.hash(key)
		return max(first, hash), min(last, hash), nil
	}
	return first, last, nil
}

// filter returns a test of whether a row meets all relations but those on the hash.
func (b bound) filter(relations []cql.Relation) (func(*row) bool, error) {
	var tests []func(*row) bool
	for _, r := range relations {
		if boundsHash(r) {
			continue
		}
		choices, err := b.choices(r)
		if err != nil {
			return nil, err
		}
		c, _ := b.table.column(r.Columns[0])
		tests = append(tests, func(candidate *row) bool {
			stored := b.table.get(candidate, c.name)
			met := slices.ContainsFunc(choices, func(choice []byte) bool { return holds(stored, r.Op, choice, c.typ) })
			return met != (r.Op == cql.NotEq || r.Op == cql.NotIn)
		})
	}
	return func(candidate *row) bool {
		return !slices.ContainsFunc(tests, func(test func(*row) bool) bool { return !test(candidate) })
	}, nil
}

// choices returns the right side of a relation: one value, or those of an IN.
func (b bound) choices(r cql.Relation) (choices [][]byte, err error) {
	terms := []*cql.Term{r.Value}
	if r.Op == cql.In || r.Op == cql.NotIn {
		if r.Value.Kind == cql.Marker {
			v, err := b.value(r.Value)
			choices, _ = cql.Elements(v.Bytes, b.types[r.Value])
			return choices, err
		}
		terms = r.Value.Items
	}
	for _, term := range terms {
		v, err := b.value(term)
		if err != nil {
			return nil, err
		}
		choices = append(choices, v.Bytes)
	}
	return choices, nil
}

// holds applies an ordering operator, and takes any other for equality.
func holds(a []byte, op cql.Operator, b []byte, t cql.Type) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	switch order := compare(a, b, t); op {
	case cql.Less:
		return order < 0
	case cql.LessEq:
		return order <= 0
	case cql.Greater:
		return order > 0
	case cql.GreaterEq:
		return order >= 0
	default:
		return order == 0
	}
}
