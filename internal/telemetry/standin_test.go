package telemetry_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/pool"
	"github.com/cqlguard/cqlguard/scan"
)

const read, write = "SELECT v FROM items WHERE id = ?", "UPDATE items SET v = ? WHERE id = ?"

func TestProvidersBelongToTheSession(t *testing.T) {
	own, global := newSDK(t), newSDK(t)
	cluster, plain := onStandIn(t)
	samePort := func(cfg *driver.ClusterConfig) { cfg.Port = cluster.Port }
	explicit := connect(t, cluster.Hosts, "ks", samePort, own.use)
	off := connect(t, cluster.Hosts, "ks", samePort, func(cfg *driver.ClusterConfig) { cfg.Policy.Disable = []guard.Feature{guard.Telemetry} })
	must(t, plain.Query(read, 1).Exec())

	tracers, meters := otel.GetTracerProvider(), otel.GetMeterProvider()
	defer otel.SetTracerProvider(tracers)
	defer otel.SetMeterProvider(meters)
	otel.SetTracerProvider(global.tracers)
	otel.SetMeterProvider(global.meters)
	for _, session := range []*driver.Session{plain, explicit, off} {
		must(t, session.Query(read, 1).Exec())
	}
	for _, s := range []*sdk{own, global} {
		s.expect(t, "name=SELECT items")
		s.expectTotal(t, 1, "db.client.operation.duration")
		s.expectTotal(t, 3, "cqlguard.sessions", "db.namespace=ks")
	}
	stats := pool.Stats()
	if len(stats) != 1 {
		t.Fatalf("%d sets of connections", len(stats))
	}
	own.expectTotal(t, 3+1, "cqlguard.connections") // with the control connection
}

func TestRetriesAndBreakersAreEvents(t *testing.T) {
	s := newSDK(t)
	cluster, session := onStandIn(t, s.use, func(cfg *driver.ClusterConfig) { cfg.Policy.Breaker.MinRequests = 1 })
	var failures atomic.Int32
	cluster.Intercept(func(r standin.Request) (f standin.Fault) {
		if (r.Kind == standin.Read || r.Kind == standin.Write) && failures.Add(-1) >= 0 {
			f.Err = &standin.Error{Code: standin.ErrOverloaded.Code, Message: secret}
		}
		return f
	})
	failures.Store(1)
	must(t, session.Query(read, 1).Exec())
	s.expect(t, "status=Unset", "event=cqlguard.retry", "error.type=4097", "cqlguard.attempts=2", "event=cqlguard.breaker", "cqlguard.breaker.kind=node")
	s.expectTotal(t, 1, "cqlguard.retries", "error.type=4097")

	failures.Store(1)
	if session.Query(write, secret, 1).Exec() == nil {
		t.Fatal("the write succeeded")
	}
	s.expect(t, "status=Error", "cqlguard.breaker.kind=writes", "cqlguard.breaker.state=open", "cqlguard.rule=breaker-open")
	s.expectTotal(t, 2, "cqlguard.breaker.state", "cqlguard.breaker.subject=ks.items")
}

func TestBulkWrites(t *testing.T) {
	s := newSDK(t)
	_, session := onStandIn(t, s.use)
	w, err := batch.NewWriter(session, batch.Config{})
	must(t, err)
	for id := range 100 {
		must(t, w.Write(t.Context(), write, secret, id))
	}
	must(t, w.Close(t.Context()))
	written, spans := int64(0), s.take()
	for _, span := range spans {
		size := int64(1)
		for _, attr := range span.Attributes() {
			if attr.Key == "db.operation.batch.size" {
				size = attr.Value.AsInt64()
			}
		}
		written += size
	}
	if written != 100 {
		t.Errorf("spans account for %d of 100 writes", written)
	}
	s.expectTotal(t, int64(len(spans)), "db.client.operation.duration", "db.collection.name=items")
}

func TestAScanIsOneOperationWithFewChildren(t *testing.T) {
	s := newSDK(t)
	cluster, session := onStandIn(t, s.use)
	const rows = 300
	for id := range rows {
		must(t, cluster.Exec(fmt.Sprintf("INSERT INTO ks.items (id, v) VALUES (%d, '%s')", id, secret)))
	}
	// Unchanged code is split only while it waits longer for rows than it works on them.
	cluster.Intercept(func(standin.Request) standin.Fault { return standin.Fault{Delay: 10 * time.Millisecond} })
	for name, readAll := range map[string]func() error{
		"package scan": func() error {
			return scan.Each(t.Context(), session, "items", scan.Config{PageSize: 5}, func(*scan.Row) error { return nil })
		},
		"unchanged code": func() error {
			_, err := session.Query("SELECT v FROM items").PageSize(5).Iter().SliceMap()
			return err
		},
	} {
		must(t, readAll())
		testkit.Eventually(t, "all spans have ended", func() bool { return len(s.spans.Started()) == len(s.spans.Ended()) })
		spans := s.take()
		root := spans[slices.IndexFunc(spans, func(span sdktrace.ReadOnlySpan) bool { return !span.Parent().IsValid() })]
		if !has(show(root), "name=SELECT items", "status=Unset", fmt.Sprint("db.response.returned_rows=", rows)) || len(spans) != 1+16 {
			t.Errorf("%s: %d spans under %s", name, len(spans)-1, show(root))
		}
		for _, span := range spans {
			if span != root && span.Parent().SpanID() != root.SpanContext().SpanID() {
				t.Errorf("%s: not under the scan: %s", name, show(span))
			}
		}
	}
	s.expectTotal(t, 2, "db.client.operation.duration")
	s.expectTotal(t, 2*rows, "db.client.response.returned_rows")
}

func TestMissingTablesMakeNoSeries(t *testing.T) {
	s := newSDK(t)
	_, session := onStandIn(t, s.use)
	_ = session.Query("SELECT v FROM nowhere WHERE id = 1").Exec()
	before := len(s.points(t))
	for i := range 20 {
		_ = session.Query(fmt.Sprintf("SELECT v FROM nowhere%d WHERE id = 1", i)).Exec()
	}
	if after := len(s.points(t)); after != before || len(s.take()) != 21 {
		t.Errorf("%d series became %d", before, after)
	}
}

func BenchmarkNoProvider(b *testing.B) {
	source := telemetry.NewSource(telemetry.Providers{}, nil)
	for b.Loop() {
		if source.Recorder() != nil {
			b.Fatal("there is a provider")
		}
	}
}
