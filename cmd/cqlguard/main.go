// Command cqlguard checks Go code, CQL files and keyspaces against the rules, counts rows, and shows the policy in effect.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The exit statuses besides 0.
const (
	exitFindings = 1
	exitFailure  = 2
)

// errFindings ends a command that has already printed why it fails.
var errFindings = errors.New("there are findings")

type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Count countCommand `cmd:"" help:"Count the rows of a table, as parallel ranges."`
	Lint  lintCommand  `cmd:"" help:"Check Go packages, .cql files or a live keyspace against the rules."`
	Rules rulesCommand `cmd:"" help:"Print the policy in effect, or explain a rule."`
}

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

func run(ctx context.Context, args []string, std streams) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case calledByVet(args):
		if err := vet(args, std.out); err != nil {
			_, _ = fmt.Fprintln(std.err, "cqlguard:", trimPrefix(err))
			return exitFailure
		}
		return 0
	case args[0] == "help":
		args = slices.Concat(args[1:], []string{"--help"})
	case args[0] == "version":
		args = []string{"--version"}
	}
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("cqlguard"),
		kong.Description("Guardrails for Cassandra and YugabyteDB YCQL."),
		kong.Vars{"version": version()},
		kong.Writers(std.out, std.err),
		kong.Exit(func(int) { helped = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(std),
	)
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err == nil {
		err = command.Run()
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFindings):
		return exitFindings
	}
	_, _ = fmt.Fprintln(std.err, "cqlguard:", trimPrefix(err))
	if mistake, ok := errors.AsType[*kong.ParseError](err); ok {
		_, _ = fmt.Fprintf(std.err, "Run \"%s --help\" for usage.\n", cmp.Or(mistake.Context.Selected(), parser.Model.Node).FullPath())
	}
	return exitFailure
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// trimPrefix drops the names that the library's own errors begin with.
func trimPrefix(err error) string {
	return strings.TrimPrefix(strings.TrimPrefix(err.Error(), "cqlguard: "), "scan: ")
}
