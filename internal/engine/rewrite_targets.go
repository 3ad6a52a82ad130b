package engine

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// Pair is a bound value that also holds the one it replaces. A driver encodes it as the new one.
type Pair interface{ Old() any }

// notePair encodes the old value of a pair. One that does not fit makes it no pair.
func (b *bound) notePair(room *[]byte, marker int, pair Pair) {
	description := b.plan.shape.description
	old, err := description.Codec.Encode(room, marker, pair.Old())
	if err != nil {
		return
	}
	if len(b.old) == 0 {
		b.old = slices.Repeat(dml.Values{{Unset: true}}, len(description.Markers))
	}
	b.old[marker] = old
}

// pair returns the old value that was bound with a write's operand.
func (b *bound) pair(w *dml.Write) (old []byte, paired bool) {
	if len(b.old) == 0 || w.Op != cql.Set || w.Value.Kind != cql.Marker {
		return nil, false
	}
	return b.old[w.Value.Index].Bytes, !b.old[w.Value.Index].Unset
}

// pairedColumns returns the columns whose overwrite is no fault of the caller's.
func (b *bound) pairedColumns() (columns []string) {
	if len(b.old) == 0 {
		return nil
	}
	for _, part := range b.plan.shape.parts {
		for i := range part.Writes {
			if _, paired := b.pair(&part.Writes[i]); paired {
				columns = append(columns, part.Writes[i].Column)
			}
		}
	}
	return columns
}

// overwrite is an assignment of a whole collection, or a write to a table whose columns are unknown.
type overwrite struct {
	part      int
	statement *dml.Statement
	write     *dml.Write // nil if the schema is unknown
	column    string
	mode      guard.CollectionMode
	origin    string // for rewrite.Value, under single-writer
}

func (o *overwrite) isList() bool { return o.write.Target.Type.Kind == cql.List }

func (o *overwrite) watched() bool { return o.mode == guard.Diff || o.mode == guard.SingleWriter }

// overwrites are those of a shape, under one policy.
type overwrites struct {
	settings *check.Settings
	all      []overwrite
	anyMode  bool
	distinct bool // the shape is one statement, which assigns to no column twice
}

const maxPoliciesPerShape = 8

func (s *shape) overwritesUnder(settings *check.Settings) *overwrites {
	var known []overwrites
	if list := s.overwrites.Load(); list != nil {
		known = *list
	}
	for i := range known {
		if known[i].settings == settings {
			return &known[i]
		}
	}
	list := append([]overwrites{s.findOverwrites(settings)}, known[:min(len(known), maxPoliciesPerShape-1)]...)
	s.overwrites.Store(&list)
	return &list[0]
}

func (s *shape) findOverwrites(settings *check.Settings) overwrites {
	found := overwrites{settings: settings}
	add := func(o overwrite) {
		table := rewrite.Table{Keyspace: o.statement.Keyspace, Name: o.statement.Table.Name}
		o.mode = settings.CollectionMode(table.Keyspace, table.Name, o.column)
		if o.write != nil && o.watched() && !o.write.Target.Type.Frozen {
			memory.Watch(table, uint64(settings.CollectionMemory.Size))
			members := s.cluster.Topology.Members()
			slices.Sort(members)
			o.origin = s.entries[o.part].Fingerprint + " " + strings.Join(members, " ")
		}
		found.all, found.anyMode = append(found.all, o), found.anyMode || o.mode != guard.Overwrite
	}
	for i, part := range s.parts {
		if part.Schema == nil && len(part.Assignments) > 0 && !schema.IsSystem(part.Keyspace) {
			add(overwrite{part: i, statement: part})
		}
		for j := range part.Writes {
			if w := &part.Writes[j]; w.Op == cql.Set && w.Target.Type.IsCollection() {
				add(overwrite{part: i, statement: part, write: w, column: w.Column})
			}
		}
	}
	if len(s.parts) == 1 {
		columns := map[string]bool{}
		for _, a := range s.parts[0].Assignments {
			columns[a.Column] = true
		}
		found.distinct = len(columns) == len(s.parts[0].Assignments)
	}
	return found
}

