package check

import (
	"os"
	"path/filepath"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/baseline"
	"github.com/cqlguard/cqlguard/internal/callsite"
)

// withBaseline reads the policy's baseline into new settings. A relative path
// starts at the folder of the policy file, if there is one.
func withBaseline(s *Settings, policyFile string) (*Settings, error) {
	if s.policy.Baseline == "" {
		return s, nil
	}
	s.BaselineFile = s.policy.Baseline
	if !filepath.IsAbs(s.BaselineFile) {
		s.BaselineFile = filepath.Join(filepath.Dir(policyFile), s.BaselineFile)
	}
	var err error
	s.Baseline, err = baseline.Read(s.BaselineFile)
	if err != nil {
		return nil, &guard.PolicyError{File: policyFile, Key: "baseline", Err: err}
	}
	return s, nil
}

func (r *run) entry(about *subject, name guard.Rule) baseline.Entry {
	entry := baseline.Entry{Rule: string(name), Function: baseline.Function(callsite.FunctionOf(r.ctx, r.Settings().policy.Helpers))}
	if about.plan != nil {
		entry.Statement = about.plan.baselineText()
	}
	return entry
}

// accepted reports whether the baseline holds a finding. Lint consults the baseline itself.
func (r *run) accepted(about *subject, name guard.Rule) bool {
	known := r.Settings().Baseline
	return len(known) > 0 && r.collect == nil && known[r.entry(about, name)]
}

// offer returns nil unless tests are writing a baseline.
func (r *run) offer(about *subject, name guard.Rule) *baseline.Offer {
	if os.Getenv(baseline.WriteEnv) == "" {
		return nil
	}
	return &baseline.Offer{Entry: r.entry(about, name)}
}
