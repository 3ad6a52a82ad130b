package fakelink

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// prepareAll does what a driver does before a request can run, and returns any error.
func (c *Cluster) prepareAll(r *Request) transport.Reply {
	for _, s := range r.Statements {
		if s.Description == nil && !s.Args.Given() {
			continue
		}
		c.mu.Lock()
		remembered, known := r.Node.prepared[s.Text]
		c.mu.Unlock()
		if known && !remembered && s.Description != nil && s.Description.Private != nil && !r.PrepareAgain {
			return transport.Reply{Err: transport.ErrForgotten}
		}
		reply := c.describe(r.Node, s.Text)
		if reply.Err != nil {
			reply.Unprepared = true
			return reply
		}
		if err := checkValues(s, reply.Description); err != nil {
			return transport.Reply{Err: err}
		}
	}
	return transport.Reply{}
}

func checkValues(s transport.Statement, now *transport.Description) error {
	sameType := func(a, b transport.Marker) bool { return a.Type.Equal(b.Type) }
	switch {
	case s.Description != nil && !slices.EqualFunc(s.Description.Markers, now.Markers, sameType):
		return transport.ErrStale
	case s.Description != nil || s.Args.Binder != nil || s.Args.Named():
		return nil
	case len(s.Args.Values) != len(now.Markers):
		return fmt.Errorf("fakelink: expected %d values, got %d", len(now.Markers), len(s.Args.Values))
	}
	for i, value := range s.Args.Values {
		if _, err := now.Encoder.Encode(new([]byte), i, value); err != nil {
			return err
		}
	}
	return nil
}

// describe prepares a text on a node.
func (c *Cluster) describe(node *Node, text string) transport.Reply {
	parsed, err := cql.Parse(text)
	if err != nil {
		return Fail(fault.CodeSyntax, err.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &transport.Description{Markers: make([]transport.Marker, len(parsed.Markers))}
	for _, part := range dml.Resolve(parsed, Keyspace, c.catalog.Lookup) {
		if part.Schema == nil {
			return Fail(fault.CodeInvalid, "table "+part.Table.Name+" does not exist")
		}
		describeMarkers(d, part)
	}
	if len(d.Markers) > 0 {
		d.Encoder = encoder(d.Markers)
	}
	node.prepared[text] = true
	return transport.Reply{Description: d}
}

func describeMarkers(d *transport.Description, s *dml.Statement) {
	d.Keyspace, d.Table = s.Keyspace, s.Table.Name
	mark := func(term *cql.Term, column string, t cql.Type) {
		if term != nil && term.Kind == cql.Marker {
			d.Markers[term.Index] = transport.Marker{Name: cmp.Or(term.Name, column), Type: t}
		}
	}
	columns := map[*cql.Term]string{}
	for _, a := range s.Assignments {
		columns[a.Value] = a.Column
	}
	for _, r := range s.Where {
		name := strings.Join(r.Columns, ",")
		columns[r.Value] = name
		if column := s.Schema.Columns[name]; column != nil && r.Op == cql.In {
			mark(r.Value, "in("+name+")", cql.Type{Kind: cql.List, Args: []cql.Type{column.Type}})
		}
	}
	s.Terms(func(term *cql.Term, t cql.Type) { mark(term, columns[term], t) })
	mark(s.TimestampValue.Term, "[timestamp]", cql.Type{Kind: cql.BigInt})
}
