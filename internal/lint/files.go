package lint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// migration is what a file's name says about when it runs.
type migration struct {
	version []string // its numbers, without leading zeros; nil if it has none
	down    bool     // it reverses the migration of that version
}

var (
	versioned = regexp.MustCompile(`^(?i)([vu]?)(\d+(?:[._]\d+)*)`)
	reversal  = regexp.MustCompile(`(?i)(^|\.)down\.[cs]ql$`)
	// sqlMigration matches golang-migrate's names, which end in .sql for Cassandra too.
	sqlMigration = regexp.MustCompile(`(?i)\.(up|down)\.sql$`)
	digits       = regexp.MustCompile(`\d+`)
)

// migrationOf reads the names of golang-migrate (2_x.up.cql) and Flyway (V2_1__x.cql, U2_1__x.cql).
func migrationOf(path string) migration {
	name := filepath.Base(path)
	m := migration{down: reversal.MatchString(name)}
	match := versioned.FindStringSubmatch(name)
	if match == nil {
		return m
	}
	m.down = m.down || strings.EqualFold(match[1], "u") && strings.Contains(name, "__")
	for _, number := range digits.FindAllString(match[2], -1) {
		m.version = append(m.version, strings.TrimLeft(number, "0"))
	}
	return m
}

// compare puts a reversal right after its migration.
func (m migration) compare(other migration) int {
	byValue := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	order := slices.CompareFunc(m.version, other.version, byValue)
	switch {
	case order != 0 || m.down == other.down:
		return order
	case m.down:
		return 1
	}
	return -1
}

// ReadAll reads files, folders and - for stdin. Migrations of one folder that
// stand together, as a shell's * leaves them, are put in the order of their versions.
func ReadAll(paths []string, stdin io.Reader) ([]*Script, error) {
	files, err := Files(paths)
	if err != nil {
		return nil, err
	}
	scripts := make([]*Script, len(files))
	for i, file := range files {
		scripts[i], err = readFile(file, stdin)
		if err != nil {
			return nil, err
		}
	}
	for start := 0; start < len(scripts); {
		end := start + 1
		for end < len(scripts) && scripts[start].version != nil && scripts[end].version != nil && filepath.Dir(files[end]) == filepath.Dir(files[start]) {
			end++
		}
		slices.SortStableFunc(scripts[start:end], func(a, b *Script) int { return a.compare(b.migration) })
		start = end
	}
	return scripts, nil
}

// Files replaces each folder among paths with the scripts under it, and drops repeats.
func Files(paths []string) (files []string, err error) {
	seen := map[string]bool{}
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			found, err = scriptsUnder(path)
			if err != nil {
				return nil, err
			}
		}
		for _, file := range found {
			if !seen[filepath.Clean(file)] {
				seen[filepath.Clean(file)] = true
				files = append(files, file)
			}
		}
	}
	return files, nil
}

// ErrNoScripts completes the error for a folder with nothing to read.
var ErrNoScripts = errors.New("holds no .cql files")

func scriptsUnder(folder string) ([]string, error) {
	var files, sqlFiles []string
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case strings.EqualFold(filepath.Ext(name), ".cql"):
			files = append(files, filepath.Join(folder, name))
		case sqlMigration.MatchString(name) && filepath.Dir(name) == ".":
			sqlFiles = append(sqlFiles, filepath.Join(folder, name))
		}
		return err
	})
	if len(files) == 0 {
		files = sqlFiles
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s %w", folder, ErrNoScripts)
	}
	collate.New(language.Und, collate.Numeric).SortStrings(files)
	// Flyway runs its repeatable migrations last.
	isRepeatable := func(file string) bool { return strings.HasPrefix(filepath.Base(file), "R__") }
	repeatable := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !isRepeatable(file) })
	return append(slices.DeleteFunc(files, isRepeatable), repeatable...), err
}

func readFile(path string, stdin io.Reader) (*Script, error) {
	if path == "-" {
		return Read("stdin", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(path, file)
}
