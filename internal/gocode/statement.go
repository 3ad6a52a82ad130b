package gocode

import (
	"go/ast"
	"go/constant"
	"go/types"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/cqlguard/cqlguard/internal/baseline"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/rule"
)

// statement is one text that the program sends, with what it does around it.
type statement struct {
	reading
	at     inspector.Cursor // the call or literal that takes the text
	source ast.Expr
	whole  bool // the text has no holes
	parsed *cql.Statement
	err    error

	// bindings are the lists of values that it is certain to be run with.
	bindings []binding
	flow     *flow // empty unless it makes a Query
}

type binding struct {
	at     inspector.Cursor
	values []ast.Expr
}

// known reports whether the statement's form and table are.
func (s statement) known() bool { return s.parsed != nil && !s.opaque && !s.anyTable }

// textArgument gives the place of the text among the arguments. Values follow it, except in Bind.
var textArgument = map[string]int{
	"Session.Query": 0, "Session.Bind": 0, "Batch.Query": 0, "Batch.Bind": 0, "Writer.Write": 1, "Writer.Submit": 2,
}

// statementsAt returns the statements that a driver's call or literal is given.
func (c *checker) statementsAt(at inspector.Cursor, name string) (statements []statement) {
	s := statement{at: at, flow: &flow{}}
	if i, takesText := textArgument[name]; takesText {
		c.readCall(&s, name, i)
	} else if name == "BatchEntry" {
		c.readEntry(&s)
	}
	if s.source == nil {
		return nil
	}
	sources := []ast.Expr{s.source}
	if w, ok := c.variableOf(s.source).only(); ok && w.ranges {
		sources = c.elements(w.value)
	}
	for _, source := range sources {
		t := c.textOf(source)
		s.source, s.reading, s.whole = source, t.read(), len(t.holes) == 0 && !t.approximate
		s.parsed, s.err = cql.Parse(s.cql + "\n")
		statements = append(statements, s)
	}
	return statements
}

func (c *checker) readCall(s *statement, name string, i int) {
	call := s.at.Node().(*ast.CallExpr)
	method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if !ok || c.Info.Types[method.X].IsType() || len(call.Args) <= i || !isString(c.Info.TypeOf(call.Args[i])) {
		return
	}
	s.source = call.Args[i]
	if name == "Session.Query" || name == "Session.Bind" {
		s.flow = c.follow(s.at)
	}
	// Until a query has run, Bind may replace its values.
	rebinds := s.flow.named("Query.Bind")
	if len(rebinds) == 0 && !call.Ellipsis.IsValid() && method.Sel.Name != "Bind" && !c.mayBindLater(s.flow, call.Args[i+1:]) {
		s.bindings = []binding{{s.at, call.Args[i+1:]}}
	}
	for _, bind := range rebinds {
		if bind.certain && c.countable(bind.CallExpr) {
			s.bindings = append(s.bindings, binding{bind.Cursor, bind.Args})
		}
	}
}

// mayBindLater is true of a query that leaves the function with no values, or only nils.
func (c *checker) mayBindLater(f *flow, values []ast.Expr) bool {
	return f.escapes && !slices.ContainsFunc(values, func(e ast.Expr) bool { return !c.Info.Types[e].IsNil() })
}

// countable reports whether each argument of a call is one value.
func (c *checker) countable(call *ast.CallExpr) bool {
	return !call.Ellipsis.IsValid() && !slices.ContainsFunc(call.Args, func(e ast.Expr) bool {
		_, several := c.Info.TypeOf(e).(*types.Tuple)
		return several
	})
}

func (c *checker) readEntry(s *statement) {
	for _, element := range s.at.Node().(*ast.CompositeLit).Elts {
		field, ok := element.(*ast.KeyValueExpr)
		if !ok {
			return
		}
		switch types.ExprString(field.Key) {
		case "Stmt":
			s.source = field.Value
		case "Args":
			if values := c.elements(field.Value); values != nil {
				s.bindings = []binding{{s.at, values}}
			}
		}
	}
}

