package layout_test

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

const maxPackageLines = 2000

func TestNoInternalPackageOutgrowsOneReading(t *testing.T) {
	root, lines := os.DirFS("../../.."), map[string]int{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		dir := path.Dir(name)
		switch {
		case err != nil:
			return err
		case name == "internal/cql", name == "internal/test":
			return fs.SkipDir
		case !strings.Contains("/"+dir+"/", "/internal/"), path.Ext(name) != ".go", strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		lines[dir] += bytes.Count(source, []byte("\n"))
		return err
	})
	if err != nil || lines["internal/engine"] == 0 {
		t.Fatalf("counted %v: %v", lines, err)
	}
	for dir, count := range lines {
		if count > maxPackageLines {
			t.Errorf("%s has %d lines without its tests; split it to stay within %d", dir, count, maxPackageLines)
		}
	}
}
