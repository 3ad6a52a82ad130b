// Package golangci registers the analyzer as a module plugin of golangci-lint,
// under the name cqlguard. Its settings are those of analyzer.Config.
package golangci

import (
	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/cqlguard/cqlguard/analyzer"
)

func init() {
	register.Plugin("cqlguard", func(settings any) (register.LinterPlugin, error) {
		config, err := register.DecodeSettings[analyzer.Config](settings)
		return plugin{config}, err
	})
}

type plugin struct{ config analyzer.Config }

func (p plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	return []*analysis.Analyzer{analyzer.New(p.config)}, nil
}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }
