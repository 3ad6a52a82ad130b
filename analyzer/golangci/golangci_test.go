package golangci

import (
	"testing"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestThePluginTakesItsSettings(t *testing.T) {
	dir, cleanup, err := analysistest.WriteFiles(map[string]string{
		"github.com/gocql/gocql/gocql.go": "package gocql\ntype Session struct{}\nfunc (*Session) Query(string, ...any) {}",
		"shop/shop.go": `package shop
import "github.com/gocql/gocql"
func f(s *gocql.Session) {
	s.Query("SELECT nothing FROM users") // want "users has no column nothing"
}`,
	})
	testkit.Must(t, err)
	defer cleanup()
	open, err := register.GetPlugin("cqlguard")
	testkit.Must(t, err)
	if _, err := open(map[string]any{"shema": "x"}); err == nil {
		t.Error("a misspelt setting was taken")
	}
	// The path starts at the module's root.
	plugin, err := open(map[string]any{"schema": []string{"internal/gocode/testdata/schema.cql"}})
	testkit.Must(t, err)
	analyzers, err := plugin.BuildAnalyzers()
	testkit.Must(t, err)
	analysistest.Run(t, dir, analyzers[0], "shop")
}
