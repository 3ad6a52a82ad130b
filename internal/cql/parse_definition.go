package cql

import "strings"

func (p *parser) definition(s *Statement, kind Kind) {
	d := &Definition{}
	s.Kind, s.Definition = kind, d
	if kind == Create {
		p.keyword("deferred")
		d.Unique, d.Custom = p.keyword("unique"), p.keyword("custom")
	}
	d.Object = p.object()
	if kind == Create {
		d.IfNotExists = p.ifNotExists()
	} else {
		d.IfExists = p.phrase("if", "exists")
	}
	newIndex := kind == Create && d.Object == IndexObject
	if !newIndex || !p.is("on") {
		d.Name = p.qualifiedName()
	}
	if d.Object != KeyspaceObject {
		s.Table = d.Name
	}

	switch {
	case kind == Drop:
		return
	case newIndex:
		p.createIndex(s, d)
	case d.Object == KeyspaceObject:
	case kind == Alter:
		p.alterations(d)
	case d.Object == ViewObject:
		p.require("as", "select")
		p.selectFrom(s)
		d.Base, s.Table = s.Table, d.Name
		p.require("primary", "key")
		p.primaryKey(d)
	default:
		p.createColumns(d)
	}
	if p.keyword("with") {
		d.Options, d.Order = p.optionsAndOrder()
	}
	if newIndex && p.keyword("where") {
		p.where(s)
	}
	d.unqualifiedTypes = p.unqualifiedTypes
}

func (p *parser) tableKeyword() bool { return p.keyword("table") || p.keyword("columnfamily") }

func (p *parser) ifNotExists() bool {
	if !p.keyword("if") {
		return false
	}
	p.require("not", "exists")
	return true
}

func (p *parser) object() Object {
	switch {
	case p.tableKeyword():
		return TableObject
	case p.keyword("keyspace"), p.keyword("schema"):
		return KeyspaceObject
	case p.keyword("type"):
		return TypeObject
	case p.keyword("index"):
		return IndexObject
	case p.phrase("materialized", "view"):
		return ViewObject
	case p.is("or"), p.is("function"), p.is("aggregate"), p.is("role"), p.is("user"), p.is("trigger"), p.is("identity"):
		p.decline()
	}
	p.fail("expected TABLE, TYPE, INDEX, MATERIALIZED VIEW or KEYSPACE")
	return 0
}

func (p *parser) createColumns(d *Definition) {
	p.expect('(')
	// Cassandra allows a comma after the last entry.
	for more := true; more; more = p.accept(',') && p.tok.kind != ')' {
		if p.phrase("primary", "key") {
			p.primaryKey(d)
			continue
		}
		column := p.columnDefinition()
		d.Columns = append(d.Columns, column)
		if p.phrase("primary", "key") {
			p.refuseSecondKey(d)
			d.PartitionKey = []string{column.Name}
		}
	}
	if d.Object == TableObject && d.PartitionKey == nil && p.tok.kind == ')' {
		p.fail("the table has no primary key")
	}
	p.expect(')')
}

func (p *parser) refuseSecondKey(d *Definition) {
	if d.PartitionKey != nil {
		p.fail("the table has two primary keys")
	}
}

func (p *parser) columnDefinition() ColumnDefinition {
	start := p.tok.start
	c := ColumnDefinition{Name: p.name(), Type: p.dataType(), Static: p.keyword("static"), Masked: p.mask()}
	c.Span = p.since(start)
	return c
}

func (p *parser) mask() bool {
	if !p.phrase("masked", "with") {
		return false
	}
	if !p.keyword("default") {
		p.value()
	}
	return true
}

func (p *parser) primaryKey(d *Definition) {
	p.refuseSecondKey(d)
	p.expect('(')
	if p.accept('(') {
		d.PartitionKey = p.nameList()
		p.expect(')')
	} else {
		d.PartitionKey = []string{p.name()}
	}
	if p.accept(',') {
		d.Clustering = p.nameList()
	}
	p.expect(')')
}

