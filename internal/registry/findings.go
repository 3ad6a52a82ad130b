package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// checkRequest applies the rules that need no connection.
func checkRequest(r Request, h *handle) error {
	ctx := context.Background()
	if err := h.guard.Report(ctx, rule.ConnectionsPerHost, "", int64(r.ConnectionsPerHost), "NumConns is high"); err != nil {
		return err
	}
	mu.Lock()
	recent := churn.recent(r.Contacts, h.opened)
	mu.Unlock()
	if recent <= churnLimit {
		return nil
	}
	return h.guard.Report(ctx, rule.SessionChurn, "", 0, churnDetail)
}

var churnDetail = fmt.Sprintf("more than %d sessions were opened and closed within %v", churnLimit, churnWindow)

// duplicate is an earlier set of connections to the same cluster.
type duplicate struct {
	opener      *handle
	differences []string
}

// findDuplicate is called with mu held. Seeds can differ for one cluster, so it compares the nodes behind them.
func (s *set) findDuplicate() *duplicate {
	var first *set
	for other := range sets {
		if other != s && other.connected && !other.retired && len(other.handles) > 0 &&
			(first == nil || other.opener.opened.Before(first.opener.opened)) &&
			other.cluster.Alive() && sameCluster(s.cluster.Topology, other.cluster.Topology) {
			first = other
		}
	}
	if first == nil {
		return nil
	}
	return &duplicate{first.opener, s.identity.Differences(first.identity)}
}

func sameCluster(a, b *topology.Topology) bool {
	members := a.Members()
	return slices.ContainsFunc(b.Members(), func(member string) bool { return slices.Contains(members, member) })
}

func (s *set) reportDuplicate(h *handle) error {
	mu.Lock()
	duplicate := s.duplicate
	mu.Unlock()
	if duplicate == nil {
		return nil
	}
	cause := "the policy turns sharing off"
	if len(duplicate.differences) > 0 {
		cause = "these differ or cannot be compared: " + strings.Join(duplicate.differences, ", ")
	}
	detail := fmt.Sprintf("the process already has connections to this cluster, opened at %s, and %s", duplicate.opener.callSite(), cause)
	return h.guard.Report(context.Background(), rule.DuplicateCluster, "", 0, detail)
}

func (h *handle) callSite() string { return h.guard.CallSite(&h.stack) }
