// Package analyzer is the Go half of cqlguard lint, as an analyzer for go vet,
// golangci-lint and other drivers of golang.org/x/tools/go/analysis.
package analyzer

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/tools/go/analysis"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/gocode"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/server"
)

// SchemaEnv names the variable that lists the schema's files and folders, separated as in PATH.
const SchemaEnv = "CQLGUARD_SCHEMA"

// Config says what the code is checked against. A relative path starts at the
// root of the module that holds the working directory.
type Config struct {
	// Schema lists .cql files and folders of migrations. The default is CQLGUARD_SCHEMA.
	// With none, only the tables that a package itself creates are known.
	Schema []string `json:"schema"`
	// Policy is a policy file, which also names the server and the baseline. The
	// default is CQLGUARD_POLICY, or else the defaults, and the server that the driver suggests.
	Policy string `json:"policy"`
	// Keyspace is that of unqualified tables. By default a name matches the only table that has it.
	Keyspace string `json:"keyspace"`
}

// New returns an analyzer, which reads the files once, when it first runs. It is
// safe for concurrent use. It reports nothing in test files or in the schema itself.
func New(config Config) *analysis.Analyzer {
	var mu sync.Mutex
	open := sync.OnceValues(config.open)
	return &analysis.Analyzer{
		Name: "cqlguard",
		Doc:  "check CQL in Go code against the schema and cqlguard's rules",
		Run: func(pass *analysis.Pass) (any, error) {
			linter, err := open()
			if err != nil {
				return nil, err
			}
			mu.Lock()
			defer mu.Unlock()
			accepted := linter.Guard.Settings().Baseline
			for _, f := range gocode.Check(linter, gocode.Package{Fset: pass.Fset, Files: pass.Files, Types: pass.Pkg, Info: pass.TypesInfo}).Findings {
				if !accepted[f.Entry] {
					pass.Report(analysis.Diagnostic{Pos: f.Pos, Category: f.Rule, Message: strings.TrimSuffix(fmt.Sprintf("%s [%s]; fix: %s", f.Message, f.Rule, f.Fix), "; fix: ")})
				}
			}
			return nil, nil
		},
	}
}

// resolved fills in the defaults, and makes paths absolute.
func (c Config) resolved() Config {
	paths := c.Schema
	if len(paths) == 0 {
		paths = filepath.SplitList(os.Getenv(SchemaEnv))
	}
	c.Schema = nil
	for _, path := range paths {
		c.Schema = append(c.Schema, fromModuleRoot(path))
	}
	c.Policy = fromModuleRoot(cmp.Or(c.Policy, os.Getenv(guard.PolicyEnv)))
	return c
}

// fromModuleRoot is needed because go vet runs a tool in each package's own folder.
func fromModuleRoot(path string) string {
	dir, err := os.Getwd()
	if path == "" || filepath.IsAbs(path) || err != nil {
		return path
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	return path
}

func (c Config) open() (*lint.Linter, error) {
	c = c.resolved()
	g, err := check.Open(&guard.Policy{File: c.Policy})
	if err != nil {
		return nil, err
	}
	g.Close() // it keeps its settings
	scripts, err := lint.ReadAll(c.Schema, strings.NewReader(""))
	if err != nil {
		return nil, err
	}
	linter := &lint.Linter{Guard: g, Server: cmp.Or(g.Settings().Server, server.Cassandra), Keyspace: c.Keyspace}
	linter.Assumed = g.Settings().Server == server.Unknown
	linter.Scripts(scripts)
	return linter, nil
}

// Inputs returns the files besides Go source that findings depend on. A driver
// that caches findings must discard them when one of these changes.
func (c Config) Inputs() ([]string, error) {
	c = c.resolved()
	g, err := check.Open(&guard.Policy{File: c.Policy})
	if err != nil {
		return nil, err
	}
	defer g.Close()
	files, err := lint.Files(c.Schema)
	for _, file := range []string{c.Policy, g.Settings().BaselineFile} {
		if file != "" {
			files = append(files, file)
		}
	}
	return files, err
}
