// Package lint applies the rules to CQL scripts and to a keyspace's tables,
// and explains what a server would refuse.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// The names of problems that no policy can turn off.
const (
	Syntax  = "syntax"
	Refused = "refused"
)

// driverPageSize is gocql's default, since a script sets none.
const driverPageSize = 5000

// Problem is one finding and its place. A live table's has no File.
type Problem struct {
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"` // in characters, from 1
	Rule     string `json:"rule"`
	Severity string `json:"severity"` // "warning" or "error"
	Table    string `json:"table,omitempty"`
	Message  string `json:"message"`
	Fix      string `json:"fix,omitempty"`
}

func (p Problem) String() string {
	place := p.Table
	if p.File != "" {
		place = fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
	}
	text := fmt.Sprintf("%s: %s: %s [%s]", place, p.Severity, p.Message, p.Rule)
	if p.Fix != "" {
		text += "\n    fix: " + p.Fix
	}
	return text
}

func problemOf(f guard.Finding) Problem {
	p := Problem{Rule: string(f.Rule), Severity: "warning", Table: f.Table, Message: f.Summary(), Fix: f.Fix}
	if f.Action == guard.Reject {
		p.Severity = "error"
	}
	return p
}

// Linter holds what all scripts are checked against.
type Linter struct {
	Guard    *check.Guard
	Server   server.Kind
	Keyspace string          // of unqualified names, until a USE
	Tables   []*schema.Table // that exist before the scripts run
	Live     bool            // Tables are all that Keyspace has
}

// Report is the outcome for some scripts.
type Report struct {
	Problems   []Problem
	Statements int
	// Undefined are the tables that statements use but nothing defines, so that most rules could not be applied.
	Undefined []string
}

// Scripts checks scripts in order, each statement against the schema as it
// stands there. A table that is only defined later is taken in its final form.
func (l *Linter) Scripts(scripts []*Script) Report {
	final, complete := l.finalSchema(scripts)
	var report Report
	current, undefined := ddl.New(l.Tables...), map[string]bool{}
	lookup := func(keyspace, table string) *schema.Table {
		return cmp.Or(current.Lookup(keyspace, table), final.Lookup(keyspace, table))
	}
	for _, script := range scripts {
		var found []placed
		for s := range script.statements(l.Keyspace) {
			report.Statements++
			if s.err != nil {
				found = append(found, syntaxProblem(s, script.text)...)
				continue
			}
			parts := resolve(s, lookup)
			refused := refusalsOfBlock(s.parsed, l.Server)
			for _, part := range parts {
				switch {
				case !part.Kind.IsDML() || part.Schema != nil || schema.IsSystem(part.Keyspace):
					refused = append(refused, refusals(part, l.Server)...)
				case complete && part.Keyspace == l.Keyspace:
					refused = append(refused, refusalOfTable(part))
				default:
					undefined[qualified(part)] = true
				}
			}
			found = append(found, l.statement(s, parts, refused)...)
			current.Apply(s.parsed, s.keyspace)
		}
		report.Problems = append(report.Problems, script.locate(found)...)
	}
	report.Undefined = slices.Sorted(maps.Keys(undefined))
	return report
}

// finalSchema also reports whether it is certain to have every table of the linter's keyspace.
func (l *Linter) finalSchema(scripts []*Script) (final *ddl.Catalog, complete bool) {
	final, complete = ddl.New(l.Tables...), l.Live
	for _, script := range scripts {
		complete = complete && !script.includes
		for s := range script.statements(l.Keyspace) {
			if s.err != nil {
				complete = complete && !errors.Is(s.err, cql.ErrNotAnalysed)
				continue
			}
			final.Apply(s.parsed, s.keyspace)
			// A view that comes before its table is not recorded.
			if d, name := s.parsed.Definition, s.parsed.Table; s.parsed.Kind == cql.Create && d != nil && d.Object == cql.ViewObject {
				complete = complete && final.Lookup(cmp.Or(name.Keyspace, s.keyspace), d.Name.Name) != nil
			}
		}
	}
	return final, complete
}

