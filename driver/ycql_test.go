package driver_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func connectYCQL(t testing.TB, address standin.Address, changes ...func(*gocql.ClusterConfig)) *gocql.Session {
	t.Helper()
	cfg := gocql.NewCluster(address.Hosts...)
	cfg.Port, cfg.Timeout, cfg.ConnectTimeout = address.Port, testkit.Timeout, testkit.Timeout
	cfg.Policy, cfg.Logger = testkit.Quiet(), discard
	// The driver's goroutine would sleep on past the end of the tests.
	cfg.ReconnectionPolicy = &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
	for _, change := range changes {
		change(cfg)
	}
	return testkit.Open(t, cfg.CreateSession)
}

// ycqlSession returns a session in a new keyspace that has one table, t. The
// server is the real one if CQLGUARD_YCQL_HOSTS is set, and else the stand-in.
func ycqlSession(t *testing.T, columns string, changes ...func(*gocql.ClusterConfig)) *gocql.Session {
	t.Helper()
	address, keyspace := standin.YCQL(t), "test_"+strings.ToLower(rand.Text()[:12])
	admin := connectYCQL(t, address)
	must(t, admin.Query("CREATE KEYSPACE "+keyspace).Exec())
	t.Cleanup(func() {
		must(t, admin.Query("DROP TABLE IF EXISTS "+keyspace+".t").Exec())
		must(t, admin.Query("DROP KEYSPACE "+keyspace).Exec())
	})
	s := connectYCQL(t, address, append(changes, func(cfg *gocql.ClusterConfig) { cfg.Keyspace = keyspace })...)
	must(t, s.Query("CREATE TABLE t ("+columns+") WITH transactions = {'enabled': true}").Exec())
	testkit.Equal(t, "server", detectedServer(t, address), "ycql")
	return s
}

func ycqlValue(t *testing.T, s *gocql.Session, key int) (v int) {
	t.Helper()
	must(t, s.Query("SELECT v FROM t WHERE k = ?", key).Scan(&v))
	return v
}

func TestYCQLValuesAreNeverDropped(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, v int")
	const insert = "INSERT INTO t (k, v) VALUES (?, ?)"
	for i, text := range []string{
		"/* request 7 */ " + insert,
		"-- note\n" + insert,
		"BEGIN TRANSACTION " + insert + "; END TRANSACTION;",
		"/* a */ begin transaction\r\n" + insert + "; -- b\r\nend transaction; -- c",
		"START TRANSACTION; " + insert + "; COMMIT;",
		"START TRANSACTION;" + insert + ";COMMIT;",
		"start /* a */ transaction; " + insert + " IF NOT EXISTS ELSE ERROR /* b */; commit;",
	} {
		if err := s.Query(text, i, i+100).Exec(); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		var k, v int
		must(t, s.Query("SELECT*FROM t WHERE k = ?", i).Scan(&k, &v))
		testkit.Equal(t, text, v, i+100)
	}
}

func TestYCQLTransactionBlocks(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, v int")
	must(t, s.Query("BEGIN TRANSACTION INSERT INTO t (k, v) VALUES (1, 10); INSERT INTO t (k, v) VALUES (2, 0); END TRANSACTION;").Exec())
	const transfer = `BEGIN TRANSACTION
		UPDATE t SET v = v + 4 WHERE k = ?;
		UPDATE t SET v = v - 4 WHERE k = ? IF v >= 4 ELSE ERROR;
	END TRANSACTION;`
	must(t, s.Query(transfer, 2, 1).Exec())
	must(t, s.Bind(transfer, func(*gocql.QueryInfo) ([]any, error) { return []any{2, 1}, nil }).Exec())
	if err := s.Query(transfer, 2, 1).Exec(); err == nil || !strings.Contains(err.Error(), "was not satisfied") {
		t.Errorf("an overdraft gave %v", err)
	}
	testkit.Equal(t, "balances", [2]int{ycqlValue(t, s, 1), ycqlValue(t, s, 2)}, [2]int{2, 8})
	if err := s.Query(transfer, 2).Exec(); err == nil || !strings.Contains(err.Error(), "expected 2 values") {
		t.Errorf("too few values gave %v", err)
	}
}

