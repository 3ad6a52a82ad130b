package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/internal/breaker"
	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// shape is the analysis of one text that is sent. The many texts that differ
// only in literals or comments share one.
type shape struct {
	text   string
	parsed *cql.Statement // nil if it was not analysed
	parts  []*dml.Statement
	// These have one element for each of parts.
	entries []*schema.Entry // nil for a system table
	tables  []topology.Table
	changes []changes.Table
	// indexKey, if set, is the hashed key of the YCQL index that serves a SELECT.
	indexKey []dml.Restriction
	index    topology.Table

	description *Description // nil if values cannot be encoded for it
	err         error        // why it did not prepare
	rules       *check.Plan
	overwrites  atomic.Pointer[[]overwrites]

	reads, idempotent bool
	// unrepeatable is set if applying it twice is known to differ from once.
	unrepeatable    bool
	conditional     bool
	usesServerClock bool
	changesSchema   bool
	needsMetadata   bool

	kind    server.Kind // as known when it was made
	cluster *Cluster
	keep    bool
	expires time.Time // zero if never
	stale   atomic.Bool
	edition *edition // nil unless its text is ours alone

	shown   atomic.Pointer[telemetry.Statement] // made when it is first needed
	breaker atomic.Pointer[breaker.Table]       // the last one used

	tableSize atomic.Uint32 // what counts of the whole table have shown
}

type shapeKey struct {
	keyspace string // empty if the text is qualified
	text     string
	describe bool
}

// unanalysedShape knows only what a statement's first word tells.
func unanalysedShape(verb string) *shape {
	writes := slices.Contains([]string{"insert", "update", "delete", "begin", "start"}, verb)
	return &shape{
		reads: verb == "select", idempotent: !writes, needsMetadata: verb == "select", usesServerClock: verb != "select",
		changesSchema: verb == "create" || verb == "alter" || verb == "drop",
	}
}

func (pl *planner) newShape(parsed *cql.Statement, keyspace string, entries []*schema.Entry) *shape {
	s := &shape{
		text: parsed.Text, parsed: parsed, entries: entries, cluster: pl.cluster, kind: pl.cluster.Topology.Kind(), keep: true,
		reads: parsed.Kind == cql.Select, idempotent: true, conditional: parsed.Conditional,
		changesSchema: parsed.Kind == cql.Create || parsed.Kind == cql.Alter || parsed.Kind == cql.Drop,
		// The columns of SELECT * change with the table, and gocql would lay the old ones over the new cells.
		needsMetadata: parsed.Kind == cql.Select && len(parsed.Selectors) == 0,
	}
	s.parts = dml.Resolve(parsed, keyspace, func(keyspace, name string) *schema.Table {
		var table *schema.Table
		var replication map[string]string
		if entry := entries[len(s.tables)]; entry != nil {
			table, replication = entry.Table, entry.Replication
			s.keep = s.keep && !entry.Missing
		} else {
			s.keep = s.keep && schema.IsSystem(keyspace)
		}
		s.tables = append(s.tables, pl.cluster.Topology.Table(keyspace, name, replication))
		s.changes = append(s.changes, changes.Of(keyspace, name))
		return table
	})
	for _, part := range s.parts {
		if !part.Idempotent() {
			s.idempotent, s.unrepeatable = false, s.unrepeatable || part.Schema != nil || part.Conditional
		}
	}
	s.usesServerClock = usesServerClock(parsed, s.parts, s.kind)
	s.rules = check.NewPlan(parsed, s.parts, s.kind)
	return s
}

