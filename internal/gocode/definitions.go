package gocode

import (
	"go/ast"
	"regexp"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

var tableDefinition = regexp.MustCompile(`(?i)\b(?:create|alter)\s+table\s+(?:if\s+(?:not\s+)?exists\s+)?(?:[\w%]+\.)?(\w+)`)

// definitions returns the package's own DDL. It leaves out a table that is created
// in two ways, or that a string which was not followed creates or alters as well.
func (c *checker) definitions(statements []statement) (known []*cql.Statement) {
	unread, creates, seen := map[string]int{}, map[string]int{}, map[string]bool{}
	for literal := range c.root.Preorder((*ast.BasicLit)(nil)) {
		for _, match := range tableDefinition.FindAllStringSubmatch(literal.Node().(*ast.BasicLit).Value, -1) {
			unread[strings.ToLower(match[1])]++
		}
	}
	for _, s := range statements {
		if !s.known() || s.parsed.Definition == nil || s.parsed.Kind == cql.Drop || seen[s.cql] {
			continue
		}
		seen[s.cql] = true
		known = append(known, s.parsed)
		name := s.parsed.Definition.Name.Name
		c.result.Creates = append(c.result.Creates, name)
		if s.parsed.Definition.Object == cql.TableObject {
			unread[name]--
			if s.parsed.Kind == cql.Create {
				creates[name]++
			}
		}
	}
	for name := range unread {
		c.result.Creates = append(c.result.Creates, name)
	}
	return slices.DeleteFunc(known, func(s *cql.Statement) bool { return unread[s.Table.Name] > 0 || creates[s.Table.Name] > 1 })
}
