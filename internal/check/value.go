package check

import (
	"encoding/binary"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/rule"
)

// value applies the rules about one column's encoded value, written or read.
func (r *run) value(about *subject, column string, span cql.Span, t *cql.Type, data []byte) {
	var found extremes
	// A flat collection that is shorter than any key may be need not be walked.
	if flat := t.IsCollection() && len(t.Args[0].Args)+len(t.Args[len(t.Args)-1].Args) == 0; flat && len(data) >= 4 &&
		int64(len(data)) <= about.limits.of(rule.CollectionItemSize).fire {
		found = extremes{items: min(int(binary.BigEndian.Uint32(data)), len(data)/4), size: len(data)}
	} else {
		found.walk(t, data)
	}
	verb := " is written"
	if r.late {
		verb = " was read"
	}
	for _, m := range [...]struct {
		rule *rule.Rule
		n    int
		what string
	}{
		{rule.ColumnSize, len(data), "a large value"},
		{rule.CollectionItems, found.items, "a collection of many items"},
		{rule.CollectionSize, found.size, "a large collection"},
		{rule.CollectionItemSize, found.keySize, "a long set element or map key"},
	} {
		if limit := about.limits.of(m.rule); int64(m.n) > limit.fire {
			r.fire(about, m.rule, limit, int64(m.n), cause{column: column, span: span, detail: m.what + verb})
		}
	}
}

// extremes are the largest measures among the collections in a value, at any depth.
type extremes struct{ items, size, keySize int }

func (e *extremes) walk(t *cql.Type, data []byte) {
	if len(t.Args) == 0 || t.Kind == cql.Vector || len(data) < 4 {
		return
	}
	if t.IsCollection() {
		e.size, data = max(e.size, len(data)), data[4:]
	}
	count := 0
	for ; ; count++ {
		item, rest, ok := cql.NextElement(data)
		if !ok {
			break
		}
		data = rest
		if t.Kind == cql.SetOf || t.Kind == cql.Map && count%2 == 0 {
			e.keySize = max(e.keySize, len(item))
		}
		e.walk(&t.Args[count%len(t.Args)], item)
	}
	if t.IsCollection() {
		e.items = max(e.items, count/len(t.Args))
	}
}
