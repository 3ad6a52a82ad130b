package cql

import "slices"

func (p *parser) statement() *Statement {
	s := p.begin()
	switch {
	case p.write(s):
	case p.keyword("select"):
		p.selectStatement(s)
	case p.phrase("begin", "transaction"):
		p.transaction(s, "end", "transaction")
	case p.phrase("start", "transaction"):
		p.expect(';')
		p.transaction(s, "commit")
	case p.keyword("begin"):
		p.batch(s)
	case p.keyword("use"):
		start := p.tok.start
		s.Kind, s.Table.Keyspace = Use, p.name()
		s.Table.Span = p.since(start)
	case p.keyword("truncate"):
		p.tableKeyword()
		s.Kind, s.Table = Truncate, p.qualifiedName()
	case p.keyword("create"):
		p.definition(s, Create)
	case p.keyword("alter"):
		p.definition(s, Alter)
	case p.keyword("drop"):
		p.definition(s, Drop)
	case p.is("grant"), p.is("revoke"), p.is("list"), p.is("describe"), p.is("desc"), p.is("explain"), p.is("add") && p.peek().is(p.text, "identity"):
		p.decline()
	default:
		p.fail("expected a statement")
	}
	s.Span.End = p.end
	return s
}

func (p *parser) begin() *Statement {
	p.current = &Statement{Text: p.text, Span: Span{Start: p.tok.start}}
	return p.current
}

// write parses an INSERT, UPDATE or DELETE, if one comes next.
func (p *parser) write(s *Statement) bool {
	switch {
	case p.keyword("insert"):
		p.insert(s)
	case p.keyword("update"):
		p.update(s)
	case p.keyword("delete"):
		p.delete(s)
	default:
		return false
	}
	return true
}

func (p *parser) child(parent *Statement) {
	s := p.begin()
	if !p.write(s) {
		p.fail("expected INSERT, UPDATE, DELETE or the end of the block")
	}
	s.Span.End = p.end
	parent.Children = append(parent.Children, s)
	parent.Conditional = parent.Conditional || s.Conditional
}

func (p *parser) batch(s *Statement) {
	s.Kind = Batch
	if p.keyword("unlogged") {
		s.BatchType = Unlogged
	} else if p.keyword("counter") {
		s.BatchType = CounterBatch
	}
	p.require("batch")
	p.using(s)
	for !p.keyword("apply") {
		p.child(s)
		p.accept(';')
	}
	p.require("batch")
}

func (p *parser) transaction(s *Statement, closing ...string) {
	s.Kind, p.inTransaction = Transaction, true
	for more := true; more; more = !p.is(closing[0]) {
		p.child(s)
		p.expect(';')
	}
	p.require(closing...)
}

func (p *parser) selectStatement(s *Statement) {
	s.Kind = Select
	s.JSON = p.modifier("json")
	s.Distinct = p.modifier("distinct")
	p.selectFrom(s)
	if p.keyword("if") {
		s.Conditions = p.disjunction(nil, true)
	}
	if p.phrase("group", "by") {
		for more := true; more; more = p.accept(',') {
			s.GroupBy = append(s.GroupBy, p.expression().Name)
		}
	}
	if p.phrase("order", "by") {
		s.OrderBy = p.ordering()
	}
	if p.phrase("per", "partition") {
		p.require("limit")
		s.PerPartitionLimit = p.parameter(integerToken)
	}
	for { // YCQL takes these in more than one order
		switch {
		case s.Limit == nil && p.keyword("limit"):
			s.Limit = p.parameter(integerToken)
		case s.Offset == nil && p.keyword("offset"):
			s.Offset = p.parameter(integerToken)
		case !s.AllowFiltering && p.phrase("allow", "filtering"):
			s.AllowFiltering = true
		default:
			return
		}
	}
}

