package cql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Past these limits Parse fails with ErrLimit.
const (
	MaxLength = 64 << 20 // bytes of text
	MaxTokens = 4 << 20  // words, constants, marks and comments; it bounds the size of the tree
	MaxDepth  = 128      // levels of nesting in a term, condition or type
)

// The causes that a SyntaxError may wrap. Neither says that the text is wrong.
var (
	ErrNotAnalysed = errors.New("this kind of statement is not analysed")
	ErrLimit       = errors.New("the statement is too large to analyse")
)

// SyntaxError says where and why parsing stopped. It never quotes the text.
type SyntaxError struct {
	Offset  int // in bytes
	Message string
	Err     error // ErrNotAnalysed, ErrLimit or nil
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("cql: %s at byte %d", e.Message, e.Offset) }

func (e *SyntaxError) Unwrap() error { return e.Err }

// Parse parses one statement, which semicolons may follow, in time linear in
// its length. Errors are of type *SyntaxError.
func Parse(text string) (_ *Statement, err error) {
	defer catch(&err)
	var p parser
	p.start(text)
	s := p.statement()
	for p.tok.kind == ';' {
		p.advance()
	}
	p.expect(endToken)

	s.Markers, s.Strings, s.Comments = slices.Clip(p.markers), slices.Clip(p.strings), slices.Clip(p.comments)
	if s.Kind.IsDML() && !p.numbered {
		s.Literals = slices.Clip(p.literals)
	}
	s.unquoted, s.YCQLOnly = p.unquoted, p.ycqlOnly
	for _, child := range s.Children {
		child.unquoted = p.unquoted
	}
	return s, nil
}

// parser is a recursive descent that looks a fixed number of tokens ahead and
// never goes back. It stops by panicking with a *SyntaxError.
type parser struct {
	text   string
	tok    token
	end    int // of the token before tok
	tokens int
	depth  int

	current  *Statement
	numbered bool // YCQL's :1 names a position, which a new marker would shift

	markers, literals, strings []*Term
	comments, unquoted         []Span
	unqualifiedTypes           []int

	terms    slab[Term]
	spare    *Term // parsed and no longer referred to
	pointers slab[*Term]
	names    slab[string]

	inTransaction bool // the text is a transaction block, which Cassandra would not take
	ycqlOnly      Span
}

// slab hands out small slices of larger allocations.
type slab[T any] struct {
	free []T
	size int
}

// take returns n zero values. The first allocation holds first of them, and later ones grow.
func (s *slab[T]) take(n, first int) []T {
	if len(s.free) < n {
		s.size = min(max(first, 2*s.size), 1024)
		s.free = make([]T, s.size)
	}
	taken := s.free[:n:n]
	s.free = s.free[n:]
	return taken
}

func (p *parser) appendTerm(list []*Term, t *Term) []*Term {
	if list == nil {
		list = p.pointers.take(4, 12)[:0]
	}
	return append(list, t)
}

func (p *parser) appendName(list []string, name string) []string {
	if list == nil {
		list = p.names.take(1, 8)[:0]
	}
	return append(list, name)
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *SyntaxError:
		*err = r
	default:
		panic(r)
	}
}

func (p *parser) fail(message string) { p.failAt(p.tok.start, message) }

func (p *parser) failAt(offset int, message string) {
	panic(&SyntaxError{Offset: offset, Message: message})
}

func (p *parser) exceed(limit int, unit string) {
	panic(&SyntaxError{p.tok.start, fmt.Sprintf("more than %d %s", limit, unit), ErrLimit})
}

func (p *parser) decline() { panic(&SyntaxError{p.tok.start, ErrNotAnalysed.Error(), ErrNotAnalysed}) }

func (p *parser) descend() {
	p.depth++
	if p.depth > MaxDepth {
		p.exceed(MaxDepth, "levels of nesting")
	}
}

func (p *parser) ascend() { p.depth-- }

