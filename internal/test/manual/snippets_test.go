package manual

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/yuin/goldmark/ast"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
)

// checkers are keyed by the language of a fence.
type checkers map[string]func(snippet string) error

func newCheckers(t *testing.T) checkers {
	return checkers{
		"go":   newCompiler(t).check,
		"sh":   newShell(t).check,
		"yaml": checkPolicy,
		"cql":  checkCQL,
		"text": func(string) error { return nil },
	}
}

func (c checkers) check(p page) (mistakes []error) {
	for node := range p.nodes() {
		var err error
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			err = c.checkAs(string(node.Language(p.source)), string(node.Lines().Value(p.source)))
		case *ast.CodeBlock:
			err = errors.New("an indented block has no language; fence it")
		case *ast.CodeSpan:
			if code := spanText(node, p.source); strings.HasPrefix(code, "go ") || strings.HasPrefix(code, "cqlguard ") {
				err = c.checkAs("sh", code)
			}
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", p.locate(node), err))
		}
	}
	return mistakes
}

func (c checkers) checkAs(language, snippet string) error {
	if check, known := c[language]; known {
		return check(snippet)
	}
	return fmt.Errorf("nothing checks the language %q; mark output as text", language)
}

func spanText(span *ast.CodeSpan, source []byte) string {
	var lines []string
	for line := span.FirstChild(); line != nil; line = line.NextSibling() {
		lines = append(lines, strings.TrimSpace(string(line.(*ast.Text).Value(source))))
	}
	return strings.Join(lines, " ")
}

func checkPolicy(snippet string) error {
	_, err := guard.Parse("snippet", []byte(snippet))
	return err
}

func checkCQL(snippet string) error {
	for _, statement := range cql.Split(snippet) {
		if _, err := cql.Parse(statement.Text); err != nil {
			return err
		}
	}
	return nil
}

func TestSnippets(t *testing.T) {
	pages := enterManual(t)
	checkers := newCheckers(t)
	for _, p := range pages {
		for _, mistake := range checkers.check(p) {
			t.Error(mistake)
		}
	}

	t.Run("mistakes are caught", func(t *testing.T) {
		for _, wrong := range []struct{ source, want string }{
			{"```go\nsession.Querry()\n```", "Querry undefined"},
			{"```go\nguard.Above(\"2MB\")\n```", "does not satisfy"},
			{"```go\nif {\n```", "missing condition"},
			{"```go\nimport \"" + module + "/drivers\"\n```", "could not import"},
			{"```go\nsession.Query(`SELECT * FORM users`)\n```", "cql:"},
			{"```cql\nSELECT * FROM users; SELECT * FORM users;\n```", "cql:"},
			{"```yaml\nrules: {colum-size: off}\n```", "unknown rule"},
			{"```sh\ncqlguard lint --jsno cql/\n```", "unknown flag"},
			{"```sh\ngo run -C examples/gone .\n```", "examples/gone"},
			{"```sh\ncurl example.com\n```", "nothing checks the command"},
			{"`cqlguard cuont`", "unexpected argument"},
			{"`go run ./examples/load examples/load/gone.csv`", "gone.csv"},
			{"`go test ./driver -run Gone`", "no test"},
			{"```rust\n```", "nothing checks the language"},
			{"    indented", "fence it"},
		} {
			err := errors.Join(checkers.check(parsePage("wrong.md", []byte(wrong.source)))...)
			if err == nil || !strings.Contains(err.Error(), wrong.want) {
				t.Errorf("%q: got %v, want %q", wrong.source, err, wrong.want)
			}
		}
	})
}