// modifier takes JSON or DISTINCT, unless it is the name of a column.
func (p *parser) modifier(keyword string) bool {
	if !p.is(keyword) {
		return false
	}
	switch next := p.peek(); next.kind {
	case ',', '.', '+', '/', '%', arrowToken:
		return false
	default:
		return !next.is(p.text, "from") && !next.is(p.text, "as") && p.keyword(keyword)
	}
}

func (p *parser) selectFrom(s *Statement) {
	start := p.tok.start
	if !p.accept('*') {
		p.selectors(s)
	}
	s.SelectorsSpan = p.since(start)
	p.require("from")
	p.table(s)
	if p.keyword("where") {
		p.where(s)
	}
}

func (p *parser) table(s *Statement) {
	s.Table = p.qualifiedName()
	s.WhereSpan = Span{p.end, p.end}
}

func (p *parser) selectors(s *Statement) {
	s.Selectors = make([]Selector, 0, 4)
	for more := true; more; more = p.accept(',') {
		t := p.expression()
		var selector Selector
		p.collect(t, &selector.Columns, &selector.Calls)
		switch {
		case t.Kind == Call:
			selector.Function = t.Name
			selector.Star = t.form == starForm || t.Name == "count" && len(t.Items) == 1 && t.Items[0].Source == "1"
		case t.form == castForm:
			selector.Function = t.Name
		case t.isColumnPart():
			selector.Column = t.Name
			selector.Subscript, selector.Field = t.part()
		}
		if s.Kind == Delete {
			p.liftSubscript(t)
		} else {
			selector.Alias = p.alias()
		}
		selector.Span = p.since(t.Span.Start)
		s.Selectors = append(s.Selectors, selector)
		p.recycle(t)
	}
}

// alias takes a selector's alias, if it has one. YCQL lets AS be left out.
func (p *parser) alias() string {
	if p.keyword("as") {
		return p.name()
	}
	if !p.tok.kind.isName() || p.is("from") {
		return ""
	}
	p.markYCQLOnly(Span{p.tok.start, p.tok.end})
	return p.name()
}

func (p *parser) ordering() (columns []string) {
	for more := true; more; more = p.accept(',') {
		start := p.tok.start
		name := p.name()
		columns = append(columns, name)
		if p.tok.kind == arrowToken {
			p.markYCQLOnly(p.column(start, name).Span)
		}
		if p.phrase("ann", "of") {
			p.value()
		}
		p.direction()
	}
	return columns
}

func (p *parser) direction() {
	if !p.keyword("asc") {
		p.keyword("desc")
	}
}

func (p *parser) insert(s *Statement) {
	s.Kind = Insert
	p.require("into")
	p.table(s)
	s.JSON = p.keyword("json")
	if s.JSON {
		s.JSONValue = p.parameter(stringToken)
		if p.keyword("default") && !p.accept(nullToken) {
			p.require("unset")
			s.DefaultUnset = true
		}
	} else {
		p.insertValues(s)
	}
	// YCQL takes USING on either side of IF.
	p.using(s)
	p.conditions(s)
	p.using(s)
	p.returnsStatus(s)
}

func (p *parser) insertValues(s *Statement) {
	p.expect('(')
	s.Assignments = make([]Assignment, 0, 6)
	for more := true; more; more = p.accept(',') {
		start := p.tok.start
		column := p.name()
		s.Assignments = append(s.Assignments, Assignment{Column: column, ColumnSpan: p.since(start)})
	}
	p.expect(')')
	p.require("values")
	p.expect('(')
	for i := range s.Assignments {
		if i > 0 && !p.accept(',') {
			p.fail("expected a value for each column")
		}
		a := &s.Assignments[i]
		a.Value = p.value()
		a.Span = a.Value.Span
		p.lift(a.Value, false)
	}
	p.expect(')')
}

func (p *parser) update(s *Statement) {
	s.Kind = Update
	p.table(s)
	p.using(s)
	p.require("set")
	s.Assignments = make([]Assignment, 0, 3)
	for more := true; more; more = p.accept(',') {
		s.Assignments = append(s.Assignments, p.assignment())
	}
	p.writeTail(s)
	if p.keyword("with") {
		p.options()
	}
}

