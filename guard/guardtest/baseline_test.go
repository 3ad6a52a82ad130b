package guardtest_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/guard/guardtest"
	"github.com/cqlguard/cqlguard/internal/baseline"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func listAll(s *gocql.Session) error   { return s.Query("SELECT k FROM t LIMIT 987654").Exec() }
func listAgain(s *gocql.Session) error { return s.Query("SELECT k FROM t LIMIT 987654").Exec() }

func clearColumns(s *gocql.Session, columns ...string) error {
	b := s.NewBatch(gocql.UnloggedBatch)
	for _, column := range columns {
		b.Query("UPDATE t SET "+column+" = ? WHERE k = ?", nil, 1)
	}
	return s.ExecuteBatch(b)
}

func TestABaselineAcceptsOldFindingsAndRejectsNewOnes(t *testing.T) {
	server := standin.New(t, standin.Config{})
	for _, keyspace := range []string{"first", "second"} {
		testkit.Must(t, server.Exec("CREATE KEYSPACE "+keyspace, "CREATE TABLE "+keyspace+".t (k int PRIMARY KEY, a int, b int)"))
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "accepted")
	usePolicy := func(name, text string) {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"rules: {full-scan: reject, null-write: reject}"), 0o600))
		t.Setenv(guard.PolicyEnv, filepath.Join(dir, name))
	}
	connect := func(t testing.TB, keyspace string) (*gocql.Session, error) {
		cfg := gocql.NewCluster(server.Hosts...)
		cfg.Port, cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout = server.Port, keyspace, testkit.Timeout, testkit.Timeout
		cfg.Policy = guardtest.Policy(t, guard.SlowQuery, guard.Unrouted, guard.DuplicateCluster)
		return cfg.CreateSession()
	}

	usePolicy("before.yaml", "")
	t.Run("write", func(t *testing.T) {
		t.Setenv(baseline.WriteEnv, file)
		session := testkit.Open(t, func() (*gocql.Session, error) { return connect(t, "first") })
		testkit.Must(t, errors.Join(listAll(session), clearColumns(session, "a")))
	})
	written, err := os.ReadFile(file)
	testkit.Must(t, err)
	const here = "github.com/cqlguard/cqlguard/guard/guardtest_test"
	want := "full-scan " + here + ".listAll select k from t limit ?\nnull-write " + here + ".clearColumns update t set a = ? where k = ?\n"
	if !strings.HasSuffix(string(written), ".\n"+want) {
		t.Errorf("the baseline is\n%s", written)
	}

	usePolicy("after.yaml", "baseline: accepted\n")
	s := &spy{TB: t}
	session := testkit.Open(t, func() (*gocql.Session, error) { return connect(s, "second") })
	testkit.Must(t, errors.Join(listAll(session), clearColumns(session, "a")))
	testkit.Equal(t, "failures for old findings", len(s.failures), 0)
	for what, err := range map[string]error{"another function": listAgain(session), "a later entry of a batch": clearColumns(session, "a", "b")} {
		if _, rejected := errors.AsType[*guard.Violation](err); !rejected {
			t.Errorf("%s: got %v", what, err)
		}
	}
	testkit.Equal(t, "failures for new findings", len(s.failures), 2)

	usePolicy("missing.yaml", "baseline: missing\n")
	if _, err := connect(t, "first"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no such baseline: %v", err)
	}
}
