package bulk_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/bulk"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

const insert = "INSERT INTO t (k, v) VALUES (?, ?)"

func run(t *testing.T, config fakelink.Config, test func(*testing.T, *fakelink.Cluster)) {
	t.Helper()
	config.Schema = []string{"CREATE TABLE t (k int PRIMARY KEY, v text, n int, s set<text>)", "CREATE TABLE counts (k int PRIMARY KEY, n counter)"}
	fakelink.Run(t, config, test)
}

func capture(t *testing.T, c *fakelink.Cluster, text string, values ...any) *bulk.Write {
	t.Helper()
	w := new(bulk.Write)
	if err := w.Capture(t.Context(), c.Session, text, values, true); err != nil {
		t.Fatal(err)
	}
	return w
}

// send also returns the last request.
func send(t *testing.T, c *fakelink.Cluster, writes ...*bulk.Write) (outcome bulk.Outcome, last *fakelink.Request) {
	outcome = bulk.Send(t.Context(), c.Session, writes, 1234)
	if sent := c.Take(fakelink.Execute); len(sent) > 0 {
		last = sent[len(sent)-1]
	}
	return outcome, last
}

func TestCapturedWritesGoAsOneBatchWithTheValuesThatTheyHad(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		own := []byte(strings.Repeat("a", 1000))
		large, null := capture(t, c, insert, 1, own), capture(t, c, insert, 2, nil)
		clear(own)
		outcome, sent := send(t, c, large, null)
		if outcome.Err != nil || !sent.Batch || sent.BatchType != cql.Unlogged || sent.Timestamp != 1234 || len(sent.Statements) != 2 {
			t.Fatalf("got %+v from %+v", outcome, sent.Params)
		}
		if string(sent.Value(1)) != strings.Repeat("a", 1000) || !sent.Statements[1].Values[1].Unset {
			t.Errorf("sent %v", sent.Statements)
		}
		if large.Bytes()-null.Bytes() != 1000 || large.Memory() < large.Bytes() {
			t.Errorf("sizes %d and %d, memory %d", large.Bytes(), null.Bytes(), large.Memory())
		}

		const increment = "UPDATE counts SET n = n + ? WHERE k = ?"
		if _, sent := send(t, c, capture(t, c, increment, 1, 1), capture(t, c, increment, 1, 2)); sent.BatchType != cql.CounterBatch {
			t.Errorf("counters went in a batch of type %v", sent.BatchType)
		}
	})
}

func TestWhatCannotBeCaptured(t *testing.T) {
	run(t, fakelink.Config{Policy: guard.Policy{Strict: true}}, func(t *testing.T, c *fakelink.Cluster) {
		for _, test := range []struct {
			want, text string
			values     []any
		}{
			{bulk.ErrNotWrite.Error(), "SELECT v FROM t", nil},
			{bulk.ErrNotWrite.Error(), "UPSERT t", nil},
			{bulk.ErrConditional.Error(), insert + " IF NOT EXISTS", []any{1, "a"}},
			{"by position", insert, []any{&transport.NamedValue{Name: "k", Value: 1}, "a"}},
			{"2 markers, and 1 values", insert, []any{1}},
			{"the value for v", insert, []any{1, 2}},
			{"table gone does not exist", "DELETE FROM gone WHERE k = ?", []any{1}},
			{string(guard.NullWrite), insert, []any{1, nil}},
		} {
			if err := new(bulk.Write).Capture(t.Context(), c.Session, test.text, test.values, false); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: got %v, want %q", test.text, err, test.want)
			}
		}
		err := new(bulk.Write).Capture(t.Context(), c.Session, "INSERT INTO t (k VALUES (1)", nil, false)
		if answer, ok := errors.AsType[transport.ServerError](err); !ok || answer.Code() != fault.CodeSyntax {
			t.Errorf("a mistake gives %v, and not the server's error", err)
		}
	})
}

