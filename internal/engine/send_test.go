package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

const (
	read  = "SELECT v FROM t WHERE k = ?"
	write = "UPDATE t SET v = 'a' WHERE k = ?"
)

func run(t *testing.T, config fakelink.Config, test func(*testing.T, *fakelink.Cluster)) {
	t.Helper()
	config.Schema = []string{
		"CREATE TABLE t (k int PRIMARY KEY, v text, l list<int>)",
		"CREATE TABLE events (k int, at timestamp, PRIMARY KEY (k, at))",
		"CREATE TABLE ids (id uuid PRIMARY KEY)",
	}
	fakelink.Run(t, config, func(t *testing.T, c *fakelink.Cluster) {
		c.Warm(read, 1)
		c.Warm(write, 1)
		test(t, c)
	})
}

func TestARefusedCallStepsDownToTheCallersOwnText(t *testing.T) {
	const text = "UPDATE t SET v = 'a' WHERE k = %d"
	stepOf := func(r *fakelink.Request) string {
		switch {
		case r.Text() == fmt.Sprintf(text, 1) && r.Keyspace == fakelink.Keyspace:
			return "verbatim"
		case r.Text() == `UPDATE "ks".t SET v = 'a' WHERE k = 1` && r.Keyspace == "":
			return "qualified"
		}
		return "tuned"
	}
	for _, test := range []struct {
		server fakelink.Server
		code   int
		want   []string
	}{
		{fakelink.Cassandra, fault.CodeSyntax, []string{"tuned", "qualified", "verbatim"}},
		{fakelink.Cassandra, fault.CodeInvalid, []string{"tuned", "qualified"}},
		{fakelink.Cassandra, fault.CodeUnauthorized, []string{"tuned"}},
		{fakelink.Cassandra, fault.CodeWriteFailure, []string{"tuned"}},
		{fakelink.YCQL, fault.CodeInvalid, []string{"tuned"}}, // it may have run
	} {
		run(t, fakelink.Config{Server: test.server}, func(t *testing.T, c *fakelink.Cluster) {
			c.Warm(text)
			c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply { return fakelink.Fail(test.code, stepOf(r)) })
			call, caller := c.Query(fmt.Sprintf(text, 1)), new(fakelink.Caller)
			call.Caller = caller
			err := c.Do(call).Err
			var steps []string
			for _, r := range c.Take(fakelink.Execute) {
				steps = append(steps, stepOf(r))
			}
			if !slices.Equal(steps, test.want) || err == nil || err.Error() != steps[len(steps)-1] || len(caller.Attempts()) != 1 {
				t.Errorf("%+v: sent %v, got the error of %v, and the observer heard %d attempts", test, steps, err, len(caller.Attempts()))
			}
		})
	}
}

func TestConnectionsForAKeyspaceOpenOnDemandAndCloseWhenIdle(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		const unknown = "SELECT v FROM t WHERE k = 1 BYPASS CACHE"
		var open []int
		for _, step := range []func(){
			func() {},
			func() { c.Warm(unknown) },
			func() { time.Sleep(29 * time.Second) },
			func() { time.Sleep(3 * time.Second) },
			func() { c.Warm(unknown) },
			c.Session.Close,
		} {
			step()
			open = append(open, c.Links(fakelink.Keyspace))
		}
		if want := []int{0, 1, 1, 0, 1, 0}; !slices.Equal(open, want) || c.Links("") != 0 {
			t.Errorf("open after each step: %v, want %v", open, want)
		}
		if err := c.Exec(read, 1); !errors.Is(err, fakelink.ErrSessionClosed) {
			t.Errorf("a closed session gives %v", err)
		}
	})
}

func TestASessionOnAMissingKeyspaceFailsAsTheDriverDoes(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		released := 0
		_, err := c.Session.Cluster.Open("missing", c.Session.Guard, nil, func() { released++ })
		if !errors.Is(err, fakelink.ErrNoKeyspace) || released != 1 {
			t.Errorf("got %v, and released %d times", err, released)
		}
	})
}

func TestABatchIsOneRequestInTheCallersOrder(t *testing.T) {
	run(t, fakelink.Config{Replication: 1}, func(t *testing.T, c *fakelink.Cluster) {
		var statements []plan.Statement
		for k := range 10 {
			statements = append(statements, fakelink.Statement(write, k))
		}
		c.Send(c.Batch(statements...))
		sent := c.Send(c.Batch(statements...))
		for k, s := range sent.Statements {
			if got := fakelink.Integer(s.Values[0].Bytes); got != int64(k) {
				t.Errorf("statement %d has key %d", k, got)
			}
		}
		if first := c.Send(c.Query(write, 0)).Node; !sent.Batch || len(sent.Statements) != 10 || sent.Node != first {
			t.Errorf("sent %d statements to %v, and the first key is on %v", len(sent.Statements), sent.Node, first)
		}
		if err := c.Do(c.Batch(make([]plan.Statement, transport.MaxStatements+1)...)).Err; !errors.Is(err, fakelink.Driver.ErrTooManyStmts) {
			t.Errorf("too large a batch gives %v", err)
		}
	})
}

