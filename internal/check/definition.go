package check

import (
	"regexp"
	"strings"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// uniqueName matches the columns that by custom hold a different value in each row.
var uniqueName = regexp.MustCompile(`(?i)^(uuid|guid|username|user_name|ssn)$|(^|_)e_?mail(_address)?$`)

// judgeDefinition applies the schema rules of both servers; the limits silence those of the other.
func judgeDefinition(s *dml.Statement) []verdict {
	switch d := s.Definition; {
	case d.Object == cql.TableObject:
		return judgeTable(s)
	case s.Kind != cql.Create:
	case d.Object == cql.ViewObject:
		return []verdict{{rule.MaterializedView, cause{span: s.Span, detail: "a materialized view can drift from its table, and nothing reports it"}}}
	case d.Object == cql.IndexObject && s.Schema != nil:
		return judgeIndex(s)
	}
	return nil
}

func judgeTable(s *dml.Statement) (verdicts []verdict) {
	d := s.Definition
	add := func(r *rule.Rule, c cql.ColumnDefinition, detail string) {
		verdicts = append(verdicts, verdict{r, cause{column: c.Name, span: c.Span, detail: detail}})
	}
	for _, c := range d.Columns {
		switch {
		case c.Type.Kind == cql.List && !c.Type.Frozen:
			add(rule.ListColumn, c, c.Name+" is a list, so a retried append adds its items twice")
		case c.Type.Kind == cql.Counter:
			add(rule.CounterTable, c, c.Name+" is a counter, which rules out INSERT and other columns")
		case c.Type.Kind == cql.JSONB && s.Kind == cql.Create && len(d.Columns) == len(d.PartitionKey)+len(d.Clustering)+1:
			add(rule.JSONBOnlyTable, c, "all data is in the jsonb column "+c.Name+", so each change rewrites all of it")
		}
	}
	transactional := s.Kind == cql.Alter && s.Schema != nil && s.Schema.Transactional
	if option, ok := d.Option("transactions"); ok {
		transactional = strings.EqualFold(option.Entries["enabled"], "true")
	}
	ttl, _ := d.Option("default_time_to_live")
	if transactional && strings.Trim(ttl.Value, "0") != "" {
		verdicts = append(verdicts, verdict{rule.TTLTransactional, cause{span: ttl.Span, detail: "the table has both transactions and a default TTL"}})
	}
	return verdicts
}

func judgeIndex(s *dml.Statement) (verdicts []verdict) {
	if !s.Schema.Transactional {
		verdicts = append(verdicts, verdict{rule.IndexWithoutTransactions, cause{span: s.Span, detail: strings.TrimSpace("the index "+s.Definition.Name.Name) + " is on a table without transactions"}})
	}
	for _, target := range s.Definition.Targets {
		if column := s.Schema.Columns[target.Column]; column != nil {
			if why := poorToIndex(column); why != "" {
				verdicts = append(verdicts, verdict{rule.IndexCardinality, cause{column: column.Name, span: target.Span, detail: "the indexed column " + column.Name + why}})
			}
		}
	}
	return verdicts
}

func poorToIndex(column *schema.Column) string {
	switch {
	case column.Type.Kind == cql.Bool:
		return " is a boolean, so a lookup matches much of the table"
	case column.Type.Kind == cql.Counter:
		return " is a counter, which cannot be indexed"
	case column.Type.Kind == cql.TimeUUID || uniqueName.MatchString(column.Name):
		return " looks unique, so a lookup asks every node for one row"
	}
	return ""
}

// Action returns what the policy does for a table about a rule without a unit,
// for the rules that lint detects itself.
func (s *Settings) Action(r *rule.Rule, kind server.Kind, keyspace, table string) guard.Action {
	switch t := s.limitsFor(kind, keyspace, table).of(r); {
	case t.fire == never:
		return guard.Off
	case t.reject == never:
		return guard.Warn
	}
	return guard.Reject
}
