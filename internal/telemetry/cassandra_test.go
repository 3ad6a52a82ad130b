package telemetry_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestSpansOnCassandra(t *testing.T) {
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE users (id int, n int, name text, tags set<text>, PRIMARY KEY (id, n))")
	s := newSDK(t)
	session := connect(t, testkit.Hosts(t), keyspace, s.use, func(cfg *driver.ClusterConfig) {
		cfg.Policy.Rules = guard.Rules{guard.AllowFiltering: {Action: guard.Reject}}
		cfg.Policy.Collections = guard.InsertOnly
	})
	const insert, list = "INSERT INTO users (id, n, name) VALUES (?, ?, ?)", "SELECT name FROM users WHERE id = ?"
	batchOf := func(kind driver.BatchType, text string, id, count int) *driver.Batch {
		b := session.NewBatch(kind)
		for n := range count {
			b.Query(text, id, n, secret)
		}
		return b
	}
	paged := func() *driver.Query { return session.Query(list, 1).PageSize(2) }
	var name string

	t.Run("entry points", func(t *testing.T) {
		must(t, session.ExecuteBatch(batchOf(driver.UnloggedBatch, insert, 1, 5)))
		s.expect(t, "name=BATCH INSERT users", "db.operation.batch.size=5", "db.operation.name=BATCH INSERT", "db.collection.name=users")
		must(t, session.ExecuteBatch(batchOf(driver.LoggedBatch, insert, 2, 1)))
		s.expect(t, "name=INSERT users")

		ctx, parent := s.tracers.Tracer("test").Start(t.Context(), "parent")
		must(t, session.Query("/* "+secret+" */ SELECT name FROM users WHERE id = 2 AND n = 0").WithContext(ctx).Scan(&name))
		span := s.expect(t, "name=SELECT users", "kind=client", "status=Unset", "db.system.name=cassandra", "db.namespace="+keyspace,
			"db.query.summary=SELECT users", "db.response.returned_rows=1", "cassandra.consistency.level=quorum", "cassandra.page.size=5000",
			"cassandra.query.idempotent=true", "cassandra.coordinator.dc=datacenter1", "db.query.text=SELECT name FROM users WHERE id = ? AND n = ?")
		if span.Parent().SpanID() != parent.SpanContext().SpanID() {
			t.Error("the span is not under the caller's")
		}
		must(t, session.Query("UPDATE users SET name = '"+secret+"' WHERE id = 2 AND n = 0").Exec())
		s.expect(t, "name=UPDATE users")
		must(t, session.Query(list, 2).MapScan(map[string]any{}))
		s.expect(t, "db.response.returned_rows=1")
		must(t, session.Bind(list, func(*driver.QueryInfo) ([]any, error) { return []any{2}, nil }).Scan(&name))
		s.expect(t, "name=SELECT users")
		if err := session.Query(list, 99).Scan(&name); !errors.Is(err, driver.ErrNotFound) {
			t.Fatal(err)
		}
		s.expect(t, "status=Unset", "db.response.returned_rows=0")

		const ifNew = insert + " IF NOT EXISTS"
		for _, conditional := range []func() (bool, error){
			func() (bool, error) { return session.Query(ifNew, 1, 0, secret).ScanCAS(nil, nil, &name, nil) },
			func() (bool, error) { return session.Query(ifNew, 1, 0, secret).MapScanCAS(map[string]any{}) },
			func() (bool, error) {
				applied, _, err := session.ExecuteBatchCAS(batchOf(driver.LoggedBatch, ifNew, 1, 2), nil, nil, &name, nil)
				return applied, err
			},
			func() (bool, error) {
				applied, _, err := session.MapExecuteBatchCAS(batchOf(driver.LoggedBatch, ifNew, 1, 2), map[string]any{})
				return applied, err
			},
		} {
			if applied, err := conditional(); applied || err != nil {
				t.Fatal(applied, err)
			}
			s.expect(t, "status=Unset", "cassandra.query.idempotent=false")
		}
		must(t, session.Query("ALTER TABLE users WITH comment = '"+secret+"'").Exec())
		s.expect(t, "name=ALTER TABLE users", "db.namespace="+keyspace)
		s.expectTotal(t, 4, "db.client.operation.duration", "db.operation.name=SELECT", "db.collection.name=users")
		s.expectTotal(t, 3, "db.client.response.returned_rows")
		s.expectTotal(t, 4, "cqlguard.requests", "db.operation.name=SELECT", "cqlguard.route=replica")
	})

	t.Run("ways to end", func(t *testing.T) {
		iter := paged().Iter()
		for range 5 {
			iter.Scan(&name)
		}
		s.expect(t, "db.response.returned_rows=5", "cqlguard.attempts=3")
		must(t, iter.Close())

		iter = paged().Iter()
		iter.Scan(&name)
		must(t, errors.Join(iter.Close(), iter.Close()))
		s.expect(t, "db.response.returned_rows=1")

		scanner := paged().Iter().Scanner()
		scanner.Next()
		must(t, scanner.Err())
		s.expect(t, "db.response.returned_rows=1")

		_, err := paged().Iter().SliceMap()
		must(t, err)
		s.expect(t, "db.response.returned_rows=5")

		paged().Iter()
		dropped := time.Now()
		testkit.Eventually(t, "the span of a dropped iterator ends", func() bool {
			runtime.GC()
			return len(s.spans.Ended()) > s.taken
		})
		if span := s.expect(t, "cqlguard.abandoned=true", "status=Unset"); span.EndTime().After(dropped) {
			t.Error("it lasts beyond its last page")
		}

		ctx, cancel := context.WithCancel(t.Context())
		iter = paged().WithContext(ctx).Iter()
		cancel()
		testkit.Eventually(t, "the span ends with its context", func() bool { return len(s.spans.Ended()) > s.taken })
		must(t, iter.Close())
		s.expect(t, "cqlguard.abandoned=true")
	})

	t.Run("rewrites", func(t *testing.T) {
		must(t, session.Query("UPDATE users SET tags = ? WHERE id = 3 AND n = 0", []string{secret}).Exec())
		s.expect(t, "name=UPDATE users", "event=cqlguard.rewrite", "cqlguard.column=tags", "cqlguard.outcome=rewritten")
		s.expectTotal(t, 1, "cqlguard.rewrites", "cqlguard.outcome=rewritten", "cqlguard.reason=insert-only")
	})

	t.Run("errors", func(t *testing.T) {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for _, c := range []struct {
			query  *driver.Query
			fields []string
		}{
			{session.Query("SELECT name FROM users WHERE id = '" + secret + "'"), []string{"error.type=8704", "db.response.status_code=8704"}},
			{session.Query(secret + " '" + secret), []string{"error.type=8192", "name=" + keyspace, "db.namespace=" + keyspace}},
			{session.Query("UPDATE users SET name = " + secret + " WHERE id = 1 AND n = 1"), nil},
			{session.Query("CREATE ROLE nobody WITH PASSWORD = '" + secret + "' AND LOGIN = 7"), nil},
			{session.Query(list, secret), []string{"error.type=gocql.MarshalError"}},
			{session.Query(list, 1).WithContext(cancelled), []string{"error.type=context.Canceled"}},
			{session.Query("SELECT n FROM users WHERE name = ? ALLOW FILTERING", secret),
				[]string{"error.type=*guard.Violation", "event=cqlguard.finding", "cqlguard.rule=allow-filtering"}},
		} {
			if c.query.Exec() == nil {
				t.Fatalf("%s succeeded", c.query.Statement())
			}
			s.expect(t, append(c.fields, "status=Error")...)
		}
		s.expectTotal(t, 1, "db.client.operation.duration", "error.type=8704")
		s.expectTotal(t, 1, "cqlguard.findings", "cqlguard.rule=allow-filtering", "cqlguard.action=reject")
	})
}
