package batch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// These stand in a value of each write that must not be replayed, and of each
// that the server refuses, so that faults can tell them.
const (
	once = "once"
	bad  = "bad!"
)

// modelWrite has @ for the prefix of its table's name.
type modelWrite struct {
	text   string
	values []any
}

func (m modelWrite) on(prefix string) string { return strings.ReplaceAll(m.text, "@", prefix) }
func (m modelWrite) bad() bool               { return slices.Contains(m.values, any(bad)) }

func modelTables(keyspace, static string) (ddl []string) {
	for _, prefix := range []string{"got", "want"} {
		ddl = append(ddl,
			"CREATE TABLE "+keyspace+prefix+"_rows (p int, c int, v int, t text, l list<text>, s set<int>,"+static+" PRIMARY KEY (p, c))",
			"CREATE TABLE "+keyspace+prefix+"_counts (p int, c text, n counter, PRIMARY KEY (p, c))")
	}
	return ddl
}

// history returns writes that often meet in a row. Each partition gets few, so
// that a wrong order is seldom hidden by what follows.
func history(seed uint64, cassandra bool) (writes []modelWrite) {
	const partitions, length = 80, 800
	r := rand.New(rand.NewPCG(seed, 0))
	for n := range length {
		p, c := int(seed)*1000+n*partitions/length+r.IntN(6), r.IntN(3)
		w := func(text string, values ...any) modelWrite { return modelWrite{text, values} }
		// Falling values lose a tie of timestamps on Cassandra.
		insert := w("INSERT INTO @_rows (p, c, v, t) VALUES (?, ?, ?, ?)", p, c, length-n, fmt.Sprint(r.Int()))
		choices := []modelWrite{
			insert, insert, insert,
			w(fmt.Sprintf("INSERT INTO @_rows (p, c, v) VALUES (%d, %d, %d)", p, c, length-n)),
			w("UPDATE @_rows SET v = ? WHERE p = ? AND c = ?", nil, p, c),
			w("UPDATE @_rows SET s = ?, l = ? WHERE p = ? AND c = ?", []int{n, r.IntN(3)}, []string{fmt.Sprint(n)}, p, c),
			w("UPDATE @_rows SET s = s + ? WHERE p = ? AND c = ?", []int{r.IntN(3)}, p, c),
			w("UPDATE @_rows SET s = s - ? WHERE p = ? AND c = ?", []int{r.IntN(3)}, p, c),
			w("UPDATE @_rows SET l = l + ? WHERE p = ? AND c = ?", []string{fmt.Sprint(once, n)}, p, c),
			w("UPDATE @_rows USING TIMESTAMP ? SET t = ? WHERE p = ? AND c = ?", 1+r.IntN(5), fmt.Sprint(n), p, c),
			w("UPDATE @_counts SET n = n + ? WHERE p = ? AND c = ?", n, p/8, once),
			w("DELETE FROM @_rows WHERE p = ? AND c = ?", p, c),
			w("DELETE t FROM @_rows WHERE p = ? AND c = ?", p, c),
			w("INSERT INTO @_rows (p, c, t) VALUES (?, ?, ?) USING TTL ?", p, c, bad, -1),
		}
		if n%2 == 0 {
			choices = append(choices, w("DELETE FROM @_rows WHERE p = ?", p), w("DELETE FROM @_rows WHERE p = ? AND c > ?", p, c))
		}
		if cassandra {
			choices = append(choices,
				w("INSERT INTO @_rows (p, c, st) VALUES (?, ?, ?)", p, c, length-n),
				w("UPDATE @_rows SET st = ? WHERE p = ?", length-n, p),
				w("UPDATE @_rows SET v = ? WHERE p = ? AND c IN ?", length-n, p, []int{c, c + 1}),
				w("INSERT INTO @_rows JSON ? DEFAULT UNSET", fmt.Sprintf(`{"p": %d, "c": %d, "v": %d}`, p, c, length-n)))
		}
		if cassandra && n%4 == 0 {
			choices = append(choices,
				w("DELETE FROM @_rows WHERE p IN (?, ?) AND c = ?", p, p+1, c),
				w("UPDATE @_rows SET v = ? WHERE p = blobAsInt(?) AND c = ?", length-n, binary.BigEndian.AppendUint32(nil, uint32(p)), c))
		}
		writes = append(writes, choices[r.IntN(len(choices))])
	}
	return writes
}

