package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/gocode"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/rule"
)

// splitPaths tells CQL files and folders from patterns of Go packages. A folder
// is a package if it holds Go files and no scripts.
func splitPaths(paths []string) (files, patterns []string) {
	for _, path := range paths {
		if strings.HasSuffix(path, "...") || filepath.Ext(path) == ".go" {
			patterns = append(patterns, path)
			continue
		}
		entries, _ := os.ReadDir(path) // anything else is reported when it is read as a file
		if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) == ".go" }) {
			files = append(files, path)
			continue
		}
		if _, err := lint.Files([]string{path}); !errors.Is(err, lint.ErrNoScripts) {
			files = append(files, path)
			continue
		}
		if !filepath.IsAbs(path) {
			path = "./" + filepath.ToSlash(path)
		}
		patterns = append(patterns, path)
	}
	return files, patterns
}

// checkGo adds the findings in Go packages to a report.
func checkGo(linter *lint.Linter, packages []gocode.Package, report *lint.Report) error {
	var findings []gocode.Finding
	created := map[string]bool{}
	for _, pkg := range packages {
		result := gocode.Check(linter, pkg)
		findings = append(findings, result.Findings...)
		report.Statements += result.Statements
		for _, name := range result.Creates {
			created[name] = true
		}
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	for _, f := range findings {
		// One package may create the tables that another uses.
		if f.Rule == rule.Undefined.Name && created[f.Table[strings.LastIndexByte(f.Table, '.')+1:]] {
			continue
		}
		if relative, err := filepath.Rel(dir, f.File); err == nil && filepath.IsLocal(relative) {
			f.File = relative
		}
		report.Problems = append(report.Problems, f.Problem)
	}
	return nil
}
