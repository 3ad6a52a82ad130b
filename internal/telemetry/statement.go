package telemetry

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.34.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	maxSummary = 255
	maxText    = 4096
)

// Target is what a statement does, and to what. Any field can be empty.
type Target struct{ Operation, Keyspace, Table string }

func (t Target) attributes() []attribute.KeyValue {
	return withText([]attribute.KeyValue{semconv.DBSystemNameCassandra},
		semconv.DBOperationName(t.Operation), semconv.DBNamespace(t.Keyspace), semconv.DBCollectionName(t.Table))
}

// clone lets go of the statement's text, of which the names are parts.
func (t Target) clone() Target {
	return Target{t.Operation, strings.Clone(t.Keyspace), strings.Clone(t.Table)}
}

// Statement is how a statement or batch is shown. It is immutable.
type Statement struct {
	target Target
	text   string
	exists bool

	name   string
	start  []trace.SpanStartOption
	series *series
}

// Describe returns a statement whose text holds no literal. Metrics name its
// table only if that exists, so that mistakes cannot use up the series.
func Describe(t Target, text string, exists bool) *Statement {
	return describe(t, text, exists)
}

func describe(t Target, text string, exists bool, more ...attribute.KeyValue) *Statement {
	t.Keyspace, t.Table = cut(t.Keyspace, maxSummary), cut(t.Table, maxSummary)
	s := &Statement{target: t, text: cut(text, maxText), exists: exists}
	summary := cut(strings.TrimSpace(t.Operation+" "+t.Table), maxSummary)
	s.name = cmp.Or(summary, t.Keyspace, "cassandra")
	attrs := withText(append(t.attributes(), more...), semconv.DBQuerySummary(summary), semconv.DBQueryText(s.text))
	s.start = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(slices.Clip(attrs)...)}
	if !exists {
		t.Table = ""
	}
	s.series = seriesOf(t)
	return s
}

// Batch returns a batch of entries, shown with what they have in common. Verb
// is BATCH or TRANSACTION, and keyspace is shown if they have none in common.
func Batch(verb, keyspace string, entries []*Statement) *Statement {
	if len(entries) == 1 {
		return entries[0]
	}
	shared, exists := Target{Keyspace: keyspace}, true
	var texts []string
	size := 0
	for i, entry := range entries {
		t := entry.target
		if i == 0 {
			shared = t
		}
		if t.Operation != shared.Operation {
			shared.Operation = ""
		}
		if t.Keyspace != shared.Keyspace {
			shared.Keyspace, shared.Table = keyspace, ""
		}
		if t.Table != shared.Table {
			shared.Table = ""
		}
		exists = exists && entry.exists
		if size < maxText && entry.text != "" && !slices.Contains(texts, entry.text) {
			texts, size = append(texts, entry.text), size+len(entry.text)
		}
	}
	shared.Operation = strings.TrimSpace(verb + " " + shared.Operation)
	return describe(shared, strings.Join(texts, "; "), exists, semconv.DBOperationBatchSize(len(entries)))
}

// cut also mends broken UTF-8, for which an exporter would drop all the spans it holds.
func cut(text string, limit int) string {
	if len(text) > limit {
		text = strings.Clone(text[:limit])
	}
	return strings.ToValidUTF8(text, "")
}
