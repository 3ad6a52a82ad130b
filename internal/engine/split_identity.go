package engine

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ranges"
)

// Identity prepares the scan, and returns text that differs if the statement or
// its values do. Checkpoints store its digest, so it must stay as it is.
func (s *Scan) Identity(ctx context.Context) (string, error) {
	c := s.newCall(ctx, s.text, s.values, ranges.Request{Part: ranges.Part{Span: s.Space()}})
	if err := s.session.Analyse(&c.Call); err != nil {
		return "", err
	}
	b := c.bound[0]
	if shape := b.plan.shape; shape.description == nil && !shape.keep {
		return "", errPrepareTimeout
	}
	if b.values == nil {
		return fmt.Sprintf("%q %v", s.text, s.values), b.misfit
	}
	identity, given := strconv.Quote(s.text), c.Statements[0].Values
	for i, value := range b.values {
		if b.plan.lifts(i) {
			continue
		}
		// A Go map is encoded in a new order each time.
		if t := b.plan.shape.description.Markers[i].Type; t.IsCollection() && reflect.Indirect(reflect.ValueOf(given[0])).Kind() == reflect.Map {
			value.Bytes = sortedByBytes(value.Bytes, t)
		}
		given = given[1:]
		identity += fmt.Sprintf(" %t:%x", value.Bytes != nil, value.Bytes)
	}
	return identity, nil
}

func sortedByBytes(collection []byte, t cql.Type) []byte {
	items, ok := cql.Elements(collection, t)
	if !ok || len(items) == 0 {
		return collection
	}
	entries := slices.SortedFunc(slices.Chunk(items, len(t.Args)), func(a, b [][]byte) int { return bytes.Compare(a[0], b[0]) })
	return cql.AppendCollection(nil, slices.Concat(entries...), t)
}
