package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
)

func TestEachCallIsOneSpanWithoutItsValues(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	providers := telemetry.Providers{Tracer: trace.NewTracerProvider(trace.WithSpanProcessor(recorder))}
	run(t, fakelink.Config{Providers: providers}, func(t *testing.T, c *fakelink.Cluster) {
		const update = "UPDATE t SET v = 'secret' WHERE k = 1"
		c.Warm(update)
		for _, test := range []struct {
			call  *engine.Call
			name  string
			fails bool
		}{
			{c.Query("SELECT v FROM t WHERE k = 1 AND v = 'secret'"), "SELECT", false}, // at its second attempt
			{c.Query(update), "UPDATE", true},
			{c.Batch(fakelink.Statement(update), fakelink.Statement(write, 2)), "BATCH", true},
			{c.Query("ALTER TABLE t WITH comment = 'secret'"), "ALTER TABLE", true},
			{c.Query("UPSERT 'secret'"), "", true},
			{c.Query("USE secret"), "", true},
		} {
			recorder.Reset()
			c.Script(fakelink.Execute, fakelink.Replies(fakelink.Fail(fault.CodeUnavailable, "it quotes a secret")))
			c.Do(test.call)
			spans := tracetest.SpanStubsFromReadOnlySpans(recorder.Ended())
			if len(spans) != 1 {
				t.Fatalf("%s: %d spans", test.call.Statements[0].Text, len(spans))
			}
			span := spans[0]
			shown := fmt.Sprint(span.Name, span.Attributes, span.Events, span.Status)
			if !strings.HasPrefix(span.Name, test.name) || (span.Status.Code == codes.Error) != test.fails || strings.Contains(shown, "secret") {
				t.Errorf("%s: %s", test.call.Statements[0].Text, shown)
			}
		}
	})
}