func TestAWriteThatMayBePartlyAppliedIsNotRepeated(t *testing.T) {
	const appendTo, conditional = "UPDATE t SET l = l + [1] WHERE k = ?", "UPDATE t SET v = 'a' WHERE k = ? IF v = 'b'"
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Warm(appendTo, 1)
		c.Warm(conditional, 1)
		for name, test := range map[string]struct {
			call    *engine.Call
			retried bool
		}{
			"one partition":  {c.Batch(fakelink.Statement(appendTo, 1), fakelink.Statement(appendTo, 1)), true},
			"two partitions": {c.Batch(fakelink.Statement(appendTo, 1), fakelink.Statement(appendTo, 2)), false},
			"a condition":    {c.Query(conditional, 1), false},
		} {
			c.Script(fakelink.Execute, fakelink.Replies(fakelink.Fail(fault.CodeUnavailable, "unavailable")))
			test.call.Caller = fakelink.Retrying(1)
			if err := c.Do(test.call).Err; (err == nil) != test.retried {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestConditionalWritesToOnePartitionShareACoordinator(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		const text = "UPDATE t SET v = 'a' WHERE k = ? IF EXISTS"
		c.Warm(text, 1)
		for range 20 {
			call := c.Query(text, 1)
			if sent := c.Send(call); sent.Node != fakelink.NodeOf(call.Replicas()[0]) {
				t.Fatalf("sent to %v", sent.Node)
			}
		}
	})
}

func TestARoutingKeyRoutesUnknownCQL(t *testing.T) {
	run(t, fakelink.Config{Replication: 1}, func(t *testing.T, c *fakelink.Cluster) {
		for k := range 10 {
			call := c.Query("SELECT v FROM t WHERE k = 1 BYPASS CACHE")
			call.RoutingKey = fakelink.Cell(k)
			if got, want := c.Send(call).Node, c.Send(c.Query(read, k)).Node; got != want {
				t.Errorf("key %d went to %v, and lives on %v", k, got, want)
			}
		}
	})
}

func TestAnalyseFindsThePartitionWithoutRunningAnything(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		call := c.Query(write, 5)
		err := c.Session.Analyse(call)
		if p := call.Partition(); err != nil || len(p.Parts) != 1 || fakelink.Integer(p.Parts[0]) != 5 || len(c.Take(fakelink.Execute)) > 0 {
			t.Errorf("got %+v and %v", p, err)
		}
		if err := c.Session.Analyse(c.Query("SELECT v FROM gone WHERE k = ?", 1)); err == nil {
			t.Error("a missing table gives no error")
		}
	})
}

func TestAValueMayBeForATypeThatHasJustChanged(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Apply("DROP TABLE t", "CREATE TABLE t (k text PRIMARY KEY, v text)")
		c.Send(c.Query(read, "one"))
		c.Warm(read, "one")
		if sent := c.Send(c.Query(read, "one")); string(sent.Value(0)) != "one" {
			t.Errorf("sent %x", sent.Value(0))
		}
	})
}

func TestASchemaChangeThroughTheSessionIsSeenAtOnce(t *testing.T) {
	run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Send(c.Query("ALTER TABLE t ADD n bigint"))
		c.Warm("UPDATE t SET n = %d WHERE k = 1")
		if sent := c.Send(c.Query("UPDATE t SET n = 5 WHERE k = 1")); len(sent.Statements[0].Values) != 2 || len(sent.Value(0)) != 8 {
			t.Errorf("sent %s", sent.Text())
		}
	})
}

func TestAResultComesWithItsColumnsWhereTheyMayHaveChanged(t *testing.T) {
	for server, want := range map[fakelink.Server][]bool{fakelink.Cassandra: {false, true}, fakelink.YCQL: {true, true}} {
		run(t, fakelink.Config{Server: server}, func(t *testing.T, c *fakelink.Cluster) {
			for i, text := range []string{read, "SELECT * FROM t WHERE k = ?"} {
				c.Warm(text, 1)
				if got := c.Send(c.Query(text, 1)).ResultMetadata; got != want[i] {
					t.Errorf("server %d, %s: asked for columns is %v", server, text, got)
				}
			}
		})
	}
}

func TestARejectedCallSendsNothing(t *testing.T) {
	run(t, fakelink.Config{Policy: guard.Policy{Strict: true}}, func(t *testing.T, c *fakelink.Cluster) {
		const text = "SELECT v FROM t WHERE v = 'a' ALLOW FILTERING"
		err := c.Exec(text)
		if _, ok := errors.AsType[*guard.Violation](err); !ok || len(c.Take(fakelink.Execute)) > 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestFindingsSayWhyACallIsUnroutedOrUnprepared(t *testing.T) {
	for _, test := range []struct {
		text   string
		rule   guard.Rule
		detail string
	}{
		{`INSERT INTO t JSON '{"k": %d}'`, guard.Unrouted, "JSON"},
		{"INSERT INTO ids (id) VALUES (uuid())", guard.Unrouted, "only the server"},
		{"SELECT v FROM t WHERE k = %d BYPASS CACHE", guard.Unrouted, "does not know"},
		{"INSERT INTO events (k, at) VALUES (%d, 'now')", guard.Unprepared, "'now'"},
		{"INSERT INTO events (k, at) VALUES (%d, '2020-01-01')", guard.Unprepared, "only the server"},
	} {
		run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
			c.Warm(test.text)
			if found := c.Findings(test.rule); len(found) == 0 || !strings.Contains(found[len(found)-1].Detail, test.detail) {
				t.Errorf("%s: %v", test.text, found)
			}
		})
	}
}
