package gocode

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// Load returns those of the packages that the patterns name which depend on a
// driver. It reads source and compiles nothing, and so needs no build cache.
func Load(ctx context.Context, patterns, tags []string) ([]Package, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	config := &packages.Config{
		Context: ctx,
		Mode:    packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps,
	}
	if len(tags) > 0 {
		config.BuildFlags = []string{"-tags=" + strings.Join(tags, ",")}
	}
	roots, err := load(config, patterns)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s matches no Go packages", strings.Join(patterns, " "))
	}
	usesDriver := map[*packages.Package]bool{}
	for pkg := range packages.Postorder(roots) {
		for _, imported := range pkg.Imports {
			usesDriver[pkg] = usesDriver[pkg] || usesDriver[imported] || slices.Contains(drivers, imported.PkgPath)
		}
	}
	roots = slices.DeleteFunc(roots, func(pkg *packages.Package) bool { return !usesDriver[pkg] })
	if len(roots) == 0 {
		return nil, nil
	}
	wanted, declarationsOnly := map[string]bool{}, map[string]bool{}
	for _, pkg := range roots {
		wanted[pkg.ID] = true
	}
	for pkg := range usesDriver {
		for _, file := range pkg.GoFiles {
			declarationsOnly[file] = !wanted[pkg.ID]
		}
	}

	config.Mode |= packages.NeedCompiledGoFiles | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo
	config.ParseFile = func(fset *token.FileSet, name string, source []byte) (*ast.File, error) {
		if !declarationsOnly[name] {
			return parser.ParseFile(fset, name, source, parser.ParseComments|parser.SkipObjectResolution)
		}
		return parseDeclarations(fset, name, source)
	}
	typed, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, err
	}
	var loaded []Package
	for _, pkg := range typed {
		if !wanted[pkg.ID] {
			continue
		}
		if len(pkg.Errors) > 0 {
			return nil, fmt.Errorf("%s does not compile: %w", pkg.PkgPath, pkg.Errors[0])
		}
		loaded = append(loaded, Package{pkg.Fset, pkg.Syntax, pkg.Types, pkg.TypesInfo})
	}
	return loaded, nil
}

// load lists packages, and fails on the first that is missing or broken.
func load(config *packages.Config, patterns []string) ([]*packages.Package, error) {
	roots, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, err
	}
	for pkg := range packages.Postorder(roots) {
		if len(pkg.Errors) > 0 {
			return nil, errors.New(strings.TrimPrefix(pkg.Errors[0].Error(), "-: "))
		}
	}
	return roots, nil
}

// parseDeclarations drops the bodies of functions, whose checking would take most
// of the time. The imports that then go unused are errors only in that package.
func parseDeclarations(fset *token.FileSet, name string, source []byte) (*ast.File, error) {
	file, err := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
	if err != nil {
		return file, err
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			function.Body.List = []ast.Stmt{&ast.ForStmt{Body: &ast.BlockStmt{}}} // it needs no return
		}
	}
	return file, nil
}
