package gocode

import (
	"go/ast"
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// reading is a text as CQL, with something that parses in place of each hole.
type reading struct {
	cql     string
	markers int // that the program itself wrote
	values  []valueHole
	// opaque is set if a hole may stand for any part of the statement.
	opaque bool
	// anyTable and anyKeyspace are set if a hole names one. Such a keyspace is left out of cql.
	anyTable, anyKeyspace bool
}

// valueHole is a hole in a value's place.
type valueHole struct {
	ast.Expr
	quoted bool
	// operand is set beside + or -, where a column's name may stand as well.
	operand bool
}

var (
	// The package's own lexer is no use here, since it must refuse a hole.
	cqlToken = regexp.MustCompile(`--[^\n]*|//[^\n]*|(?s:/\*.*?\*/|\$\$.*?\$\$)|'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w\x00]+|\S`)

	beforeTable = []string{"from", "into", "update", "table", "truncate", "exists", "on", "type"}
	beforeValue = []string{"=", "<", ">", "+", "-", "in", "contains", "key", "like", "limit", "offset", "ttl", "timestamp"}
	beforeItem  = []string{"(", "[", "{", ",", ":"}
)

// reader goes through a text's tokens, and knows enough of the grammar to tell where each hole stands.
type reader struct {
	reading
	holes    []ast.Expr
	previous string // in lower case
	// brackets says of each open one whether it holds values.
	brackets []bool
	inName   bool // the tokens since a keyword of beforeTable are a keyspace and its dot
}

func (t *text) read() reading {
	source := t.String()
	r := reader{reading: reading{opaque: t.approximate}, holes: t.holes}
	var out strings.Builder
	tokens, done := cqlToken.FindAllStringIndex(source, -1), 0
	for i, at := range tokens {
		next := ""
		if i+1 < len(tokens) {
			next = source[tokens[i+1][0]:tokens[i+1][1]]
		}
		if at[0] < done { // the dot of a keyspace that was left out
			continue
		}
		out.WriteString(source[done:at[0]])
		done = at[1]
		replacement := r.take(source[at[0]:at[1]], next)
		if replacement == "" {
			done = tokens[i+1][1]
		}
		out.WriteString(replacement)
	}
	r.cql = out.String() + source[done:]
	return r.reading
}

// take returns what stands for a token, which is nothing for a keyspace that is a hole.
func (r *reader) take(token, next string) string {
	n := strings.Count(token, hole)
	holes := r.holes[:n]
	r.holes = r.holes[n:]
	if strings.HasPrefix(token, "--") || strings.HasPrefix(token, "//") || strings.HasPrefix(token, "/*") {
		return strings.ReplaceAll(token, hole, "")
	}
	inName := r.inName || slices.Contains(beforeTable, r.previous)
	quoted := token[0] == '\'' || token[0] == '$'
	switch {
	case n == 0:
	case inName && !quoted && next == ".":
		r.anyKeyspace = true
		return ""
	case inName && !quoted:
		// At the end of the text it may bring further clauses.
		r.anyTable, r.opaque, token = true, r.opaque || next == "", "table_"
	// Double quotes make a name, but after = they are meant for a string, as %q writes one.
	case quoted || r.atValue() && (token[0] != '"' || r.previous == "=" && !isSign(next)):
		for _, e := range holes {
			r.values = append(r.values, valueHole{e, quoted, isSign(r.previous) || isSign(next)})
		}
		r.advance("value")
		return "?"
	default:
		r.opaque, token = true, "name_"
	}
	r.inName = inName && (next == "." || token == ".")
	r.advance(strings.ToLower(token))
	return token
}

func isSign(token string) bool { return token == "+" || token == "-" }

func (r *reader) atValue() bool {
	inValues := len(r.brackets) > 0 && r.brackets[len(r.brackets)-1]
	return slices.Contains(beforeValue, r.previous) || inValues && slices.Contains(beforeItem, r.previous)
}

func (r *reader) advance(token string) {
	switch token {
	case "?":
		r.markers++
	case "(":
		isCall := r.previous == "ttl" || r.previous == "key"
		r.brackets = append(r.brackets, r.previous == "values" || r.atValue() && !isCall)
	case "[", "{":
		r.brackets = append(r.brackets, true)
	case ")", "]", "}":
		r.brackets = r.brackets[:max(0, len(r.brackets)-1)]
	}
	r.previous = token
}

// takesMarkers reports whether the statement is of a kind whose values can be bound.
func (r reading) takesMarkers() bool {
	return slices.Contains([]string{"select", "insert", "update", "delete", "begin", "start"}, cql.FirstWord(r.cql))
}
