package costtest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

const (
	table     = "CREATE TABLE t (k int PRIMARY KEY, v text, w text)"
	read      = "SELECT v FROM t WHERE k = ?"
	roundTrip = 20 * time.Millisecond
)

func config(server fakelink.Server) fakelink.Config {
	return fakelink.Config{Schema: []string{table}, Server: server, Latency: roundTrip}
}

// timed runs a query with a deadline, or with none if that is zero.
func timed(c *fakelink.Cluster, deadline time.Duration, text string, values ...any) (time.Duration, error) {
	call := c.Query(text, values...)
	if deadline > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), deadline)
		defer cancel()
		call.Context = ctx
	}
	start := time.Now()
	err := c.Do(call).Err
	return time.Since(start), err
}

func slowly(r *fakelink.Request) transport.Reply {
	r.Sleep(time.Second)
	return transport.Reply{}
}

func atMost[T int | time.Duration](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %v, want at most %v", what, got, limit)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACallWithADeadlineWaitsForNoMetadata(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Metadata, slowly)
		took, err := timed(c, 100*time.Millisecond, read, 1)
		must(t, err)
		atMost(t, "a first read, which gocql prepares too", took, 2*roundTrip)

		time.Sleep(5 * time.Second)
		c.Warm(read, 1)
		must(t, c.Exec("CREATE TABLE other (k int PRIMARY KEY)"))
		for range 200 {
			took, err = timed(c, 100*time.Millisecond, read, 1)
			must(t, err)
			atMost(t, "a read after a change to another table", took, roundTrip)
		}
	})
}

func TestAChangeIsReadBeforeItsTableIsNextUsed(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		c.Warm(read, 1)
		c.Apply("DROP TABLE t", "CREATE TABLE t (k int PRIMARY KEY, v int)")
		time.Sleep(3 * time.Second)
		_, err := timed(c, 100*time.Millisecond, read, 1)
		must(t, err)
		// The driver may hold the old types for the old text, from another session's use of it.
		if sent := c.Take(fakelink.Execute)[0].Text(); !strings.Contains(sent, "/* cqlguard") {
			t.Errorf("sent %s", sent)
		}
	})
}

func TestAnUrgentCallPreparesNoMoreThanGocql(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		for k := range 100 {
			took, err := timed(c, 100*time.Millisecond, fmt.Sprint("/* a service */ SELECT v FROM t WHERE k = ", k))
			must(t, err)
			atMost(t, "a read", took, roundTrip)
		}
		atMost(t, "texts prepared", len(c.Take(fakelink.Describe)), 0)
	})
}

func TestNewTextsArePreparedOnAllNodesInTurn(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		for alias := range 18 {
			must(t, c.Exec(fmt.Sprintf("SELECT v AS a%d FROM t WHERE k = ?", alias), 1))
		}
		byNode := map[*fakelink.Node]int{}
		for _, r := range c.Take(fakelink.Describe) {
			byNode[r.Node]++
		}
		if len(byNode) != len(c.Nodes) {
			t.Errorf("prepared at %v", byNode)
		}
	})
}

func TestARuleThatRejectsHoldsOnAFirstCall(t *testing.T) {
	strict := config(fakelink.Cassandra)
	strict.Policy.Rules = guard.Rules{guard.FullScan: {Action: guard.Reject}}
	fakelink.Run(t, strict, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Metadata, slowly)
		_, err := timed(c, 5*time.Second, "SELECT v FROM t WHERE v = 'a' ALLOW FILTERING")
		if _, rejected := errors.AsType[*guard.Violation](err); !rejected {
			t.Errorf("got %v", err)
		}
	})
}

func TestMistakesCostOneReadOfTheirTable(t *testing.T) {
	for _, server := range []fakelink.Server{fakelink.Cassandra, fakelink.YCQL} {
		fakelink.Run(t, config(server), func(t *testing.T, c *fakelink.Cluster) {
			c.Warm(read, 1)
			for range 100 {
				_ = c.Exec(read, "not a number")
			}
			atMost(t, "schema reads", schemaReads(c), 3)
		})
	}
}

func schemaReads(c *fakelink.Cluster) (reads int) {
	for _, r := range c.Take(fakelink.Metadata) {
		if strings.Contains(r.Text(), "system_schema") {
			reads++
		}
	}
	return reads
}

func TestMetadataIsSeldomRead(t *testing.T) {
	const tables, minutes = 20, 30
	for _, server := range []fakelink.Server{fakelink.Cassandra, fakelink.YCQL} {
		cfg := fakelink.Config{Server: server}
		for i := range tables {
			cfg.Schema = append(cfg.Schema, fmt.Sprintf("CREATE TABLE t%d (k int PRIMARY KEY, v text)", i))
		}
		fakelink.Run(t, cfg, func(t *testing.T, c *fakelink.Cluster) {
			c.Session.Cluster.Schema.ExpectEvents()
			useAll := func() {
				for i := range tables {
					must(t, c.Exec(fmt.Sprintf("SELECT v FROM t%d WHERE k = ?", i), 1))
				}
			}
			useAll()
			c.Take(fakelink.Metadata)
			for range minutes * 6 {
				time.Sleep(10 * time.Second)
				useAll()
			}
			atMost(t, "reads a minute with 20 tables in use", len(c.Take(fakelink.Metadata))/minutes, 20)
			time.Sleep(minutes * time.Minute)
			atMost(t, "reads a minute while idle", len(c.Take(fakelink.Metadata))/minutes, 3)
		})
	}
}

