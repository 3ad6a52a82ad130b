package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"

	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/server"
)

type lintCommand struct {
	Paths  []string `arg:"" optional:"" name:"path" help:"Files, folders to search for .cql files, or - for standard input. With none, the live keyspace is checked."`
	Server string   `enum:"auto,cassandra,ycql" default:"auto" help:"The server to check for: auto, cassandra or ycql. Auto takes the policy's, then the live cluster's, then Cassandra."`
	Live   bool     `help:"Check the files against the tables of the live keyspace."`
	JSON   bool     `help:"Print the findings as a JSON array."`
	policyFlag
	connectionFlags `group:"Connection"`
}

func (c *lintCommand) Run(ctx context.Context, std streams) error {
	if len(c.Paths) == 0 && c.Keyspace == "" {
		return errors.New("name .cql files or folders to check, or a live keyspace with --keyspace")
	}
	g, err := c.open()
	if err != nil {
		return err
	}
	defer g.Close()
	scripts, err := readScripts(c.Paths, std.in)
	if err != nil {
		return err
	}

	named := map[string]server.Kind{"cassandra": server.Cassandra, "ycql": server.YCQL}[c.Server]
	linter := lint.Linter{Guard: g, Server: cmp.Or(named, g.Settings().Server), Keyspace: identifier(c.Keyspace)}
	advice := "add the schema's files, or use --live"
	if c.Live || len(c.Paths) == 0 || len(c.Hosts) > 0 {
		advice = "check --keyspace, or add the schema's files"
		if err := loadKeyspace(ctx, &c.connectionFlags, std, &linter); err != nil {
			return err
		}
	}
	linter.Server = cmp.Or(linter.Server, server.Cassandra)

	var report lint.Report
	checked := plural(len(linter.Tables), "table")
	if len(c.Paths) == 0 {
		report.Problems = linter.Schema()
	} else {
		report = linter.Scripts(scripts)
		checked = plural(report.Statements, "statement")
	}
	if err := c.print(std.out, report.Problems); err != nil {
		return err
	}
	if len(report.Undefined) > 0 {
		_, _ = fmt.Fprintf(std.err, "no definition of %s, so most rules were skipped there; %s\n", strings.Join(report.Undefined, ", "), advice)
	}
	_, _ = fmt.Fprintf(std.err, "%s in %s, checked for %s\n", plural(len(report.Problems), "finding"), checked, linter.Server)
	if len(report.Problems) > 0 {
		return errFindings
	}
	return nil
}

func (c *lintCommand) print(out io.Writer, problems []lint.Problem) error {
	if c.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(append([]lint.Problem{}, problems...))
	}
	for _, problem := range problems {
		if _, err := fmt.Fprintln(out, problem); err != nil {
			return err
		}
	}
	return nil
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func readScripts(paths []string, stdin io.Reader) (scripts []*lint.Script, err error) {
	for _, path := range paths {
		files, err := scriptFiles(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			script, err := readScript(file, stdin)
			if err != nil {
				return nil, err
			}
			scripts = append(scripts, script)
		}
	}
	return scripts, nil
}

// scriptFiles returns the .cql files under a folder, with numbered migrations
// in their order, or else the path itself.
func scriptFiles(path string) (files []string, err error) {
	if filepath.Ext(path) == ".go" || filepath.Base(path) == "..." {
		return nil, fmt.Errorf("%s: lint reads .cql files and folders of them; queries in Go code are checked as they run, and in tests by package guardtest", path)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.EqualFold(filepath.Ext(name), ".cql") {
			files = append(files, filepath.Join(path, name))
		}
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no .cql files", path)
	}
	collate.New(language.Und, collate.Numeric).SortStrings(files)
	return files, err
}

func readScript(path string, stdin io.Reader) (*lint.Script, error) {
	if path == "-" {
		return lint.Read("stdin", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return lint.Read(path, file)
}
