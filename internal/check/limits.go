package check

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/server"
)

const (
	// never is a threshold that nothing passes.
	never = math.MaxInt64
	// unbounded passes every other threshold. It is the measure of a rule without a unit.
	unbounded = math.MaxInt64
)

// threshold holds the measures above which a rule fires and rejects, so fire <= reject.
type threshold struct{ fire, reject int64 }

func (t threshold) stricter(other threshold) threshold {
	return threshold{min(t.fire, other.fire), min(t.reject, other.reject)}
}

// limits are the thresholds for one table on one kind of server.
type limits struct {
	kind    server.Kind
	builtin []threshold // by rule.Index
	custom  map[guard.Rule]threshold
	// unloggedPartitions stands in for batch-partitions in a batch that is not logged.
	unloggedPartitions threshold
	// harmless is a size up to which no value can break a rule about one column.
	harmless int
}

func (l *limits) of(r *rule.Rule) threshold { return l.builtin[r.Index] }

// limitsKey names the patterns that match, so any number of tables share a few limits.
type limitsKey struct {
	kind     server.Kind
	patterns string
}

func (s *Settings) limitsFor(kind server.Kind, keyspace, table string) *limits {
	keyspace, table = strings.ToLower(keyspace), strings.ToLower(table)
	layers := append(make([]guard.Rules, 0, 4), s.policy.Rules)
	var matched []byte
	for i := range s.patterns {
		if p := &s.patterns[i]; len(p.Rules) > 0 && p.matches(keyspace, table) {
			layers, matched = append(layers, p.Rules), binary.AppendUvarint(matched, uint64(i))
		}
	}
	key := limitsKey{kind, string(matched)}
	l, ok := s.limits.Load(key)
	if !ok {
		l, _ = s.limits.LoadOrStore(key, s.newLimits(kind, layers))
	}
	return l.(*limits)
}

func (s *Settings) newLimits(kind server.Kind, layers []guard.Rules) *limits {
	l := &limits{kind: kind, custom: map[guard.Rule]threshold{}}
	for _, r := range rule.All {
		t := resolve(guard.Rule(r.Name), r.DefaultLimit(kind), s.policy.Strict, layers)
		if !r.AppliesTo(kind) {
			t = threshold{never, never}
		} else if r.Late {
			t.reject = never
		}
		l.builtin = append(l.builtin, t)
	}
	for _, custom := range s.policy.Custom {
		l.custom[custom.Name] = resolve(custom.Name, 0, s.policy.Strict, layers)
	}
	l.unloggedPartitions = l.of(rule.BatchPartitions)
	if kind != server.Cassandra {
		l.unloggedPartitions = resolve(guard.BatchPartitions, rule.UnloggedYCQLPartitions, s.policy.Strict, layers)
	}
	const leastPerItem = 4 // its length prefix
	l.harmless = int(min(l.of(rule.ColumnSize).fire, l.of(rule.CollectionSize).fire, l.of(rule.CollectionItemSize).fire,
		leastPerItem*min(l.of(rule.CollectionItems).fire, math.MaxInt32), math.MaxInt32))
	return l
}

// resolve applies each layer's setting of one rule in turn.
func resolve(name guard.Rule, limit int64, strict bool, layers []guard.Rules) threshold {
	action, reject := guard.Warn, int64(never)
	if strict {
		action = guard.Reject
	}
	for _, layer := range layers {
		setting := layer[name]
		if setting.Action != "" {
			action, reject = setting.Action, never
		}
		if n, set := setting.Warn.Value(); set {
			limit = n
			if action == guard.Off {
				action = guard.Warn
			}
		}
		if n, set := setting.Reject.Value(); set {
			action, reject = guard.Warn, n
		}
	}
	switch action {
	case guard.Off:
		return threshold{never, never}
	case guard.Reject:
		return threshold{limit, limit}
	}
	return threshold{min(limit, reject), reject}
}