func TestYCQLBlockThatCannotBePreparedIsRefused(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, v int", func(cfg *gocql.ClusterConfig) { cfg.Policy.Disable = []guard.Feature{guard.Preparing} })
	for _, text := range []string{
		"START TRANSACTION;INSERT INTO t (k) VALUES (?);COMMIT;",
		"BEGIN TRANSACTION something new (?); END TRANSACTION; -- note",
	} {
		if err := s.Query(text, 1).Exec(); err == nil || !strings.Contains(err.Error(), "driver/yugabyte") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// ownJSON converts itself, and is shown the column's real type.
type ownJSON struct{ text string }

func (j ownJSON) MarshalCQL(info gocql.TypeInfo) ([]byte, error) {
	return fmt.Appendf(nil, `{"type":%d}`, info.Type()), nil
}

func (j *ownJSON) UnmarshalCQL(info gocql.TypeInfo, data []byte) error {
	j.text = fmt.Sprintf("%d %s", info.Type(), data)
	return nil
}

func TestYCQLJSONB(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, j jsonb")
	const insert, read = "INSERT INTO t (k, j) VALUES (?, ?)", "SELECT k, j FROM t WHERE k = ?"
	document := `{"a":[1,"é"]}`
	for k, value := range []any{document, []byte(document), json.RawMessage(document), &document} {
		batch := s.NewBatch(gocql.UnloggedBatch)
		batch.Query(insert, k+10, value)
		must(t, errors.Join(s.Query(insert, k, value).Exec(), s.ExecuteBatch(batch)))
		var text string
		var bytes []byte
		var raw json.RawMessage
		var nullable *string
		for _, dest := range []any{&text, &bytes, &raw, &nullable} {
			must(t, s.Query(read, k).Scan(nil, dest))
		}
		row, given := map[string]any{}, map[string]any{"j": new(json.RawMessage)}
		must(t, errors.Join(s.Query(read, k+10).MapScan(row), s.Query(read, k).MapScan(given)))
		rows, err := s.Query(read, k).Iter().SliceMap()
		must(t, err)
		var scanned string
		scanner := s.Query(read, k).Iter().Scanner()
		scanner.Next()
		must(t, errors.Join(scanner.Scan(nil, &scanned), scanner.Err()))
		for _, got := range []any{text, string(bytes), string(raw), *nullable, row["j"], string(given["j"].(json.RawMessage)), rows[0]["j"], scanned} {
			testkit.Equal(t, fmt.Sprintf("a %T read back", value), got, any(document))
		}
	}

	var own *ownJSON
	must(t, errors.Join(s.Query(insert, 0, ownJSON{}).Exec(), s.Query(read, 0).Scan(nil, &own)))
	testkit.Equal(t, "own conversion", own.text, `128 {"type":128}`)
	must(t, errors.Join(s.Query(insert, 0, nil).Exec(), s.Query(read, 0).Scan(nil, &own)))
	testkit.Equal(t, "null", own, nil)
	if s.Query(insert, 0, 7).Exec() == nil {
		t.Error("an int was bound to jsonb")
	}

	var existing string
	batch := s.NewBatch(gocql.UnloggedBatch)
	batch.Query(insert+" IF NOT EXISTS RETURNS STATUS AS ROW", 1, "{}")
	applied, _, err := s.ExecuteBatchCAS(batch, nil, nil, &existing)
	must(t, err)
	testkit.Equal(t, "status", fmt.Sprint(applied, " ", existing), "false "+document)
}

func TestYCQLJSONBAfterAnotherClientChangedTheTable(t *testing.T) {
	c := startStandIn(t, standin.Config{}, "CREATE TABLE ks.t (k int PRIMARY KEY, j text)")
	s := connectYCQL(t, c.Address, func(cfg *gocql.ClusterConfig) { cfg.Hosts, cfg.DisableInitialHostLookup = c.Hosts[:1], true })
	for range 3 {
		must(t, s.Query("INSERT INTO ks.t (k, j) VALUES (?, ?)", 1, "{}").Exec())
	}
	must(t, c.Exec("ALTER TABLE ks.t DROP j", "ALTER TABLE ks.t ADD j jsonb"))
	must(t, s.Query("INSERT INTO ks.t (k, j) VALUES (?, ?)", 1, `{ "a": 1 }`).Exec())
	var got string
	must(t, s.Query("SELECT j FROM ks.t WHERE k = 1").Scan(&got))
	testkit.Equal(t, "document", got, `{"a":1}`)
}

func TestYCQLResultsThatPrepareDoesNotDescribe(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, v int")
	must(t, s.Query("CREATE INDEX by_v ON t (v)").Exec())
	row := map[string]any{}
	must(t, s.Query("INSERT INTO t (k, v) VALUES (?, ?) RETURNS STATUS AS ROW", 1, 2).MapScan(row))
	testkit.Equal(t, "[applied]", row["[applied]"], any(true))
	var k int
	must(t, s.Query("SELECT k FROM t WHERE v = ?", 2).Scan(&k))
	testkit.Equal(t, "key found by the index", k, 1)
}

func TestYCQLLiftsOnlyWhereAMarkerMayStand(t *testing.T) {
	c := startStandIn(t, standin.Config{}, "CREATE TABLE ks.t (k int PRIMARY KEY, v int, j jsonb)")
	s := connectYCQL(t, c.Address)
	for k := range 3 {
		c.TakeRequests()
		must(t, s.Query(fmt.Sprint("UPDATE ks.t SET v = v + 1 WHERE k = ", k)).Exec())
	}
	if sent := c.TakeRequests(standin.Write)[0]; !strings.HasSuffix(sent.Text, "SET v = v + 1 WHERE k = ?") || !sent.Leader {
		t.Errorf("sent %+v", sent)
	}
}

func TestYCQLMisuseGivesErrors(t *testing.T) {
	s := ycqlSession(t, "k int PRIMARY KEY, v int")
	if err := s.Query("UPDATE t SET v = ? WHERE k = ?", 1).Exec(); err == nil || !strings.Contains(err.Error(), "expected 2 values") {
		t.Errorf("too few values gave %v", err)
	}
	must(t, s.Query("SELECT k FROM t").RoutingKey([]byte{1}).Exec())
}

func TestYCQLLeaderChangeIsTransient(t *testing.T) {
	c := startStandIn(t, standin.Config{}, ycqlTable, "INSERT INTO ks.t (k, v) VALUES (1, 0)")
	s := connectYCQL(t, c.Address, func(cfg *gocql.ClusterConfig) { cfg.Keyspace = "ks" })
	var failNext atomic.Bool
	c.Intercept(func(r standin.Request) standin.Fault {
		if (r.Kind == standin.Read || r.Kind == standin.Write) && failNext.Swap(false) {
			return standin.Fault{Err: standin.ErrLeaderChange, Applied: true}
		}
		return standin.Fault{}
	})
	failNext.Store(true)
	err := s.Query("UPDATE t SET v = v + 1 WHERE k = 1").RetryPolicy(&gocql.SimpleRetryPolicy{NumRetries: 3}).Exec()
	if refusal, ok := errors.AsType[gocql.RequestError](err); !ok || refusal.Code() != gocql.ErrCodeInvalid {
		t.Errorf("an increment with an unclear outcome gave %v", err)
	}
	failNext.Store(true)
	testkit.Equal(t, "the value, read in spite of a leader change", ycqlValue(t, s, 1), 1)
}

type errorFrames struct{ atomic.Int32 }

func (e *errorFrames) ObserveFrameHeader(_ context.Context, h gocql.ObservedFrameHeader) {
	if h.Opcode == 0 {
		e.Add(1)
	}
}

func TestCassandraIsNotAskedForTablets(t *testing.T) {
	var refusals errorFrames
	s := connect(t, testkit.Keyspace(t, 1, "CREATE TABLE t (k int PRIMARY KEY)"), func(cfg *gocql.ClusterConfig) { cfg.FrameHeaderObserver = &refusals })
	atStart := refusals.Load()
	for i := range 50 {
		must(t, s.Query("SELECT k FROM t WHERE k = ?", i).Exec())
	}
	// The fork asks again whenever it reads the ring.
	if n := refusals.Load() - atStart; atStart == 0 || n >= 25 {
		t.Errorf("%d refusals at the start, and %d during 50 requests", atStart, n)
	}
}