// writeAll runs a history through a Writer, and checks each write's outcome.
// Only bad writes may fail, and those that cannot be replayed, which every fault
// but Unavailable applies. It returns the writes that took effect.
func writeAll(t *testing.T, session batch.Session, writes []modelWrite) (applied []modelWrite) {
	t.Helper()
	w, outcomes := newWriter(t, session, batch.Config{RetryFor: testkit.Timeout}), make([][]error, len(writes))
	for i, m := range writes {
		must(t, w.Submit(t.Context(), func(err error) { outcomes[i] = append(outcomes[i], err) }, m.on("got"), m.values...))
	}
	closeErr, failures := w.Close(t.Context()), 0
	for i, m := range writes {
		if len(outcomes[i]) != 1 {
			t.Fatalf("write %d has the outcomes %v", i+1, outcomes[i])
		}
		failure, _ := errors.AsType[*batch.WriteError](outcomes[i][0])
		unclear := failure != nil && failure.MaybeApplied && strings.Contains(fmt.Sprint(m.values), once)
		if (failure != nil) != m.bad() && !unclear || failure != nil && failure.Number != uint64(i+1) {
			t.Errorf("write %d, %s %v: %v", i+1, m.text, m.values, outcomes[i][0])
		}
		if failure != nil {
			failures++
		}
		if _, unavailable := errors.AsType[*gocql.RequestErrUnavailable](outcomes[i][0]); !unavailable && !m.bad() {
			applied = append(applied, m)
		}
	}
	failed(t, closeErr, failures)
	if stats := w.Stats(); stats.Retries == 0 {
		t.Errorf("nothing was retried: %+v", stats)
	}
	return applied
}

func compareWithSequential(t *testing.T, plain *gocql.Session, writes []modelWrite) {
	t.Helper()
	for _, m := range writes {
		must(t, plain.Query(m.on("want"), m.values...).Exec())
	}
	for _, table := range []string{"_rows", "_counts"} {
		got, err := plain.Query("SELECT * FROM got" + table).Iter().SliceMap()
		must(t, err)
		want, err := plain.Query("SELECT * FROM want" + table).Iter().SliceMap()
		must(t, err)
		for i := range min(len(got), len(want)) {
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Fatalf("got%s has\n%v\nwhere sequential gocql leaves\n%v", table, got[i], want[i])
			}
		}
		if len(got) != len(want) || len(want) == 0 {
			t.Fatalf("got%s has %d rows, and sequential gocql leaves %d", table, len(got), len(want))
		}
	}
}

func TestModelOnCassandra(t *testing.T) {
	keyspace := testkit.Keyspace(t, 1, modelTables("", " st int static,")...)
	plain, faults := testkit.PlainOnOneNode(t, keyspace), &faultyDialer{random: rand.New(rand.NewPCG(1, 1)), injected: map[string]int{}}
	session := onCassandra(t, testkit.Hosts(t), keyspace, func(cfg *driver.ClusterConfig) { cfg.Dialer = faults })
	for seed := range uint64(3) {
		writes := writeAll(t, session, history(seed, true))
		faults.landLate()
		compareWithSequential(t, plain, writes)
	}
	t.Log("faults:", faults.injected)
	if len(faults.injected) != 4 {
		t.Error("a kind of fault never came up")
	}
}

func TestModelOnYCQLStandIn(t *testing.T) {
	y := onStandIn(t, nil, modelTables("ks.", "")...)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 1))
	y.onWrites(func(r standin.Request) standin.Fault {
		holds := func(mark string) bool {
			return slices.ContainsFunc(r.Statements, func(s standin.Statement) bool { return bytes.Contains(bytes.Join(s.Values, nil), []byte(mark)) })
		}
		mu.Lock()
		defer mu.Unlock()
		switch roll := random.IntN(16); {
		case strings.HasPrefix(r.Table, "ks.want"):
			return standin.Fault{}
		case holds(bad):
			return standin.Fault{Err: errRefused}
		case roll == 0:
			return standin.Fault{Err: standin.ErrLeaderChange, Applied: true}
		case roll == 1:
			return standin.Fault{Err: standin.ErrOverloaded, Applied: holds(once)}
		default:
			return standin.Fault{Delay: time.Duration(roll) * 100 * time.Microsecond}
		}
	})
	for seed := range uint64(3) {
		writes := writeAll(t, y.session, history(seed, false))
		compareWithSequential(t, y.plain, writes)
		y.MoveLeaders()
	}
}

var errRefused = &standin.Error{Code: 0x2200, Message: "Execution Error. The value is refused\n (ql error -300)"}
