package manual

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/yuin/goldmark/ast"
)

func TestRelativeLinksResolve(t *testing.T) {
	for _, p := range enterManual(t) {
		for node := range p.nodes() {
			var err error
			switch node := node.(type) {
			case *ast.Link:
				err = follow(t, p, string(node.Destination))
			case *ast.Image:
				err = follow(t, p, string(node.Destination))
			}
			if err != nil {
				t.Errorf("%s: %v", p.locate(node), err)
			}
		}
	}
}

func follow(t *testing.T, from page, destination string) error {
	link, err := url.Parse(destination)
	if err != nil || link.IsAbs() {
		return err
	}
	target := from.path
	if link.Path != "" {
		target = filepath.Join(filepath.Dir(from.path), link.Path)
	}
	if _, err := os.Stat(target); err != nil || link.Fragment == "" {
		return err
	}
	for node := range readPage(t, target).nodes() {
		if id, ok := node.AttributeString("id"); ok && string(id.([]byte)) == link.Fragment {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading #%s", target, link.Fragment)
}