// target is an overwrite in one call, and what becomes of it.
type target struct {
	*overwrite
	entry      int // in Call.bound
	scope      rewrite.Scope
	value, old []byte
	paired     bool
	expires    bool // it has a TTL
	// certain is set if success leaves exactly value in the collection, for good.
	certain     bool
	recalled    *rewrite.Value // where old comes from, if from memory
	coordinator string         // the only node that may apply change, if not empty

	change rewrite.Change
	reason rewrite.Reason // empty while it is to be rewritten
}

// refuse keeps the first reason that it is given.
func (t *target) refuse(reason rewrite.Reason) {
	if t.reason == "" {
		t.reason = reason
	}
}

// findTargets returns the overwrites that are under a mode or were bound as pairs.
func (c *Call) findTargets() (targets []target) {
	for entry := range c.bound {
		b := &c.bound[entry]
		found := b.plan.shape.overwritesUnder(c.settings)
		if !found.anyMode && len(b.old) == 0 {
			continue
		}
		for i := range found.all {
			t := target{overwrite: &found.all[i], entry: entry, reason: rewrite.UnknownSchema}
			if t.write != nil {
				value, known := t.write.Operand.Value(b.values)
				if value.Unset {
					continue
				}
				t.old, t.paired = b.pair(t.write)
				if t.value, t.reason = value.Bytes, ""; !known {
					t.reason = rewrite.UnknownValue
				}
			}
			if t.paired || t.mode != guard.Overwrite {
				targets = append(targets, t)
			}
		}
	}
	return targets
}

// watchedScopes returns what the call may change in the tables that came to be
// watched between two generations.
func (c *Call) watchedScopes(after, by uint64) []rewrite.Scope {
	if after == by {
		return nil
	}
	return c.scopes(func(table rewrite.Table) bool { return memory.Watched(table, after, by) })
}

// scopes returns what the call may change in some tables.
func (c *Call) scopes(wanted func(rewrite.Table) bool) (scopes []rewrite.Scope) {
	for i := range c.bound {
		b := &c.bound[i]
		s := b.plan.shape
		if table, ok := c.sweeps(s); ok && wanted(table) {
			scopes = append(scopes, rewrite.Scope{Table: table})
		}
		for _, part := range s.parts {
			if part.Kind == cql.Select || !wanted(rewrite.Table{Keyspace: part.Keyspace, Name: part.Table.Name}) {
				continue
			}
			columns, all := rewrite.Touched(part, b.values)
			if !all && columns == nil {
				continue
			}
			row := rewrite.RowOf(part, b.values)
			if all {
				scopes = append(scopes, row)
			}
			for _, column := range columns {
				scopes = append(scopes, row.Column(column))
			}
		}
	}
	return scopes
}

// sweeps returns the table that a statement may change throughout, or the zero Table for any.
func (c *Call) sweeps(s *shape) (rewrite.Table, bool) {
	switch {
	case s.parsed == nil:
		return rewrite.Table{}, !s.reads
	case s.parsed.Kind != cql.Truncate:
		return rewrite.Table{}, s.parsed.Kind == cql.Alter || s.parsed.Kind == cql.Drop
	case s.parsed.Table.Keyspace == "":
		return rewrite.Table{Keyspace: c.session.Keyspace, Name: s.parsed.Table.Name}, true
	}
	return rewrite.Table{Keyspace: s.parsed.Table.Keyspace, Name: s.parsed.Table.Name}, true
}

// timestampOf returns a statement's USING TIMESTAMP, or zero if it has none. For
// one that only the server knows, it guesses a while from now.
func timestampOf(s *cql.Statement, values dml.Values, now time.Time) int64 {
	if s.Timestamp == nil {
		return 0
	}
	stamp, bound := (&dml.Operand{Term: s.Timestamp}).Value(values)
	if !bound {
		stamp.Bytes, _ = cql.Encode(s.Timestamp, cql.Type{Kind: cql.BigInt})
	}
	if len(stamp.Bytes) != 8 {
		return now.Add(lateness).UnixMicro()
	}
	return int64(binary.BigEndian.Uint64(stamp.Bytes))
}

// expires reports whether a write may give its cells a TTL.
func expires(s *dml.Statement, values dml.Values) bool {
	ttl, known := s.TTLValue.Value(values)
	switch {
	case s.TTL == nil, known && len(ttl.Bytes) == 0:
		return s.Schema.DefaultTTL > 0
	case known:
		return slices.Max(ttl.Bytes) > 0
	}
	return true
}