func (p *parser) delete(s *Statement) {
	s.Kind = Delete
	s.SelectorsSpan = Span{p.end, p.end}
	if start := p.tok.start; !p.is("from") {
		p.selectors(s)
		s.SelectorsSpan = p.since(start)
	}
	p.require("from")
	p.table(s)
	p.using(s)
	p.writeTail(s)
}

func (p *parser) writeTail(s *Statement) {
	p.require("where")
	p.where(s)
	p.conditions(s)
	p.returnsStatus(s)
}

func (p *parser) returnsStatus(s *Statement) {
	s.ReturnsStatus = p.keyword("returns")
	if s.ReturnsStatus {
		p.require("status", "as", "row")
	}
}

func (p *parser) using(s *Statement) {
	for more := p.keyword("using"); more; more = p.keyword("and") {
		switch {
		case p.keyword("ttl"):
			s.TTL = p.overriding(s.TTL)
		case p.keyword("timestamp"):
			s.Timestamp = p.overriding(s.Timestamp)
		default:
			p.fail("expected TTL or TIMESTAMP")
		}
	}
}

// overriding takes the value of a TTL or TIMESTAMP. If either is given twice, the
// server ignores the earlier one, which therefore must not become a marker.
func (p *parser) overriding(earlier *Term) *Term {
	if earlier != nil && earlier.Kind != Marker {
		i := len(p.literals) - 1
		for p.literals[i] != earlier {
			i--
		}
		p.literals = slices.Delete(p.literals, i, i+1)
	}
	return p.parameter(integerToken)
}

// parameter takes a marker or a constant of one kind, where the grammar allows no other term.
func (p *parser) parameter(kind tokenKind) *Term {
	if p.tok.kind != kind {
		return p.marker()
	}
	t := p.constant()
	p.literals = p.appendTerm(p.literals, t)
	return t
}

func (p *parser) assignment() Assignment {
	start, columnEnd := p.tok.start, p.tok.end
	target := p.column(start, p.name())
	a := Assignment{Column: target.Name, ColumnSpan: Span{start, columnEnd}}
	a.Subscript, a.Field = target.part()
	p.liftSubscript(target)
	form := target.form
	p.recycle(target)

	switch {
	case form == columnForm && p.accept(plusEqToken):
		a.Op, a.Value = Add, p.value()
	case form == columnForm && p.accept(minusEqToken):
		a.Op, a.Value = Subtract, p.value()
	case form == partForm:
		p.failAt(start, "expected a column, or one element or field of it")
	default:
		p.expect('=')
		a.Op, a.Value = operation(a.Column, form, p.expression())
	}
	a.Span = p.since(start)

	if a.Op == SetComputed {
		p.unquoted = append(p.unquoted, a.Value.Span)
	} else {
		// YCQL cannot infer the type of the marker in n = n + ?.
		arithmetic := (a.Op == Add || a.Op == Subtract || a.Op == Prepend) && !a.Value.isCollection()
		p.lift(a.Value, arithmetic || a.Op == SetJSONPath)
	}
	return a
}

// operation classifies the assignment of value to a target of that form, and returns its operand.
func operation(column string, target form, value *Term) (AssignOp, *Term) {
	if !value.readsColumn {
		switch target {
		case elementForm:
			return SetElement, value
		case fieldForm:
			return SetField, value
		case jsonPathForm:
			return SetJSONPath, value
		}
		return Set, value
	}
	if target == columnForm && (value.form == sumForm || value.form == differenceForm) {
		left, right := value.Items[0], value.Items[1]
		switch appends := left.form == columnForm && left.Name == column && !right.readsColumn; {
		case appends && value.form == sumForm:
			return Add, right
		case appends:
			return Subtract, right
		case value.form == sumForm && right.form == columnForm && right.Name == column && !left.readsColumn:
			return Prepend, left
		}
	}
	return SetComputed, value
}
