package engine

import (
	"cmp"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/telemetry"
)

// shown returns the operation as telemetry shows it. It is whole unless binding failed.
func (o *Operation) shown(whole bool) *telemetry.Statement {
	s := o.session
	switch {
	case whole && len(o.Bound) == 1:
		return s.show(o.Bound[0].Shape)
	case !o.Batch:
		return telemetry.Describe(telemetry.Target{Keyspace: s.Keyspace}, "", false)
	case !whole:
		return telemetry.Describe(telemetry.Target{Operation: cql.Batch.String(), Keyspace: s.Keyspace}, "", false)
	}
	entries := make([]*telemetry.Statement, len(o.Bound))
	for i := range o.Bound {
		entries[i] = s.show(o.Bound[i].Shape)
	}
	return telemetry.Batch(cql.Batch.String(), s.Keyspace, entries)
}

func (s *Session) show(shape *plan.Shape) *telemetry.Statement {
	switch {
	case shape.Parsed == nil: // any of its text may be a value
		return telemetry.Describe(telemetry.Target{Keyspace: s.Keyspace}, "", false)
	case !shape.Parsed.Kind.IsDML():
		return telemetry.Describe(definitionTarget(shape.Parsed, s.Keyspace), shape.Parsed.Redacted(), false)
	}
	return s.Cluster.shown.Of(shape, showParts)
}

func showParts(s *plan.Shape) *telemetry.Statement {
	entries := make([]*telemetry.Statement, len(s.Parts))
	for i, part := range s.Parts {
		target := telemetry.Target{Operation: part.Kind.String(), Keyspace: shownName(part.Keyspace), Table: shownName(part.Table.Name)}
		// The caller seldom wrote this qualifier, and db.namespace says the same.
		text := strings.Replace(part.Redacted(), cql.QuoteName(part.Keyspace)+".", "", 1)
		entries[i] = telemetry.Describe(target, text, s.Tables[i].Exists() || schema.IsSystem(part.Keyspace))
	}
	return telemetry.Batch(s.Parsed.Kind.String(), "", entries)
}

// shownName drops what no keyspace or table can be called, since it may be a value in double quotes.
func shownName(name string) string {
	if !cql.IsObjectName(name) {
		return ""
	}
	return name
}

var objectNames = map[cql.Object]string{
	cql.KeyspaceObject: "KEYSPACE", cql.TableObject: "TABLE", cql.TypeObject: "TYPE",
	cql.IndexObject: "INDEX", cql.ViewObject: "MATERIALIZED VIEW",
}

func definitionTarget(s *cql.Statement, keyspace string) telemetry.Target {
	target := telemetry.Target{Operation: s.Kind.String(), Keyspace: shownName(cmp.Or(s.Table.Keyspace, keyspace)), Table: shownName(s.Table.Name)}
	if d := s.Definition; d != nil {
		target.Operation += " " + objectNames[d.Object]
		if d.Object == cql.KeyspaceObject {
			target.Keyspace = shownName(d.Name.Name)
		}
	}
	return target
}
