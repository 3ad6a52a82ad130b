package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/baseline"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/gocode"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/server"
)

type lintCommand struct {
	Paths            []string `arg:"" optional:"" name:"path" help:"CQL files, folders of them, - for standard input, and Go packages such as ./... With none, the live keyspace is checked."`
	Server           string   `enum:"auto,cassandra,ycql" default:"auto" help:"The server to check for: auto, cassandra or ycql. Auto takes the policy's, then the live cluster's, then that of the Go code's driver, then Cassandra."`
	CassandraVersion int      `help:"Cassandra's major version, from 3. The default is the live cluster's, or else 5." placeholder:"N"`
	Live             bool     `help:"Check against the tables of the live keyspace."`
	Tags             []string `help:"Build tags for the Go packages." placeholder:"TAG"`
	Format           string   `enum:"text,json,sarif" default:"text" help:"Print the findings as text, json or sarif."`
	JSON             bool     `help:"The same as --format json."`
	FailOn           string   `enum:"warning,error,never" default:"warning" help:"The least severity that makes the exit status 1: warning, error or never."`
	Baseline         string   `help:"A file of accepted findings. The default is the policy's." placeholder:"FILE"`
	WriteBaseline    bool     `help:"Add the findings to the baseline instead of printing them."`
	policyFlag
	connectionFlags `group:"Connection"`
}

func (c *lintCommand) Run(ctx context.Context, std streams) error {
	if len(c.Paths) == 0 && c.Keyspace == "" {
		return errors.New("name .cql files, folders or Go packages to check, or a live keyspace with --keyspace")
	}
	if c.CassandraVersion != 0 && c.CassandraVersion < 3 {
		return errors.New("--cassandra-version takes a major version, from 3")
	}
	g, err := c.open()
	if err != nil {
		return err
	}
	defer g.Close()
	accepted, err := c.accepted(g.Settings())
	if err != nil {
		return err
	}
	files, patterns := splitPaths(c.Paths)
	scripts, err := lint.ReadAll(files, std.in)
	if err != nil {
		return err
	}

	named := map[string]server.Kind{"cassandra": server.Cassandra, "ycql": server.YCQL}[c.Server]
	linter := &lint.Linter{Guard: g, Server: cmp.Or(named, g.Settings().Server), Version: c.CassandraVersion, Keyspace: identifier(c.Keyspace)}
	advice := "add the schema's files, or use --live"
	if c.Live || len(c.Paths) == 0 || len(c.Hosts) > 0 {
		advice = "check --keyspace, or add the schema's files"
		if err := loadKeyspace(ctx, &c.connectionFlags, std, linter); err != nil {
			return err
		}
	}
	packages, err := gocode.Load(ctx, patterns, c.Tags)
	if err != nil {
		return err
	}
	linter.Assumed = linter.Server == server.Unknown
	if linter.Assumed && gocode.OnlyYugabyte(packages...) {
		linter.Server = server.YCQL
	}
	linter.Server = cmp.Or(linter.Server, server.Cassandra)

	report := linter.Scripts(scripts)
	if err := checkGo(linter, packages, &report); err != nil {
		return err
	}
	checked := lint.Plural(report.Statements, "statement")
	if len(c.Paths) == 0 {
		report.Problems, checked = linter.Schema(), lint.Plural(len(linter.Tables), "table")
	}
	if undefined := linter.Undefined(); len(undefined) > 0 {
		_, _ = fmt.Fprintf(std.err, "no definition of %s, so most rules were skipped there; %s\n", strings.Join(undefined, ", "), advice)
	}
	if c.WriteBaseline {
		return writeBaseline(cmp.Or(c.Baseline, g.Settings().BaselineFile), report.Problems, std.err)
	}
	return c.conclude(std, report.Problems, accepted, fmt.Sprintf("in %s, checked for %s", checked, linter.Server))
}

// accepted returns the baseline, of which writing needs only the name.
func (c *lintCommand) accepted(settings *check.Settings) (baseline.Set, error) {
	switch {
	case c.WriteBaseline && cmp.Or(c.Baseline, settings.BaselineFile) == "":
		return nil, errors.New("name the file to write with --baseline, or with baseline in the policy")
	case c.WriteBaseline || c.Baseline == "":
		return settings.Baseline, nil
	}
	return baseline.Read(c.Baseline)
}

func writeBaseline(path string, problems []lint.Problem, log io.Writer) error {
	entries := baseline.Set{}
	for _, p := range problems {
		entries[p.Entry] = true
	}
	added, err := baseline.Add(path, entries)
	if err == nil {
		_, _ = fmt.Fprintf(log, "added %s to %s\n", lint.Plural(added, "line"), path)
	}
	return err
}

// conclude prints the problems that the baseline lacks, and decides the exit status.
func (c *lintCommand) conclude(std streams, problems []lint.Problem, accepted baseline.Set, scope string) error {
	total := len(problems)
	problems = slices.DeleteFunc(problems, func(p lint.Problem) bool { return accepted[p.Entry] })
	if err := c.print(std.out, problems); err != nil {
		return err
	}
	if total > len(problems) {
		scope += fmt.Sprintf("; the baseline accepts %d more", total-len(problems))
	}
	_, _ = fmt.Fprintln(std.err, lint.Plural(len(problems), "finding"), scope)
	if slices.ContainsFunc(problems, func(p lint.Problem) bool { return c.FailOn == lint.Warning || c.FailOn == p.Severity }) {
		return errFindings
	}
	return nil
}

func (c *lintCommand) print(out io.Writer, problems []lint.Problem) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	switch {
	case c.Format == "sarif":
		return encoder.Encode(lint.SARIF(problems, version()))
	case c.Format == "json" || c.JSON:
		return encoder.Encode(append([]lint.Problem{}, problems...))
	}
	for _, problem := range problems {
		if _, err := fmt.Fprintln(out, problem); err != nil {
			return err
		}
	}
	return nil
}
