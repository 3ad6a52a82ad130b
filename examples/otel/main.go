// Command otel traces a few requests to a real Cassandra. It exports spans and
// metrics over OTLP/HTTP if OTEL_EXPORTER_OTLP_ENDPOINT is set, and otherwise
// prints the trace:
//
//	go run -C examples/otel .
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

// email is in every request below, and in nothing that is exported.
const email = "private@example.com"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	cluster, err := testcluster.Join(ctx, testcluster.Options{Nodes: 3, Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer cluster.Close()
	cfg := gocql.NewCluster(cluster.Hosts()...)
	cfg.Port, cfg.Timeout = cluster.Port(), time.Minute
	session, err := cfg.CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()

	keyspace := "otel_" + strings.ToLower(rand.Text()[:10])
	if err := session.Query("CREATE KEYSPACE " + keyspace + " WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}").Exec(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Query("DROP KEYSPACE "+keyspace).Exec()) }()
	if err := session.Query("CREATE TABLE " + keyspace + ".users (id int PRIMARY KEY, email text)").Exec(); err != nil {
		return err
	}

	// Nothing tells the session of the providers: it finds the global ones.
	shutdown, err := installProviders(ctx, out)
	if err != nil {
		return err
	}
	return errors.Join(signUp(ctx, session, keyspace+".users"), shutdown(ctx))
}

func signUp(ctx context.Context, session *gocql.Session, users string) error {
	ctx, span := otel.Tracer("shop").Start(ctx, "sign up")
	defer span.End()

	var id int
	err := session.Query("SELECT id FROM "+users+" WHERE email = ? ALLOW FILTERING", email).WithContext(ctx).Scan(&id)
	if !errors.Is(err, gocql.ErrNotFound) {
		return fmt.Errorf("looking for an earlier user: %w", err)
	}
	if err := session.Query("INSERT INTO " + users + " (id, email) VALUES (1, '" + email + "')").WithContext(ctx).Exec(); err != nil {
		return err
	}
	// The server refuses this and quotes the address. The span has only the error's code.
	_ = session.Query("SELECT email FROM " + users + " WHERE id = '" + email + "'").WithContext(ctx).Exec()
	return nil
}

func installProviders(ctx context.Context, out io.Writer) (shutdown func(context.Context) error, err error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == "" {
		tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(&tree{out: out}))
		otel.SetTracerProvider(tracers)
		return tracers.Shutdown, nil
	}
	spans, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	metrics, err := otlpmetrichttp.New(ctx)
	if err != nil {
		return nil, err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
	otel.SetTracerProvider(tracers)
	otel.SetMeterProvider(meters)
	return func(ctx context.Context) error { return errors.Join(tracers.Shutdown(ctx), meters.Shutdown(ctx)) }, nil
}
