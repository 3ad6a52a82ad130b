package lint

import (
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
)

const maxScript = 256 << 20

// Script is the text of one file.
type Script struct {
	name, text string
	includes   bool // it has cqlsh run another file
	migration
	// variables gives a template's variables by the names that stand for them in text.
	variables map[string]string
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read reads a script of at most 256 MiB, in UTF-8 or in UTF-16 with a byte order mark.
func Read(name string, r io.Reader) (*Script, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxScript+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(data) > maxScript:
		return nil, fmt.Errorf("%s: the file is larger than 256MiB", name)
	case slices.Contains(data, 0):
		return nil, fmt.Errorf("%s: the file holds NUL bytes; save it as UTF-8", name)
	}
	text := newlines.Replace(string(data))
	s := &Script{name: name, text: shellCommand.ReplaceAllString(text, ""), includes: sourceCommand.MatchString(text), migration: migrationOf(name)}
	s.fillTemplate()
	return s, nil
}

var (
	// shellCommand matches the lines that cqlsh runs itself, which need no semicolon.
	shellCommand = regexp.MustCompile(`(?im)^[ \t]*(?:(?:serial[ \t]+)?consistency[ \t]+(?:any|one|two|three|all|(?:local_|each_)?(?:quorum|serial|one))|` +
		`(?:tracing|paging|expand|capture)[ \t]+(?:on|off|\d+)|(?:source|capture)[ \t]+'[^'\n]*')[ \t]*;?[ \t]*$`)
	sourceCommand   = regexp.MustCompile(`(?i)\bsource\s+'`)
	shellStatements = []string{"copy", "show", "consistency", "tracing", "paging", "expand", "source", "login", "exit", "quit"}
)

// template matches a variable such as ${keyspace} or {{.Keyspace}}.
var template = regexp.MustCompile(`\$\{[A-Za-z_][\w.:-]*\}|\{\{ *\.?[A-Za-z_][\w.]* *\}\}`)

var (
	notWord      = regexp.MustCompile(`\W`)
	freeVariable = regexp.MustCompile(ddl.Placeholder.String() + `\w*([^.\w]|$)`)
)

// fillTemplate turns each variable into a name of the same length that ddl.Placeholder matches.
func (s *Script) fillTemplate() {
	s.variables = map[string]string{}
	s.text = template.ReplaceAllStringFunc(s.text, func(variable string) string {
		name := notWord.ReplaceAllString(variable, "_")
		s.variables[strings.ToLower(name)] = variable
		return name
	})
}

type statement struct {
	script   *Script
	text     string
	offset   int
	keyspace string
	exempt   Exemptions // from the comments above it
	parsed   *cql.Statement
	err      error
}

// templated reports whether the statement holds a variable that may stand for any
// text, as one before a dot does not.
func (s statement) templated() bool {
	return len(s.script.variables) > 0 && freeVariable.MatchString(s.text)
}

func (s *Script) statements(keyspace string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		end := 0
		for _, piece := range cql.Split(s.text) {
			next := statement{script: s, text: piece.Text, offset: piece.Offset, keyspace: keyspace, exempt: ExemptionsIn(s.text[end:piece.Offset])}
			end = piece.Offset + len(piece.Text)
			if slices.Contains(shellStatements, cql.FirstWord(piece.Text)) {
				continue
			}
			next.parsed, next.err = cql.Parse(piece.Text)
			if next.err == nil && next.parsed.Kind == cql.Use {
				keyspace = next.parsed.Table.Keyspace
			}
			if !yield(next) {
				return
			}
		}
	}
}

// locate orders problems whose spans start at offsets in the script, and gives
// them their lines and columns in one pass over the text.
func (s *Script) locate(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int { return a.Span.Start - b.Span.Start })
	var pairs []string
	for name, variable := range s.variables {
		pairs = append(pairs, name, variable)
	}
	asWritten := strings.NewReplacer(pairs...).Replace
	line, column, at := 1, 1, 0
	for i := range problems {
		p := &problems[i]
		passed := s.text[at:p.Span.Start]
		if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
			line, column, passed = line+strings.Count(passed, "\n"), 1, passed[last+1:]
		}
		column, at = column+utf8.RuneCountInString(passed), p.Span.Start
		p.File, p.Line, p.Column = s.name, line, column
		p.Table, p.Message, p.Fix = asWritten(p.Table), asWritten(p.Message), asWritten(p.Fix)
	}
	return problems
}
