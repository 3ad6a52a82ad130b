package guard_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// inflated is small in Go and large on the wire.
type inflated struct{}

func (inflated) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return make([]byte, 101), nil }

func TestRejectionThroughEveryEntryPoint(t *testing.T) {
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE t (k int PRIMARY KEY, v text)")
	session, _ := connect(t, keyspace, guard.Policy{Rules: guard.Rules{guard.ColumnSize: {Reject: guard.Above(100)}}})
	const insert = "INSERT INTO t (k, v) VALUES (?, ?)"
	large := strings.Repeat("x", 101)
	query := func() *gocql.Query { return session.Query(insert, 1, large) }
	conditional := func() *gocql.Query { return session.Query(insert+" IF NOT EXISTS", 1, large) }
	binding := func(*gocql.QueryInfo) ([]any, error) { return []any{1, large}, nil }
	batch := func(text string, values ...any) *gocql.Batch {
		b := session.NewBatch(gocql.LoggedBatch)
		b.Query(insert, 1, "small")
		b.Query(text, values...)
		return b
	}
	for name, call := range map[string]func() error{
		"Exec":       func() error { return query().Exec() },
		"Scan":       func() error { return query().Scan() },
		"MapScan":    func() error { return query().MapScan(map[string]any{}) },
		"Iter":       func() error { return query().Iter().Close() },
		"Scanner":    func() error { return query().Iter().Scanner().Err() },
		"SliceMap":   func() error { _, err := query().Iter().SliceMap(); return err },
		"RowData":    func() error { _, err := query().Iter().RowData(); return err },
		"ScanCAS":    func() error { _, err := conditional().ScanCAS(); return err },
		"MapScanCAS": func() error { _, err := conditional().MapScanCAS(map[string]any{}); return err },
		"Query.Bind": func() error { return session.Query(insert).Bind(1, large).Exec() },
		"Bind":       func() error { return session.Bind(insert, binding).Exec() },
		"NamedValue": func() error {
			return session.Query("INSERT INTO t (k, v) VALUES (:k, :v)", gocql.NamedValue("k", 1), gocql.NamedValue("v", large)).Exec()
		},
		"RetryPolicy":   func() error { return query().RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 3}).Exec() },
		"Marshaler":     func() error { return session.Query(insert, 1, inflated{}).Exec() },
		"comment":       func() error { return session.Query("/* c */ "+insert, 1, large).Exec() },
		"literal":       func() error { return session.Query("INSERT INTO t (k, v) VALUES (1, '" + large + "')").Exec() },
		"JSON":          func() error { return session.Query("INSERT INTO t JSON ?", `{"k": 1, "v": "`+large+`"}`).Exec() },
		"text batch":    func() error { return session.Query("BEGIN BATCH "+insert+" APPLY BATCH", 1, large).Exec() },
		"ExecuteBatch":  func() error { return session.ExecuteBatch(batch(insert, 1, large)) },
		"literal entry": func() error { return session.ExecuteBatch(batch("UPDATE t SET v = '" + large + "' WHERE k = 1")) },
		"Batch.Bind":    func() error { b := batch(insert, 1, ""); b.Bind(insert, binding); return session.ExecuteBatch(b) },
		"ExecuteBatchCAS": func() error {
			_, _, err := session.ExecuteBatchCAS(batch(insert+" IF NOT EXISTS", 1, large))
			return err
		},
		"MapExecuteBatchCAS": func() error {
			_, _, err := session.MapExecuteBatchCAS(batch(insert+" IF NOT EXISTS", 1, large), map[string]any{})
			return err
		},
	} {
		err := call()
		v, ok := errors.AsType[*guard.Violation](err)
		if !ok || v.Rule != guard.ColumnSize || v.Table != keyspace+".t" || v.Column != "v" || v.Measure != 101 ||
			!strings.Contains(v.CallSite, "rejection_test.go:") || strings.Contains(err.Error(), "not found") {
			t.Errorf("%s: got %v", name, err)
		}
	}

	stored := func() (rows int) {
		must(t, session.Query("SELECT count(*) FROM t WHERE k = 1").Scan(&rows))
		return rows
	}
	if stored() != 0 {
		t.Error("a rejected write was stored")
	}
	must(t, query().WithContext(guard.Exempt(t.Context(), guard.ColumnSize)).Exec())
	if stored() != 1 {
		t.Error("an exempt write was not stored")
	}
}

func TestAFileGovernsAnOpenSession(t *testing.T) {
	keyspace, path := testkit.Keyspace(t, 1, "CREATE TABLE t (k int PRIMARY KEY)"), filepath.Join(t.TempDir(), "policy.yaml")
	t.Setenv(guard.PolicyEnv, path)
	cluster := new(witness).config(testkit.Hosts(t), keyspace, guard.Policy{})
	cluster.Policy = nil

	must(t, os.WriteFile(path, []byte("rules:\n  full-scam: off\n"), 0o600))
	if _, err := cluster.CreateSession(); err == nil || !strings.Contains(err.Error(), path+":2") {
		t.Fatalf("CreateSession returned %v", err)
	}
	must(t, os.WriteFile(path, []byte("rules:\n  full-scan: off\n"), 0o600))
	scan := create(t, cluster).Query("SELECT * FROM t")
	must(t, scan.Exec())
	must(t, os.WriteFile(path, []byte("rules:\n  full-scan: reject\n"), 0o600))
	testkit.Eventually(t, "the scan is rejected", func() bool {
		_, rejected := errors.AsType[*guard.Violation](scan.Exec())
		return rejected
	})
}

func TestStrictLeavesGoodCodeAndTheServersErrorsAlone(t *testing.T) {
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE t (k int, c timeuuid, v text, s set<int>, PRIMARY KEY (k, c))")
	session, _ := connect(t, keyspace, guard.Policy{Strict: true, Rules: guard.Rules{guard.SessionChurn: {Action: guard.Off}, guard.DuplicateCluster: {Action: guard.Off}}})
	for _, query := range []*gocql.Query{
		session.Query("INSERT INTO t (k, c, v) VALUES (?, now(), ?)", 1, "v"),
		session.Query("INSERT INTO t (k, c, v) VALUES (1, now(), 'v') USING TTL 60"),
		session.Query("UPDATE t SET s = s + ?, v = ? WHERE k = ? AND c = ?", []int{1}, gocql.UnsetValue, 1, gocql.TimeUUID()),
		session.Query("SELECT * FROM t WHERE k IN (1, 2) LIMIT 10"),
		session.Query("SELECT * FROM system_schema.tables"),
		session.Query("CREATE INDEX ON t (v)"),
	} {
		must(t, query.Exec())
	}
	for _, query := range []*gocql.Query{
		session.Query("SELECT * FROM missing WHERE k = 1"),
		session.Query("SELECT * FORM t"),
		session.Query("SELECT nothing FROM t WHERE k = 1"),
		session.Query("SELECT * FROM t WHERE k = 'text'"),
		session.Query("SELECT * FROM t WHERE k = ?"),
		session.Query("SELECT * FROM t WHERE k = ?", nil),
	} {
		err := query.Exec()
		if _, rejected := errors.AsType[*guard.Violation](err); err == nil || rejected {
			t.Errorf("%s: got %v", query.Statement(), err)
		}
	}
}