func resolve(s statement, lookup func(keyspace, table string) *schema.Table) []*dml.Statement {
	parts := check.Resolve(s.parsed, s.keyspace, lookup)
	for _, part := range parts {
		if part.Keyspace == "" && part.Schema != nil {
			part.Keyspace = part.Schema.Keyspace // so that the policy's table patterns apply
		}
	}
	return parts
}

func qualified(s *dml.Statement) string {
	if s.Keyspace == "" || s.Table.Name == "" {
		return s.Table.Name
	}
	return s.Keyspace + "." + s.Table.Name
}

func syntaxProblem(s statement, script string) []placed {
	syntax, ok := errors.AsType[*cql.SyntaxError](s.err)
	if !ok || errors.Is(s.err, cql.ErrNotAnalysed) {
		return nil
	}
	p := placed{Problem{Rule: Syntax, Severity: "error", Message: syntax.Message}, s.offset + syntax.Offset}
	// It may be invisible, or look like one that is allowed.
	if c, size := utf8.DecodeRuneInString(script[p.offset:]); size > 1 || size == 1 && unicode.IsControl(c) {
		p.Message += fmt.Sprintf(": %U", c)
		p.Fix = "outside quotes, use only ASCII; text pasted from a document often has no-break spaces or curly quotes"
	}
	return []placed{p}
}

func (l *Linter) statement(s statement, parts []*dml.Statement, refused []refusal) (found []placed) {
	for _, r := range refused {
		found = append(found, placed{Problem{Rule: Refused, Severity: "error", Table: r.table, Message: r.message, Fix: r.fix}, s.offset + r.span.Start})
	}
	if len(found) > 0 {
		return found // advice about a statement that cannot run is noise
	}
	request := check.Request{Plan: check.NewPlan(s.parsed, parts, l.Server), PageSize: driverPageSize}
	l.Guard.Inspect(request, func(f guard.Finding, span cql.Span) {
		if !slices.Contains(s.exempt, string(f.Rule)) {
			found = append(found, placed{problemOf(f), s.offset + span.Start})
		}
	})
	return found
}

// Schema checks the tables that already exist, as the statements that would create them.
func (l *Linter) Schema() (problems []Problem) {
	for _, t := range l.Tables {
		for _, d := range definitionsOf(t) {
			s := &cql.Statement{Kind: cql.Create, Table: cql.Name{Keyspace: t.Keyspace, Name: t.Name}, Definition: d}
			plan := check.NewPlan(s, []*dml.Statement{{Statement: s, Keyspace: t.Keyspace, Schema: t}}, l.Server)
			l.Guard.Inspect(check.Request{Plan: plan}, func(f guard.Finding, _ cql.Span) { problems = append(problems, problemOf(f)) })
		}
	}
	return problems
}

func definitionsOf(t *schema.Table) []*cql.Definition {
	if t.View {
		return []*cql.Definition{{Object: cql.ViewObject}}
	}
	table := &cql.Definition{Object: cql.TableObject, Options: []cql.Option{
		{Name: "default_time_to_live", Value: fmt.Sprint(t.DefaultTTL)},
		{Name: "transactions", Entries: map[string]string{"enabled": fmt.Sprint(t.Transactional)}},
	}}
	for _, name := range slices.Sorted(maps.Keys(t.Columns)) {
		table.Columns = append(table.Columns, cql.ColumnDefinition{Name: name, Type: t.Columns[name].Type})
	}
	table.PartitionKey, table.Clustering = check.Names(t.PartitionKey), check.Names(t.Clustering)
	definitions := []*cql.Definition{table}
	for _, index := range t.Indexes {
		d := &cql.Definition{Object: cql.IndexObject, Name: cql.Name{Name: index.Name}}
		for _, column := range index.Columns {
			d.Targets = append(d.Targets, cql.IndexTarget{Column: column})
		}
		definitions = append(definitions, d)
	}
	return definitions
}