// alterations parses what ALTER does to columns or fields. YCQL takes several in a row.
func (p *parser) alterations(d *Definition) {
	for first := true; ; first = false {
		switch {
		case p.keyword("add"):
			d.IfColumn = p.ifNotExists()
			p.optionalParentheses(func() { d.Columns = append(d.Columns, p.columnDefinition()) })
		case p.keyword("drop"):
			if !p.phrase("compact", "storage") {
				p.dropColumns(d)
			}
		case p.keyword("rename"):
			d.IfColumn = p.phrase("if", "exists")
			for more := true; more; more = p.keyword("and") || p.accept(',') {
				from := p.name()
				p.require("to")
				d.Renamed = append(d.Renamed, Rename{from, p.name()})
			}
		case p.keyword("alter"):
			d.IfColumn = p.phrase("if", "exists")
			d.Altered = append(d.Altered, p.alteredColumn())
		case first && !p.is("with"):
			p.fail("expected ADD, DROP, RENAME, ALTER or WITH")
		default:
			return
		}
	}
}

// optionalParentheses parses a list, in parentheses or not.
func (p *parser) optionalParentheses(item func()) {
	enclosed := p.accept('(')
	for more := true; more; more = p.accept(',') {
		item()
	}
	if enclosed {
		p.expect(')')
	}
}

func (p *parser) dropColumns(d *Definition) {
	d.IfColumn = p.phrase("if", "exists")
	p.optionalParentheses(func() { d.Dropped = append(d.Dropped, p.name()) })
	if p.phrase("using", "timestamp") {
		p.constant()
	}
}

func (p *parser) alteredColumn() ColumnDefinition {
	start := p.tok.start
	c := ColumnDefinition{Name: p.name()}
	c.Masked = p.mask()
	if !c.Masked && !p.phrase("drop", "masked") {
		p.require("type")
		c.Type = p.dataType()
	}
	c.Span = p.since(start)
	return c
}

func (p *parser) createIndex(s *Statement, d *Definition) {
	p.require("on")
	p.table(s)
	d.Base = s.Table
	p.expect('(')
	for more := p.tok.kind != ')'; more; more = p.accept(',') {
		if len(d.Targets) > 0 || !p.accept('(') {
			d.Targets = append(d.Targets, p.indexTarget(len(d.Targets) == 0))
			continue
		}
		for more := true; more; more = p.accept(',') {
			d.Targets = append(d.Targets, p.indexTarget(true))
		}
		p.expect(')')
	}
	p.expect(')')
	if p.keyword("using") {
		d.Using = p.optionValue()
	}
	if p.keyword("include") || p.keyword("covering") {
		p.expect('(')
		d.Include = p.nameList()
		p.expect(')')
	}
}

func (p *parser) indexTarget(hash bool) IndexTarget {
	start := p.tok.start
	target := IndexTarget{Column: p.name(), Hash: hash}
	switch name := target.Column; {
	case (name == "keys" || name == "values" || name == "entries" || name == "full") && p.accept('('):
		target.Function, target.Column = name, p.name()
		p.expect(')')
	case p.tok.kind == arrowToken:
		p.column(start, name)
		target.JSONPath = true
	}
	target.Span = p.since(start)
	p.direction()
	return target
}

// options skips the WITH clause of a YCQL UPDATE.
func (p *parser) options() { p.optionsAndOrder() }

func (p *parser) optionsAndOrder() (options []Option, order []string) {
	for more := true; more; more = p.keyword("and") {
		switch {
		case p.phrase("compact", "storage"):
		case p.phrase("clustering", "order"):
			p.require("by")
			p.expect('(')
			order = p.ordering()
			p.expect(')')
		default:
			options = append(options, p.option())
		}
	}
	return options, order
}

func (p *parser) option() Option {
	start := p.tok.start
	option := Option{Name: p.name()}
	p.expect('=')
	if p.accept('{') {
		option.Entries = map[string]string{}
		for more := p.tok.kind != '}'; more; more = p.accept(',') {
			key := p.optionValue()
			p.expect(':')
			option.Entries[key] = p.optionValue()
		}
		p.expect('}')
	} else {
		option.Value = p.optionValue()
	}
	option.Span = p.since(start)
	return option
}

func (p *parser) optionValue() string {
	if p.tok.kind == wordToken {
		return p.name()
	}
	t := p.constant()
	if t.Kind == Boolean {
		return strings.ToLower(t.Source)
	}
	return Unquote(t)
}