func (c *checker) statement(s statement) {
	key := ""
	if s.parsed != nil {
		key = baseline.Statement(s.parsed)
	}
	c.injection(s, key)
	if s.err != nil && s.whole {
		c.report(s.at, s.source.Pos(), key, s.syntaxProblems()...)
	}
	if s.parsed == nil || s.opaque {
		return
	}
	c.result.Statements++
	outcome := lint.Describe(s.parsed)
	if s.known() {
		outcome = c.linter.Call(s.parsed, c.request(s), s.anyKeyspace)
	}
	if len(s.values) > 0 && !s.parsed.Kind.IsDML() {
		// The marker that stands for a hole is not what the server will see.
		outcome.Problems = slices.DeleteFunc(outcome.Problems, func(p lint.Problem) bool { return p.Rule == lint.Refused })
	}
	c.report(s.at, s.source.Pos(), key, outcome.Problems...)
	if len(s.values) == 0 && s.parsed.Kind.IsDML() {
		for _, b := range s.bindings {
			c.bind(b, s.parsed, outcome.Markers, key)
		}
	}
	for _, call := range s.flow.named("Query.Scan", "Query.ScanContext", "Iter.Scan", "Scanner.Scan") {
		if call.certain && c.countable(call.CallExpr) && outcome.Results != nil {
			c.scan(call, outcome, key)
		}
	}
}

var leadingWord = regexp.MustCompile(`^[a-zA-Z]\w*`)

// syntaxProblems names the word at fault, since a finding points only at the start of the text.
func (s statement) syntaxProblems() []lint.Problem {
	text := s.cql + "\n"
	problems := lint.SyntaxProblems(text, s.err)
	for i, p := range problems {
		if word := leadingWord.FindString(text[p.Span.Start:]); word != "" {
			problems[i].Message += ", near " + word
		}
	}
	return problems
}

func (c *checker) injection(s statement, key string) {
	if !s.takesMarkers() {
		return
	}
	// Otherwise a string without quotes may well hold markers, as in IN (?, ?, ?).
	valuesHaveMarkers := len(s.bindings) > 0 && len(s.bindings[0].values) <= s.markers
	var table cql.Name
	if s.known() {
		table = s.parsed.Table
	}
	for _, h := range s.values {
		t := c.Info.TypeOf(h.Expr)
		message := "is formatted into the statement, so that each value makes a new one to prepare"
		if basic, ok := t.Underlying().(*types.Basic); !ok || basic.Info()&(types.IsNumeric|types.IsBoolean) == 0 {
			message = "is put into the statement's text, where it can change the statement's meaning"
		}
		if h.quoted || !isString(t) || valuesHaveMarkers && !h.operand {
			c.report(s.at, h.Pos(), key, c.linter.Raise(rule.Injection, table, cql.Span{}, nameOf(h.Expr)+" "+message)...)
		}
	}
}

var dottedName = regexp.MustCompile(`^[\pL\pN_.]+$`)

// nameOf names an expression without showing any literal in it.
func nameOf(e ast.Expr) string {
	if text := types.ExprString(e); dottedName.MatchString(text) {
		return text
	}
	return "a value"
}

// request gives the rules what the code says about the query's settings and values.
func (c *checker) request(s statement) check.Request {
	request := check.Request{PageSize: lint.DriverPageSize}
	setting := func(method string) (int64, bool) {
		calls := s.flow.named(method)
		if len(calls) != 1 || !calls[0].certain || c.Info.Types[calls[0].Args[0]].Value == nil {
			return 0, false
		}
		return constant.Int64Val(constant.ToInt(c.Info.Types[calls[0].Args[0]].Value))
	}
	if size, ok := setting("Query.PageSize"); ok {
		request.PageSize = int(size)
	}
	if level, ok := setting("Query.Consistency"); ok {
		request.Consistency = uint16(level)
	}
	if len(s.bindings) != 1 || len(s.bindings[0].values) != len(s.parsed.Markers) || len(s.values) > 0 || len(s.parsed.Children) > 0 {
		return request
	}
	for _, e := range s.bindings[0].values {
		value := dml.Value{Bytes: []byte{}}
		if c.Info.Types[e].IsNil() {
			value.Bytes = nil
		} else if t := c.Info.TypeOf(e); types.IsInterface(t) || driverType(t) == "unsetColumn" {
			value.Unset = true // as it may be, or a Change, and neither is an overwrite
		}
		request.Values = append(request.Values, value)
	}
	return request
}