func TestAFailureSaysWhatMayHaveBeenApplied(t *testing.T) {
	closed := transport.Reply{Err: fakelink.ErrConnectionClosed}
	for _, test := range []struct {
		server  fakelink.Server
		failure transport.Reply
		want    bulk.Outcome
	}{
		{fakelink.Cassandra, fakelink.Fail(fault.CodeInvalid, "too large"), bulk.Outcome{Class: fault.Permanent, Divisible: true}},
		{fakelink.YCQL, fakelink.Fail(fault.CodeInvalid, "halfway"), bulk.Outcome{Class: fault.Permanent, Divisible: true, MaybeApplied: true}},
		{fakelink.Cassandra, fakelink.Fail(fault.CodeUnavailable, "one partition"), bulk.Outcome{Class: fault.Unclear, MaybeApplied: true}},
		{fakelink.Cassandra, fakelink.Fail(fault.CodeWriteFailure, "one write"), bulk.Outcome{Class: fault.Unclear, Divisible: true, MaybeApplied: true}},
		{fakelink.Cassandra, closed, bulk.Outcome{Class: fault.Broken, MaybeApplied: true}},
		{fakelink.YCQL, closed, bulk.Outcome{Class: fault.Broken, MaybeApplied: true, MayOvertake: true}},
	} {
		run(t, fakelink.Config{Server: test.server}, func(t *testing.T, c *fakelink.Cluster) {
			c.Script(fakelink.Execute, fakelink.Replies(test.failure))
			test.want.Err = test.failure.Err
			if got, _ := send(t, c, capture(t, c, insert, 1, "a"), capture(t, c, insert, 2, "b")); got != test.want {
				t.Errorf("server %d: got %+v, want %+v", test.server, got, test.want)
			}
		})
	}
}

func TestAWriteFollowsAChangeOfSchemaOnlyIfItsBytesMeanTheSame(t *testing.T) {
	for _, test := range []struct {
		table string
		want  error
		n     int // the size of the literal that is sent
	}{
		{"(k int PRIMARY KEY, v text, n int, more int)", nil, 4},
		{"(k int PRIMARY KEY, v text, n bigint)", nil, 8},
		{"(k int PRIMARY KEY, v blob, n int)", bulk.ErrSchemaChanged, 0},
		{"(k int, v text, n bigint, PRIMARY KEY (k, v))", bulk.ErrSchemaChanged, 0},
	} {
		run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
			capture(t, c, "INSERT INTO t (n, k, v) VALUES (4, ?, ?)", 1, "a")
			w := capture(t, c, "INSERT INTO t (n, k, v) VALUES (5, ?, ?)", 1, "a")
			c.Apply("DROP TABLE t", "CREATE TABLE t "+test.table)
			outcome, sent := send(t, c, w)
			if !errors.Is(outcome.Err, test.want) || outcome.MaybeApplied {
				t.Fatalf("%s: got %+v", test.table, outcome)
			}
			values := sent.Statements[0].Values
			lifted := len(values) == 3
			if test.want == nil && (string(values[len(values)-1].Bytes) != "a" || lifted && len(sent.Value(0)) != test.n) {
				t.Errorf("%s: sent %s with %v", test.table, sent.Text(), values)
			}
		})
	}
}

func TestAWriteToADroppedTableGetsTheServersError(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		w := capture(t, c, insert, 1, "a")
		c.Apply("DROP TABLE t")
		if outcome, _ := send(t, c, w); outcome.Class != fault.Permanent || outcome.MaybeApplied || !strings.Contains(outcome.Err.Error(), "does not exist") {
			t.Errorf("got %+v", outcome)
		}
	})
}

func TestAWriteUnderSingleWriterIsStampedWhenItIsSent(t *testing.T) {
	run(t, fakelink.Config{Policy: guard.Policy{Collections: guard.SingleWriter}}, func(t *testing.T, c *fakelink.Cluster) {
		const text = "UPDATE t SET s = ? WHERE k = ?"
		c.Warm(text, []string{"a"}, 1)
		if outcome, sent := send(t, c, capture(t, c, text, []string{"b"}, 1)); outcome.Err != nil || sent.Timestamp != 0 {
			t.Errorf("got %+v, with timestamp %d", outcome, sent.Timestamp)
		}
	})
}
