// Package baseline reads and writes the file of accepted findings, which lint,
// the runtime and guardtest share.
package baseline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gofrs/flock"
)

const (
	header  = "cqlguard baseline"
	version = "1"
	legend  = "# Accepted findings: rule, function or file, statement. Delete a line to hear of it again."
	// absent stands in the file for a field that is empty.
	absent  = "-"
	maxSize = 16 << 20
)

var ruleName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// Set holds accepted findings. The nil Set is empty.
type Set map[Entry]bool

// Read reads a baseline of at most 16 MiB. An empty file accepts nothing.
func Read(path string) (Set, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func parse(name string, data []byte) (Set, error) {
	switch {
	case len(data) > maxSize:
		return nil, fmt.Errorf("%s: the file is larger than 16MiB", name)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return nil, fmt.Errorf("%s: the file is not in UTF-8; save it so", name)
	}
	text := strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(string(data))
	set, begun := Set{}, false
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		var err error
		switch {
		case len(fields) == 0 || strings.HasPrefix(fields[0], "#"):
		case !begun:
			begun = true
			err = checkHeader(fields)
		default:
			err = set.addLine(fields)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
	}
	return set, nil
}

func checkHeader(fields []string) error {
	switch {
	case len(fields) != 3 || !strings.EqualFold(fields[0]+" "+fields[1], header):
		return fmt.Errorf("a baseline starts with the line %q", header+" "+version)
	case fields[2] != version:
		return fmt.Errorf("this release reads version %s of the baseline, not %.8s", version, fields[2])
	}
	return nil
}

func (s Set) addLine(fields []string) error {
	rule := strings.ToLower(fields[0])
	switch {
	case strings.HasPrefix(rule, "<<<<<<<"):
		return errors.New("a merge conflict starts here; keep the lines of both sides")
	case len(fields) < 3 || !ruleName.MatchString(rule):
		return errors.New("expected a rule, a function and a statement, with spaces between them")
	}
	present := func(field string) string {
		if field == absent {
			return ""
		}
		return field
	}
	s[Entry{rule, present(fields[1]), present(normalise(strings.Join(fields[2:], " ")))}] = true
	return nil
}

func (s Set) format() []byte {
	var lines []string
	for e := range s {
		lines = append(lines, e.Rule+" "+cmp.Or(e.Function, absent)+" "+cmp.Or(e.Statement, absent)+"\n")
	}
	slices.Sort(lines)
	return []byte(header + " " + version + "\n" + legend + "\n" + strings.Join(lines, ""))
}

// Add puts entries into the file, which it creates if need be, and returns how
// many were new. Processes may add to one file at the same time.
func Add(path string, entries Set) (added int, err error) {
	// Locking the file itself leaves nothing beside it in the repository.
	lock := flock.New(path, flock.SetPermissions(0o644))
	if err := lock.Lock(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	set, err := Read(path)
	if err != nil {
		return 0, err
	}
	before := len(set)
	maps.Copy(set, entries)
	return len(set) - before, os.WriteFile(path, set.format(), 0o644)
}
