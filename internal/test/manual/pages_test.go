package manual

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

var markdown = goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))

type page struct {
	path     string
	source   []byte
	document ast.Node
}

// enterManual moves to the repository's root, where the pages' commands are meant to run.
func enterManual(t *testing.T) (pages []page) {
	t.Chdir("../../..")
	topics, _ := filepath.Glob("docs/*.md")
	for _, path := range append(topics, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parsePage(path, source)
}

func parsePage(path string, source []byte) page {
	return page{path, source, markdown.Parser().Parse(text.NewReader(source))}
}

func (p page) nodes() iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		_ = ast.Walk(p.document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
			if entering && !yield(node) {
				return ast.WalkStop, nil
			}
			return ast.WalkContinue, nil
		})
	}
}

func (p page) locate(node ast.Node) string {
	return fmt.Sprintf("%s:%d", p.path, 1+bytes.Count(p.source[:node.Pos()], []byte("\n")))
}