func (p *parser) start(text string) {
	if len(text) > MaxLength {
		p.exceed(MaxLength, "bytes")
	}
	p.text = text
	p.advance()
}

func (p *parser) advance() {
	p.end = p.tok.end
	for {
		p.tok = scan(p.text, p.tok.end)
		p.tokens++
		if p.tokens > MaxTokens {
			p.exceed(MaxTokens, "tokens")
		}
		switch p.tok.kind {
		case commentToken:
			p.comments = append(p.comments, Span{p.tok.start, p.tok.end})
		case nestedCommentToken:
			p.fail("a comment opens inside a comment")
		case lastLineCommentToken:
			p.lastLineComment()
		case unclosedToken:
			p.fail("a quote or comment is not closed")
		case malformedToken:
			p.fail("malformed constant or name")
		case strayToken:
			p.fail("unexpected character")
		default:
			return
		}
	}
}

// lastLineComment takes a comment that ends the text without a newline. Only YCQL
// allows that, so the comment stays in any text that Cassandra might be sent.
func (p *parser) lastLineComment() {
	span := Span{p.tok.start, p.tok.end}
	switch {
	case p.text[span.Start] != '-':
		p.fail("a line comment has no newline")
	case p.inTransaction:
		p.comments = append(p.comments, span)
	default:
		p.markYCQLOnly(span)
	}
}

func (p *parser) markYCQLOnly(span Span) {
	if p.ycqlOnly == (Span{}) {
		p.ycqlOnly = span
	}
}

func (p *parser) peek() token { return p.after(p.tok) }

func (p *parser) after(t token) token { return scanCode(p.text, t.end) }

func (p *parser) source() string { return p.text[p.tok.start:p.tok.end] }

// since returns the span from start to the end of the last token taken.
func (p *parser) since(start int) Span { return Span{start, p.end} }

func (p *parser) accept(kind tokenKind) bool {
	if p.tok.kind != kind {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(kind tokenKind) {
	switch {
	case p.accept(kind):
	case kind == endToken:
		p.fail("expected the end of the statement")
	default:
		p.fail(fmt.Sprintf("expected %q", rune(kind)))
	}
}

func (p *parser) is(keyword string) bool { return p.tok.is(p.text, keyword) }

// keyword takes the next token if it is that keyword.
func (p *parser) keyword(keyword string) bool {
	return p.is(keyword) && p.accept(wordToken)
}

// phrase takes the next two tokens if they are those keywords.
func (p *parser) phrase(first, second string) bool {
	return p.is(first) && p.peek().is(p.text, second) && p.keyword(first) && p.keyword(second)
}

func (p *parser) require(keywords ...string) {
	for _, keyword := range keywords {
		if !p.keyword(keyword) {
			p.fail("expected " + strings.ToUpper(keyword))
		}
	}
}

// isReserved lists the words that end a clause, and that neither server takes
// as a name. Each reserves more, which is left for it to report.
func isReserved(word string) bool {
	switch word {
	case "and", "from", "if", "in", "is", "limit", "not", "on", "or", "order", "primary", "select", "set", "using", "where", "with":
		return true
	}
	return false
}

// name takes an identifier and returns it as system_schema would hold it.
func (p *parser) name() string {
	t := p.tok
	name := p.anyName()
	if t.kind == wordToken && isReserved(name) {
		p.failAt(t.start, "expected a name, not a reserved word")
	}
	return name
}

func (p *parser) anyName() string {
	source := p.source()
	switch {
	case p.accept(wordToken):
		return strings.ToLower(source)
	case source == `""` || !p.accept(quotedToken):
		p.fail("expected a name")
	}
	return unquote(source)
}

func (p *parser) nameList() []string {
	names := []string{p.name()}
	for p.accept(',') {
		names = append(names, p.name())
	}
	return names
}

func (p *parser) qualifiedName() Name {
	start := p.tok.start
	n := Name{Name: p.name()}
	if p.accept('.') {
		n.Keyspace, n.Name = n.Name, p.name()
	}
	n.Span = p.since(start)
	return n
}
