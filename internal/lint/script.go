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
)

const maxScript = 256 << 20

// Script is the text of one file.
type Script struct {
	name, text string
	includes   bool // it has cqlsh run another file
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
	return &Script{name, shellCommand.ReplaceAllString(text, ""), sourceCommand.MatchString(text)}, nil
}

var (
	// shellCommand matches the lines that cqlsh runs itself, which need no semicolon.
	shellCommand = regexp.MustCompile(`(?im)^[ \t]*(?:(?:serial[ \t]+)?consistency[ \t]+(?:any|one|two|three|all|(?:local_|each_)?(?:quorum|serial|one))|` +
		`(?:tracing|paging|expand|capture)[ \t]+(?:on|off|\d+)|(?:source|capture)[ \t]+'[^'\n]*')[ \t]*;?[ \t]*$`)
	sourceCommand   = regexp.MustCompile(`(?i)\bsource\s+'`)
	shellStatements = []string{"copy", "show", "consistency", "tracing", "paging", "expand", "source", "login", "exit", "quit"}

	exemption = regexp.MustCompile(`(?im)^[ \t]*(?:--|//)[ \t]*cqlguard:exempt[ \t]+(.*)$`)
	ruleNames = regexp.MustCompile(`[a-z0-9-]+`)
)

type statement struct {
	offset   int
	keyspace string
	exempt   []string // the rules that a comment above it names
	parsed   *cql.Statement
	err      error
}

func (s *Script) statements(keyspace string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		end := 0
		for _, piece := range cql.Split(s.text) {
			next := statement{offset: piece.Offset, keyspace: keyspace}
			for _, match := range exemption.FindAllStringSubmatch(s.text[end:piece.Offset], -1) {
				next.exempt = append(next.exempt, ruleNames.FindAllString(strings.ToLower(match[1]), -1)...)
			}
			end = piece.Offset + len(piece.Text)
			if slices.Contains(shellStatements, cql.FirstWord(piece.Text)) {
				continue
			}
			if next.parsed, next.err = cql.Parse(piece.Text); next.err == nil && next.parsed.Kind == cql.Use {
				keyspace = next.parsed.Table.Keyspace
			}
			if !yield(next) {
				return
			}
		}
	}
}

// placed is a problem at a byte offset.
type placed struct {
	Problem
	offset int
}

// locate orders problems and gives them their lines and columns, in one pass over the text.
func (s *Script) locate(found []placed) (problems []Problem) {
	slices.SortStableFunc(found, func(a, b placed) int { return a.offset - b.offset })
	line, column, at := 1, 1, 0
	for _, p := range found {
		passed := s.text[at:p.offset]
		if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
			line, column, passed = line+strings.Count(passed, "\n"), 1, passed[last+1:]
		}
		column, at = column+utf8.RuneCountInString(passed), p.offset
		p.File, p.Line, p.Column = s.name, line, column
		problems = append(problems, p.Problem)
	}
	return problems
}