// shape returns the shape of a text. One that is tagged as ours alone comes with the type of each
// marker, which is nil for the caller's own.
func (d *draft) shape(wait *patience, key shapeKey, types []*cql.Type) *shape {
	pl, entries := d.planner, d.tables
	if s, ok := pl.shapes.GetIfPresent(key); ok && slices.Equal(s.entries, entries) && s.fresh() && !expired(s.expires) {
		return s
	}
	build := func(describe bool) *shape {
		parsed, err := cql.Parse(key.text)
		if err != nil {
			return unanalysedShape(cql.FirstWord(key.text))
		}
		s := pl.newShape(parsed, key.keyspace, entries)
		if types != nil {
			pl.number(s)
		}
		if len(parsed.Markers) == 0 {
			s.description = &Description{}
			s.findIndexKey()
		} else if describe && pl.cluster.spec.Driver.Prepares(key.text) {
			s.describe(types)
		}
		return s
	}
	if !key.describe {
		return pl.remember(key, build(false))
	}
	names := []string{key.keyspace, key.text}
	for _, entry := range distinct(entries) {
		names = append(names, entry.Fingerprint)
	}
	flight := strings.Join(names, "\x00")
	select {
	case result := <-pl.building.DoChan(flight, func() (any, error) { return pl.remember(key, build(true)), nil }):
		return result.Val.(*shape)
	case <-wait.context().Done():
		s := build(false)
		s.keep = false
		return s
	}
}

func (pl *planner) remember(key shapeKey, s *shape) *shape {
	if s.keep {
		pl.shapes.Set(key, s)
	}
	return s
}

// How long a text that did not prepare is not tried again.
const (
	outagePause  = time.Second
	refusalPause = time.Minute
)

var errOtherTypes = errors.New("cqlguard: the markers' types are not those in the schema")

func (s *shape) describe(types []*cql.Type) {
	reply := s.cluster.describe(s.text)
	s.err = reply.Err
	if s.err == nil && !fits(reply.Description.Markers, len(s.parsed.Markers), types) {
		s.err = errOtherTypes
	}
	switch {
	case s.err == nil:
		s.description, reply.Description.edition = reply.Description, s.edition
		s.findIndexKey()
	case reply.Err != nil && reply.Class != fault.Permanent:
		s.expires = time.Now().Add(outagePause)
	case types == nil && reply.Err == nil:
		s.err = nil // the driver has its own way with a marker for a tuple
	case types == nil:
		s.keep = false // the caller's own text: it may be right in a moment
	default:
		s.expires = time.Now().Add(refusalPause)
		s.keep = s.verify(s.cluster.ctx)
	}
}

func fits(markers []Marker, count int, types []*cql.Type) bool {
	if len(markers) != count {
		return false
	}
	for i, marker := range markers {
		if marker.Type.Kind == cql.Tuple || types != nil && types[i] != nil && !types[i].Equal(marker.Type) {
			return false
		}
	}
	return true
}

// retire has the shape made anew, and reports whether this call was the first.
func (s *shape) retire() bool {
	if s.edition != nil && !s.stale.Load() {
		s.edition.present.Add(1)
	}
	return !s.stale.Swap(true)
}

func (s *shape) fresh() bool {
	return s.cluster == nil || !s.stale.Load() && s.kind == s.cluster.Topology.Kind()
}

// current reports whether the shape still holds. After a change of schema it
// waits, until ctx ends, to find out.
func (s *shape) current(ctx context.Context) bool {
	for _, entry := range s.entries {
		if entry != nil && !entry.Current(ctx) {
			return false
		}
	}
	return s.fresh()
}

// verify reads the shape's tables again, and reports whether they are unchanged.
func (s *shape) verify(ctx context.Context) bool {
	unchanged := true
	for _, entry := range distinct(s.entries) {
		unchanged = entry.Verify(ctx) && unchanged
	}
	return unchanged
}

// distinct returns each entry once, in order and without nils.
func distinct(entries []*schema.Entry) []*schema.Entry {
	seen := map[*schema.Entry]bool{nil: true}
	return slices.DeleteFunc(slices.Clone(entries), func(entry *schema.Entry) (repeat bool) {
		repeat, seen[entry] = seen[entry], true
		return repeat
	})
}

// weight estimates the bytes that a shape holds: at worst, a term for every
// other byte of text.
func (s *shape) weight() uint32 {
	if s.parsed == nil {
		return 256
	}
	return weight(2048 + 1024*len(s.parts) + 400*len(s.parsed.Markers) + 64*len(s.text))
}
