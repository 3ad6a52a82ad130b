package plan

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Shape is the analysis of one text that is sent. Its exported fields never change.
type Shape struct {
	Text   string
	Parsed *cql.Statement // nil if the text is not known CQL
	// Parts are the reads and writes in it: one, or those of a batch or transaction block.
	Parts  []*dml.Statement
	Tables []Table // one for each of Parts
	Rules  *check.Plan
	Server server.Kind // as known when the shape was made

	// Description is nil if values cannot be encoded ahead, and Err then says why the text did not prepare.
	Description *transport.Description
	Err         error
	// TupleMarkers stands in for Description if a marker is a tuple; see [Plan.SpreadTuples].
	TupleMarkers *transport.Description
	// Settled is set unless something that it rests on was missing, or was not read in time.
	Settled bool

	Reads, Conditional, ChangesSchema bool
	// Idempotent is set if applying it twice is known to equal once, and Unrepeatable if it is known to differ.
	Idempotent, Unrepeatable bool
	// UsesServerClock is set if the server's clock stamps or orders any part of it.
	UsesServerClock bool
	// KeyedByTimestamp is set if it may write under a key that tells no more than milliseconds apart.
	KeyedByTimestamp bool

	// routingKey, if set, takes the place of the table's partition key. It is that of
	// the YCQL index that serves a SELECT, or the server's word for a table that is not known.
	routingKey   []dml.Restriction
	routingTable topology.Table

	id      uint64
	planner *Planner // nil if it was not parsed
	private *transport.PrivateText
	expires time.Time // zero if never
	retired atomic.Bool
}

// Table is what is known of the table of one part of a shape.
type Table struct {
	Entry     *schema.Entry // nil for a system table, and for one that was not read in time
	Placement topology.Table
	Changes   changes.Table
}

// Exists reports whether the table is the user's own, and not known to be missing.
func (t Table) Exists() bool { return t.Entry != nil && !t.Entry.Missing }

var lastShapeID atomic.Uint64

// unparsedShape knows only what a statement's first word tells.
func unparsedShape(verb string) *Shape {
	writes := slices.Contains([]string{"insert", "update", "delete", "begin", "start"}, verb)
	return &Shape{
		id: lastShapeID.Add(1), Reads: verb == "select", Idempotent: !writes, UsesServerClock: verb != "select",
		ChangesSchema: verb == "create" || verb == "alter" || verb == "drop",
	}
}

// newShape takes one entry for each part of the statement.
func (pl *Planner) newShape(parsed *cql.Statement, keyspace string, entries []*schema.Entry) *Shape {
	nodes := pl.cluster.Topology
	s := &Shape{
		id: lastShapeID.Add(1), planner: pl, Text: parsed.Text, Parsed: parsed, Server: nodes.Kind(), Settled: true,
		Reads: parsed.Kind == cql.Select, Idempotent: true, Conditional: parsed.Conditional,
		ChangesSchema: parsed.Kind == cql.Create || parsed.Kind == cql.Alter || parsed.Kind == cql.Drop,
	}
	s.Parts = dml.Resolve(parsed, keyspace, func(keyspace, name string) *schema.Table {
		entry := entries[len(s.Tables)]
		var table *schema.Table
		var replication map[string]string
		if entry != nil {
			table, replication = entry.Table, entry.Replication
		}
		s.Tables = append(s.Tables, Table{entry, nodes.Table(keyspace, name, replication), changes.Of(keyspace, name)})
		s.Settled = s.Settled && (entry != nil && !entry.Missing || schema.IsSystem(keyspace))
		return table
	})
	for _, part := range s.Parts {
		if !part.Idempotent() {
			s.Idempotent = false
			s.Unrepeatable = s.Unrepeatable || part.Schema != nil || part.Conditional
		}
	}
	s.UsesServerClock = s.usesServerClock()
	s.KeyedByTimestamp = slices.ContainsFunc(s.Parts, (*dml.Statement).KeyedByTimestamp)
	s.Rules = check.NewPlan(parsed, s.Parts, s.Server)
	return s
}

func (s *Shape) usesServerClock() bool {
	// YCQL orders writes and list items by a clock that never gives the same time twice.
	coarse := s.Server != server.YCQL
	if !s.Parsed.Kind.IsDML() {
		return coarse
	}
	return slices.ContainsFunc(s.Parts, func(part *dml.Statement) bool {
		return part.ReadsClock() || coarse && (part.Conditional || part.EditsList())
	})
}

// Private reports whether no other client sends the shape's text.
func (s *Shape) Private() bool { return s.private != nil }

// Transient reports whether Err is one that a later attempt to prepare may not meet.
func (s *Shape) Transient() bool { return !s.expires.IsZero() }

// Retire has the shape made anew, under another text if its own is private. It
// reports whether this call was the first.
func (s *Shape) Retire() bool {
	if s.private != nil && !s.retired.Load() {
		s.planner.versions[s.private.Hash%transport.VersionSlots].Add(1)
	}
	return !s.retired.Swap(true)
}

func (s *Shape) inUse() bool {
	return s.planner == nil || !s.retired.Load() && s.Server == s.planner.cluster.Topology.Kind()
}

// Current reports whether the shape still holds. After a change of schema it
// waits, until ctx ends, to find out.
func (s *Shape) Current(ctx context.Context) bool { return s.holds(ctx, schema.Latest) }

// holds is Current, but waits only for the changes up to an epoch.
func (s *Shape) holds(ctx context.Context, since schema.Epoch) bool {
	for i := range s.Tables {
		if entry := s.Tables[i].Entry; entry != nil && !entry.Holds(ctx, since) {
			return false
		}
	}
	return s.inUse()
}

// Pending reports whether any of the shape's tables is yet to be read after a change of schema.
func (s *Shape) Pending() bool {
	return slices.ContainsFunc(s.Tables, func(t Table) bool { return t.Entry != nil && t.Entry.Pending() })
}

// Doubt is called when a value does not fit the shape. Current then reads the tables again, unless that was lately done.
func (s *Shape) Doubt() {
	for _, table := range s.Tables {
		if table.Entry != nil {
			table.Entry.Doubt()
		}
	}
}

// Verify reads the shape's tables again, and reports whether they are unchanged.
func (s *Shape) Verify(ctx context.Context) bool {
	unchanged := true
	verified := map[*schema.Entry]bool{nil: true}
	for _, table := range s.Tables {
		if !verified[table.Entry] {
			verified[table.Entry] = true
			unchanged = table.Entry.Verify(ctx) && unchanged
		}
	}
	return unchanged
}

// Memory estimates the bytes that a shape holds: at worst, a term for every other byte of text.
func (s *Shape) Memory() int {
	if s.Parsed == nil {
		return 256
	}
	return 2048 + 1024*len(s.Parts) + 400*len(s.Parsed.Markers) + 64*len(s.Text)
}
