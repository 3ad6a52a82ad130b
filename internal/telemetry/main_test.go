package telemetry_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.DriverLeaks()...) }

const secret = "hunter2secret"

var must = testkit.Must

// sdk is the real SDK, keeping what it is given. When its test ends, it looks for the secret in all of that.
type sdk struct {
	tracers *sdktrace.TracerProvider
	meters  *sdkmetric.MeterProvider
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
	taken   int
}

func newSDK(t *testing.T) *sdk {
	s := &sdk{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	s.tracers, s.meters = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans)), sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	t.Cleanup(func() {
		var all []string
		for _, span := range s.spans.Ended() {
			all = append(all, show(span))
		}
		for point := range s.points(t) {
			all = append(all, point)
		}
		for _, text := range all {
			if strings.Contains(text, secret) {
				t.Errorf("the secret is in %s", text)
			}
		}
	})
	return s
}

func (s *sdk) use(cfg *driver.ClusterConfig) {
	cfg.TracerProvider, cfg.MeterProvider = s.tracers, s.meters
}

// take returns the spans that have ended since the last call.
func (s *sdk) take() []sdktrace.ReadOnlySpan {
	spans := s.spans.Ended()[s.taken:]
	s.taken += len(spans)
	return spans
}

func showAttributes(attrs []attribute.KeyValue) (text string) {
	for _, attr := range attrs {
		text += fmt.Sprintf("%s=%v|", attr.Key, attr.Value.AsInterface())
	}
	return "|" + text
}

// show returns all of a span as fields between bars.
func show(span sdktrace.ReadOnlySpan) string {
	text := fmt.Sprintf("|name=%s|kind=%s|status=%s|%s", span.Name(), span.SpanKind(), span.Status().Code, span.Status().Description)
	text += showAttributes(span.Attributes())
	for _, event := range span.Events() {
		text += "event=" + event.Name + showAttributes(event.Attributes)
	}
	return text
}

func has(text string, fields ...string) bool {
	for _, field := range fields {
		if !strings.Contains(text, "|"+field+"|") {
			return false
		}
	}
	return true
}

// expect checks that exactly one span has ended, with those fields.
func (s *sdk) expect(t *testing.T, fields ...string) sdktrace.ReadOnlySpan {
	t.Helper()
	spans := s.take()
	if len(spans) != 1 {
		t.Fatalf("%d spans ended, want one with %q", len(spans), fields)
	}
	if !has(show(spans[0]), fields...) {
		t.Errorf("%s\nlacks one of %q", show(spans[0]), fields)
	}
	return spans[0]
}

// points returns each series with its value: for rows their sum, and for durations their count.
func (s *sdk) points(t *testing.T) map[string]int64 {
	var collected metricdata.ResourceMetrics
	must(t, s.reader.Collect(context.Background(), &collected))
	points := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(set attribute.Set, n int64) { points["|"+m.Name+showAttributes(set.ToSlice())] = n }
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Sum)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			}
		}
	}
	return points
}

func (s *sdk) expectTotal(t *testing.T, want int64, fields ...string) {
	t.Helper()
	var total int64
	points := s.points(t)
	for point, n := range points {
		if has(point, fields...) {
			total += n
		}
	}
	if total != want {
		t.Errorf("%q totals %d, want %d, in %v", fields, total, want, points)
	}
}

func connect(t *testing.T, hosts []string, keyspace string, changes ...func(*driver.ClusterConfig)) *driver.Session {
	cfg := driver.NewCluster(hosts...)
	cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout, cfg.ProtoVersion, cfg.Policy = keyspace, testkit.Timeout, testkit.Timeout, 4, testkit.Quiet()
	cfg.NumConns = 1
	for _, change := range changes {
		change(cfg)
	}
	session, err := cfg.CreateSession()
	must(t, err)
	t.Cleanup(pool.CloseIdle)
	t.Cleanup(session.Close)
	return session
}

func onStandIn(t *testing.T, changes ...func(*driver.ClusterConfig)) (*standin.Cluster, *driver.Session) {
	cluster := standin.New(t, standin.Config{})
	must(t, cluster.Exec("CREATE KEYSPACE ks", "CREATE TABLE ks.items (id int PRIMARY KEY, v text)"))
	return cluster, connect(t, cluster.Hosts, "ks", append(changes, func(cfg *driver.ClusterConfig) { cfg.Port = cluster.Port })...)
}
