package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

func check(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in\n%s", want, output)
		}
	}
	if strings.Contains(output, email) {
		t.Errorf("the address is in\n%s", output)
	}
}

func TestOTLPRoundTrip(t *testing.T) {
	testcluster.Shared(t)
	var mu sync.Mutex
	var received strings.Builder
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message proto.Message = new(tracepb.TracesData)
		if r.URL.Path == "/v1/metrics" {
			message = new(metricspb.MetricsData)
		}
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, message)
		}
		if err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		received.WriteString(protojson.Format(message))
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	if err := run(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	check(t, received.String(), "SELECT users", "INSERT users", "SPAN_KIND_CLIENT", "STATUS_CODE_ERROR", "8704", "allow-filtering",
		"db.client.operation.duration", "db.client.response.returned_rows", "cqlguard.findings", "cqlguard.requests",
		"cqlguard.sessions", "cqlguard.connections", "cqlguard.breaker.state")
}

func TestTheTreeIsPrintedWithoutAnEndpoint(t *testing.T) {
	testcluster.Shared(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + out.String())
	check(t, out.String(), "sign up", "\n  INSERT users", "\n    ! cqlguard.finding", `error.type="8704"`)
}
