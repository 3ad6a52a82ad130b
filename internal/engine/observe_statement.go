package engine

import (
	"cmp"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/telemetry"
)

// shown returns the call as telemetry shows it.
func (c *Call) shown() *telemetry.Statement {
	keyspace := c.session.Keyspace
	switch {
	case len(c.bound) == 1 && len(c.Statements) == 1:
		return c.bound[0].plan.shape.show(keyspace)
	case !c.Batch:
		return telemetry.Describe(telemetry.Target{Keyspace: keyspace}, "", false)
	case len(c.bound) < len(c.Statements):
		return telemetry.Describe(telemetry.Target{Operation: cql.Batch.String(), Keyspace: keyspace}, "", false)
	}
	entries := make([]*telemetry.Statement, len(c.bound))
	for i, b := range c.bound {
		entries[i] = b.plan.shape.show(keyspace)
	}
	return telemetry.Batch(cql.Batch.String(), keyspace, entries)
}

// show takes the session's keyspace. Sessions in different ones share only shapes whose text names its own.
func (s *shape) show(keyspace string) *telemetry.Statement {
	shown := s.shown.Load()
	if shown != nil {
		return shown
	}
	switch {
	case s.parsed == nil: // any of its text may be a value
		shown = telemetry.Describe(telemetry.Target{Keyspace: keyspace}, "", false)
	case !s.parsed.Kind.IsDML():
		shown = telemetry.Describe(definitionTarget(s.parsed, keyspace), s.parsed.Redacted(), false)
	default:
		entries := make([]*telemetry.Statement, len(s.parts))
		for i, part := range s.parts {
			target := telemetry.Target{Operation: part.Kind.String(), Keyspace: shownName(part.Keyspace), Table: shownName(part.Table.Name)}
			// The caller seldom wrote this qualifier, and db.namespace says the same.
			text := strings.Replace(part.Redacted(), cql.QuoteName(part.Keyspace)+".", "", 1)
			entries[i] = telemetry.Describe(target, text, s.exists(i) || schema.IsSystem(part.Keyspace))
		}
		shown = telemetry.Batch(s.parsed.Kind.String(), "", entries)
	}
	s.shown.Store(shown)
	return shown
}

// exists reports whether the table of a part is the user's own, and not known to be missing.
func (s *shape) exists(part int) bool { return s.entries[part] != nil && !s.entries[part].Missing }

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
