package fakelink_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
)

var schema = []string{"CREATE TYPE u (a int)", "CREATE TABLE t (k int PRIMARY KEY, v text, u frozen<u>)"}

func TestTheEngineRecognisesEachProductAndRoutesOnIt(t *testing.T) {
	for plays, want := range map[fakelink.Server]server.Kind{fakelink.Cassandra: server.Cassandra, fakelink.YCQL: server.YCQL, fakelink.LookAlike: server.Unknown} {
		fakelink.Run(t, fakelink.Config{Schema: schema, Server: plays, Replication: 1, TwoDataCenters: true}, func(t *testing.T, c *fakelink.Cluster) {
			if got := c.Session.Cluster.Topology.Product(); got != want {
				t.Errorf("server %d is taken for %v, want %v", plays, got, want)
			}
			c.Warm("SELECT v FROM t WHERE k = ?", 1)
			owners := map[int64]*fakelink.Node{}
			for k := range 60 {
				if err := c.Exec("SELECT v FROM t WHERE k = ?", k/2); err != nil {
					t.Fatal(err)
				}
			}
			for _, r := range c.Take(fakelink.Execute) {
				key := fakelink.Integer(r.Statements[0].Values[0].Bytes)
				if owner := owners[key]; owner != nil && owner != r.Node || r.Node.DataCenter() != "dc1" {
					t.Errorf("server %d: key %d went to %v after %v", plays, key, r.Node, owner)
				}
				owners[key] = r.Node
			}
		})
	}
}

func TestAHangEndsWithTheDriversTimeout(t *testing.T) {
	fakelink.Run(t, fakelink.Config{Schema: schema, Latency: time.Millisecond}, func(t *testing.T, c *fakelink.Cluster) {
		c.Warm("INSERT INTO t (k, v) VALUES (%d, 'a')")
		c.Script(fakelink.Execute, (*fakelink.Request).Hang)
		start := time.Now()
		err := c.Exec("INSERT INTO t (k, v) VALUES (1, 'a')")
		if !errors.Is(err, fakelink.ErrTimeout) || time.Since(start) != fakelink.Timeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
