package manual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// placeholder stands in the pages for the reader's copy of the repository.
const placeholder = "/path/to/clone"

var testDeclaration = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark)\w+)`)

// shell checks commands without carrying them out.
type shell struct {
	ctx      context.Context
	cqlguard string
	// tests holds the names of the tests and benchmarks in each file.
	tests map[string][]string
}

func newShell(t *testing.T) shell {
	s := shell{t.Context(), filepath.Join(t.TempDir(), "cqlguard"), map[string][]string{}}
	runGo(t, "build", "-ldflags=-w", "-buildvcs=false", "-o", s.cqlguard, "./cmd/cqlguard")
	for _, path := range goFiles(t) {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range testDeclaration.FindAllSubmatch(source, -1) {
			s.tests[path] = append(s.tests[path], string(match[1]))
		}
	}
	return s
}

func (s shell) check(snippet string) error {
	script, err := syntax.NewParser().Parse(strings.NewReader(snippet), "snippet")
	if err != nil {
		return err
	}
	for node := range syntax.Preorder(script) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			err = errors.Join(err, s.checkCall(call))
		}
	}
	return err
}

func (s shell) checkCall(call *syntax.CallExpr) error {
	words, err := expand.Fields(nil, call.Args...)
	switch {
	case err != nil:
		return err
	case words[0] == "cqlguard":
		return s.checkCqlguard(words[1:])
	case words[0] == "go":
		return s.checkGo(words[1:])
	case len(words) > 1 && words[0] == "git" && words[1] == "config":
		return s.run(exec.CommandContext(s.ctx, "git", words[1:]...))
	}
	return fmt.Errorf("nothing checks the command %q", words[0])
}

// checkCqlguard relies on --help, under which the arguments are parsed but nothing runs.
func (s shell) checkCqlguard(args []string) error {
	return s.run(exec.CommandContext(s.ctx, s.cqlguard, append([]string{"--help"}, args...)...))
}

// run gives git a global configuration that is thrown away.
func (s shell) run(command *exec.Cmd) error {
	command.Dir = filepath.Dir(s.cqlguard)
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+filepath.Join(command.Dir, "gitconfig"))
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// checkGo looks for the paths and tests that a go command names.
func (s shell) checkGo(args []string) error {
	dir := strings.TrimPrefix(flagValue(args, "-C"), placeholder)
	target := "."
	for i, arg := range args {
		isPath := arg == "." || strings.Contains(arg, "/") && !strings.Contains(arg, "=")
		if !isPath || i > 0 && args[i-1] == "-C" {
			continue
		}
		arg = strings.TrimSuffix(strings.TrimPrefix(arg, "github.com/cqlguard/cqlguard/"), "@latest")
		target = filepath.Join(".", dir, strings.TrimSuffix(arg, "..."))
		if _, err := os.Stat(target); err != nil {
			return err
		}
	}
	return errors.Join(s.findTest(target, flagValue(args, "-run")), s.findTest(target, flagValue(args, "-bench")))
}

func (s shell) findTest(dir, pattern string) error {
	if pattern == "" || pattern == "^$" {
		return nil
	}
	selector, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	for path, names := range s.tests {
		if (dir == "." || filepath.Dir(path) == dir) && slices.ContainsFunc(names, selector.MatchString) {
			return nil
		}
	}
	return fmt.Errorf("no test in %s matches %s", dir, pattern)
}

func flagValue(args []string, name string) string {
	if i := slices.Index(args, name); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}