func TestErrorsHaveTheTabletsReadLessAndLess(t *testing.T) {
	fakelink.Run(t, config(fakelink.YCQL), func(t *testing.T, c *fakelink.Cluster) {
		c.Warm(read, 1)
		c.Script(fakelink.Execute, func(*fakelink.Request) transport.Reply { return fakelink.Fail(fault.CodeOverloaded, "busy") })
		for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(200 * time.Millisecond) {
			_ = c.Exec(read, 1)
		}
		reads := 0
		for _, r := range c.Take(fakelink.Metadata) {
			if strings.Contains(r.Text(), "system.") {
				reads++
			}
		}
		atMost(t, "reads of the master's tables in five minutes of overload", reads, 12)
	})
}

func TestTabletsAreReadOnceAMinute(t *testing.T) {
	fakelink.Run(t, config(fakelink.YCQL), func(t *testing.T, c *fakelink.Cluster) {
		time.Sleep(5 * time.Minute)
		c.Take(fakelink.Metadata)
		time.Sleep(time.Hour)
		if reads := len(c.Take(fakelink.Metadata)); reads < 48 || reads > 60 {
			t.Errorf("%d reads in an idle hour", reads)
		}
	})
}

func privateTexts(c *fakelink.Cluster) int {
	texts := map[string]bool{}
	for _, r := range c.Take(fakelink.Execute) {
		for _, s := range r.Statements {
			if s.Description != nil && s.Description.Private != nil {
				texts[s.Text] = true
			}
		}
	}
	return len(texts)
}

func TestOnlyWhatVariesIsLifted(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		for range 100 {
			must(t, c.Exec("SELECT v FROM t WHERE k = 1"))
		}
		atMost(t, "private texts for a constant statement", privateTexts(c), 0)

		for round := range 3 {
			for alias := range 2000 {
				must(t, c.Exec(fmt.Sprintf("SELECT v AS a%d FROM t WHERE k = %d", alias, round)))
			}
		}
		if texts := privateTexts(c); texts == 0 || texts > 500 {
			t.Errorf("%d private texts for 2,000 statements that vary", texts)
		}
	})
}

func TestLiteralBatchesOfManyShapesAreNotPrepared(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		for round := range 20 {
			var entries []plan.Statement
			for shape := range 50 {
				entries = append(entries, fakelink.Statement(fmt.Sprintf("UPDATE t SET v = 'a'%s WHERE k = %d", strings.Repeat(" ", shape), round)))
			}
			must(t, c.Do(c.Batch(entries...)).Err)
		}
		atMost(t, "texts prepared", len(c.Take(fakelink.Describe)), 0)
	})
}

func TestAPauseOfAllNodesAddsFewRequests(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		c.Warm(read, 1)
		end := time.Now().Add(3 * time.Second)
		paused := func(r *fakelink.Request) transport.Reply {
			r.Sleep(time.Until(end))
			return transport.Reply{}
		}
		c.Script(fakelink.Execute, paused)
		c.Script(fakelink.Metadata, paused)
		var callers sync.WaitGroup
		for k := range 1000 {
			callers.Go(func() {
				if err := c.Exec(read, k); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		atMost(t, "requests for 1,000 reads", len(c.Take(fakelink.Execute))+len(c.Take(fakelink.Metadata)), 1020)
	})
}

func TestALoneReadLeavesAFrozenNode(t *testing.T) {
	fakelink.Run(t, config(fakelink.Cassandra), func(t *testing.T, c *fakelink.Cluster) {
		c.Session.Cluster.Schema.ExpectEvents()
		c.Warm(read, 1)
		var freeze sync.Once
		c.Script(fakelink.Execute, func(r *fakelink.Request) (reply transport.Reply) {
			freeze.Do(func() { r.Node.SetLatency(time.Hour) })
			return reply
		})
		for range 50 {
			took, err := timed(c, 0, read, 1)
			must(t, err)
			atMost(t, "a read", took, time.Second)
		}
	})
}

func TestWithNoAnswersACallTakesOneTimeout(t *testing.T) {
	const timeout = time.Second
	cfg := config(fakelink.Cassandra)
	cfg.Spec = func(spec *engine.Spec) { spec.Timeout = timeout }
	for name, text := range map[string]string{
		"a warm read": read, "a first read": "SELECT w FROM t WHERE k = ?",
		"a first count": "SELECT count(*) FROM t", "a new table": "SELECT v FROM other WHERE k = ?",
	} {
		fakelink.Run(t, cfg, func(t *testing.T, c *fakelink.Cluster) {
			c.Warm(read, 1)
			for _, node := range c.Nodes {
				node.SetLatency(time.Hour)
			}
			took, err := timed(c, 0, text, []any{1}[:strings.Count(text, "?")]...)
			if !errors.Is(err, fakelink.ErrTimeout) {
				t.Errorf("%s gave %v", name, err)
			}
			atMost(t, name, took, timeout*4/3)
			synctest.Wait()
		})
	}
}
