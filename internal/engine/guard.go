package engine

import (
	"slices"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/weigh"
)

// checked is false for what the wrapper sends of its own accord.
func (c *Call) checked() bool { return !c.own && !c.ScanPage && !c.bulk() }

// check applies the policy before anything is sent.
func (c *Call) check() error {
	if !c.checked() {
		return nil
	}
	if err := c.checkRules(); err != nil {
		return err
	}
	for i := range c.bound {
		b := &c.bound[i]
		if c.route.Known && b.plan.literals == nil && b.plan.unlifted == "" {
			continue
		}
		for _, why := range [...]*check.Reason{c.whyUnprepared(b), c.whyUnrouted(b)} {
			if why == nil {
				continue
			}
			if err := c.session.Guard.ReportPlan(c.Context, b.plan.shape.rules, why); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Call) checkRules() error {
	if !c.Batch {
		request := c.request(0)
		if s := c.bound[0].plan.shape; s.changesSchema && s.parsed != nil {
			request.Plan = c.definitionPlan(s)
		}
		return c.session.Guard.Statement(c.Context, request)
	}
	c.requests = slices.Grow(c.requests, len(c.bound))
	for i := range c.bound {
		c.requests = append(c.requests, c.request(i))
	}
	return c.session.Guard.Batch(c.Context, cql.BatchType(c.BatchType), c.requests)
}

func (c *Call) request(i int) check.Request {
	b := &c.bound[i]
	return check.Request{Plan: b.plan.shape.rules, Values: b.values, PageSize: c.PageSize, Consistency: c.Consistency, Timestamp: c.Timestamp, Rewritten: b.pairedColumns()}
}

// checkReply runs on the reader's goroutine, whose stack has the call site.
func (c *Call) checkReply(reply Reply) {
	if !c.checked() || len(c.bound) == 0 {
		return
	}
	var warnings []string
	if reply.Page != nil {
		warnings = reply.Page.Warnings()
	}
	p, g := c.bound[0].plan, c.session.Guard
	g.Reply(c.Context, p.shape.rules, reply.elapsed, warnings)
	// Only now is it known that the text is not simply wrong.
	if reply.Err == nil && p.shape.parsed == nil && !c.route.Known && (p.shape.reads || !p.shape.idempotent) {
		_ = g.ReportPlan(c.Context, nil, &notAnalysed) // it only warns
	}
}

// RowCheck returns the check for the rows of the call's result.
func (c *Call) RowCheck() check.Rows {
	if !c.checked() || len(c.bound) == 0 {
		return check.Rows{}
	}
	return c.session.Guard.Rows(c.Context, c.bound[0].plan.shape.rules)
}

// definitionPlan is made afresh for each change of schema, since the last one may have changed its table.
func (c *Call) definitionPlan(s *shape) *check.Plan {
	return check.NewPlan(s.parsed, check.Resolve(s.parsed, c.session.Keyspace, func(keyspace, name string) *schema.Table {
		if keyspace == "" {
			return nil
		}
		ctx, cancel := c.session.Cluster.limit(c.Context)
		defer cancel()
		if entry := c.session.Cluster.Schema.Lookup(ctx, keyspace, name); entry != nil {
			return entry.Table
		}
		return nil
	}), s.kind)
}

var (
	keepsLiteral = check.Reason{Rule: rule.Unprepared,
		Detail: "a literal stays in the text because only the server can encode it, so each new value is prepared anew"}
	keyInJSON = check.Reason{Rule: rule.Unrouted, Detail: "the partition key is inside a JSON document",
		Fix: "name the columns and bind their values, or set Query.RoutingKey"}
	keyFromServer = check.Reason{Rule: rule.Unrouted, Detail: "only the server can work out the partition key",
		Fix: "compute the key in the application and bind it"}
	keyUnhashable = check.Reason{Rule: rule.Unrouted, Detail: "the YCQL hash of the partition key's type is not known",
		Fix: "use a partition key without decimal, varint or frozen types"}
	notAnalysed = check.Reason{Rule: rule.Unrouted, Late: true, Detail: "the statement uses CQL that cqlguard does not know, so no rule was applied either",
		Fix: "write it in standard CQL, or on Cassandra set Query.RoutingKey if it names one partition"}
	tableUnreadable = check.Reason{Rule: rule.Unrouted, Detail: "the table's definition could not be read, so most rules are skipped too",
		Fix: "let the role read system_schema"}
)

func (c *Call) whyUnprepared(b *bound) *check.Reason {
	switch p := b.plan; {
	case p.unlifted != "" && !c.settings.Disabled(guard.Lifting):
		return &check.Reason{Rule: rule.Unprepared, Detail: "the literals stay in the text: " + p.unlifted}
	// Without other literals lifted, the server has yet to accept this one, and its error says more.
	case p.literals != nil && p.keepsBindable():
		return &keepsLiteral
	}
	return nil
}

// keepsBindable reports whether a text of literals alone keeps one that the
// caller could bind. Beside the caller's markers, a literal is most often a constant.
func (p *plan) keepsBindable() bool {
	return p.markers == 0 && slices.ContainsFunc(p.shape.parsed.Literals, func(term *cql.Term) bool {
		return term.Kind != cql.Null && term.Kind != cql.TupleTerm && (!term.CassandraOnly || p.shape.kind == server.Cassandra)
	})
}

// whyUnrouted returns nil for a statement that has no one replica to go to, or is about to fail.
func (c *Call) whyUnrouted(b *bound) *check.Reason {
	s := b.plan.shape
	if c.route.Known || len(s.parts) == 0 || s.description == nil || s.kind == server.Unknown ||
		b.values == nil && len(s.parsed.Markers) > 0 || !c.session.Cluster.routes(c.settings) {
		return nil
	}
	part, entry := s.parts[0], s.entries[0]
	switch {
	case entry == nil || entry.Missing:
		return nil
	case part.Schema == nil:
		return &tableUnreadable
	case part.JSONValue != nil:
		return &keyInJSON
	case part.Partition == nil || weigh.KeyCount(part.Partition, b.values) != 1:
		return nil
	}
	for _, r := range part.Partition {
		if _, certain := r.Choices[0].Value(b.values); !certain && leavesWork(&r.Choices[0]) {
			return &keyFromServer
		}
	}
	if _, whole := dml.Key(nil, part.Partition, b.values); whole {
		return &keyUnhashable
	}
	return nil
}

// leavesWork tells an operand that the server completes from a literal of the wrong type.
func leavesWork(o *dml.Operand) bool {
	switch o.Type.Kind {
	case cql.Timestamp, cql.Date, cql.Time, cql.Inet:
		return true
	}
	return o.Term.Kind >= cql.ListTerm
}
