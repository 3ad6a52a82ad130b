package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/cqlguard/cqlguard/analyzer"
)

// calledByVet reports whether the arguments are those that go vet gives its -vettool.
func calledByVet(args []string) bool {
	if len(args) == 0 || !strings.HasPrefix(args[0], "-") && len(args) > 1 {
		return false
	}
	return args[0] == "-V=full" || args[0] == "-flags" || strings.HasSuffix(args[len(args)-1], "vet.cfg")
}

// vet speaks go vet's protocol.
func vet(args []string, out io.Writer) error {
	if args[0] == "-V=full" {
		return printToolID(out)
	}
	unitchecker.Main(analyzer.New(analyzer.Config{}))
	return nil
}

// printToolID covers the schema, policy and baseline, since go vet keeps a
// package's findings for as long as its source and this line stay the same.
func printToolID(out io.Writer) error {
	files, err := analyzer.Config{}.Inputs()
	if err != nil {
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	digest := sha256.New()
	for _, file := range append(files, executable) {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(digest, "%q %x\n", file, sha256.Sum256(data))
	}
	_, err = fmt.Fprintf(out, "cqlguard version devel buildID=%x\n", digest.Sum(nil))
	return err
}
