package scan_test

import (
	"errors"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

const (
	insertItem = "INSERT INTO items (id, kind) VALUES (?, 1)"
	deleteItem = "DELETE FROM items WHERE id = ?"
)

type idScanner interface {
	Scan(...any) bool
	Close() error
}

// gocql reads at most one page ahead, so a scan never meets a row that it deleted three pages earlier.
func TestAScanDoesNotReadTheRowsThatItDeleted(t *testing.T) {
	const (
		rows     = 1500
		spacing  = 4 * pageSize // of the rows that have a twin
		distance = 3 * pageSize // from a row to its twin
	)
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE items (id int PRIMARY KEY, kind int)")
	plain := testkit.Plain(t, keyspace)
	load(t, plain, insertItem, rows, func(i int) []any { return []any{i} })
	session := connect(t, testkit.Hosts(t), keyspace)
	order := ids(t, session.Query(allIDs).Prefetch(0))
	twinOf := map[int]int{}
	for i := 0; i+distance < rows; i += spacing {
		twinOf[order[i]] = order[i+distance]
	}

	// dedupe returns the rows that a scan meets as it deletes their twins, and then restores those.
	dedupe := func(t *testing.T, iter idScanner, remove func(id int) error) (met []int) {
		for id := 0; iter.Scan(&id); {
			met = append(met, id)
			if twin, ok := twinOf[id]; ok {
				testkit.Must(t, remove(twin))
			}
		}
		testkit.Must(t, iter.Close())
		for _, twin := range twinOf {
			testkit.Must(t, plain.Query(insertItem, twin).Exec())
		}
		return met
	}
	through := func(s *driver.Session) func(int) error {
		return func(id int) error { return s.Query(deleteItem, id).Exec() }
	}
	throughGocql := func(s *gocql.Session) func(int) error {
		return func(id int) error { return s.Query("DELETE FROM "+keyspace+".items WHERE id = ?", id).Exec() }
	}
	want := dedupe(t, plain.Query(allIDs).PageSize(pageSize).Iter(), throughGocql(plain))
	testkit.Equal(t, "rows that gocql meets", len(want), rows-len(twinOf))

	unshared := connect(t, testkit.Hosts(t), keyspace, func(cfg *driver.ClusterConfig) { cfg.NumConns = 3 })
	for _, c := range []struct {
		name   string
		remove func(id int) error
	}{
		{"the same session", through(session)},
		{"another session", through(connect(t, testkit.Hosts(t), keyspace))},
		{"a session with other connections", through(unshared)},
		{"a batch", func(id int) error {
			b := session.NewBatch(driver.UnloggedBatch)
			b.Query(deleteItem, id)
			return session.ExecuteBatch(b)
		}},
		{"a Writer", func(id int) error {
			w, err := batch.NewWriter(session, batch.Config{})
			if err != nil {
				return err
			}
			return errors.Join(w.Write(t.Context(), deleteItem, id), w.Close(t.Context()))
		}},
		{"Raw", func(id int) error {
			raw, err := driver.Raw(session)
			if err != nil {
				return err
			}
			return throughGocql(raw)(id)
		}},
	} {
		t.Run("through "+c.name, func(t *testing.T) {
			same(t, allIDs, dedupe(t, session.Query(allIDs).PageSize(pageSize).Iter(), c.remove), want)
		})
	}
}
