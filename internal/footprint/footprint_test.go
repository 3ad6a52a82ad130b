package footprint_test

import (
	"testing"

	"github.com/cqlguard/cqlguard/internal/footprint"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
)

var schema = []string{
	"CREATE TABLE t (k int, c int, v text, l list<int>, shared text STATIC, PRIMARY KEY (k, c))",
	"CREATE TABLE counts (k int PRIMARY KEY, n counter)",
	"CREATE TABLE ids (k uuid, c uuid, PRIMARY KEY (k, c))",
	"CREATE TABLE numbers (k int, d decimal, f double, i varint, PRIMARY KEY (k, d, f, i))",
}

func of(t *testing.T, c *fakelink.Cluster, text string, values ...any) footprint.Footprint {
	t.Helper()
	c.Warm(text, values...)
	call := c.Batch(fakelink.Statement(text, values...))
	if err := c.Session.Analyse(call); err != nil {
		t.Fatal(err)
	}
	return footprint.Of(&call.Bound[0], c.Session.Cluster.Topology)
}

func overlap(a, b footprint.Footprint) bool {
	last := min(a.Depth, b.Depth) - 1
	return a.Path[last] == b.Path[last]
}

func TestWhichWritesMustKeepTheirOrder(t *testing.T) {
	const row = "UPDATE t SET v = 'a' WHERE k = 1 AND c = 1"
	fakelink.Run(t, fakelink.Config{Schema: schema}, func(t *testing.T, c *fakelink.Cluster) {
		for _, test := range []struct {
			a, b string
			want bool
		}{
			{row, "INSERT INTO t (c, k) VALUES (1, 1)", true},
			{row, "DELETE FROM t WHERE k = 1 AND c = 2", false},
			{row, "DELETE FROM t WHERE k = 2 AND c = 1", false},
			{row, "DELETE FROM t WHERE k = 1 AND c > 0", true},
			{row, "DELETE FROM t WHERE k IN (1, 2)", true},
			{row, `INSERT INTO t JSON '{"k": 1, "c": 1}'`, true},
			{row, "DELETE FROM counts WHERE k = 1", false},
			{"UPDATE t SET shared = 'a' WHERE k = 1 AND c = 1", "INSERT INTO t (k, c, shared) VALUES (1, 2, 'b')", true},
			{"INSERT INTO ids (k, c) VALUES (uuid(), uuid())", "INSERT INTO ids (k, c) VALUES (uuid(), uuid())", false},
			{"INSERT INTO numbers (k, d, f, i) VALUES (1, 1.0, 1.5, 1)", "INSERT INTO numbers (k, d, f, i) VALUES (1, 1.00, 1.5, 1)", true},
			{"INSERT INTO numbers (k, d, f, i) VALUES (1, 1.0, 1.5, 1)", "INSERT INTO numbers (k, d, f, i) VALUES (1, 1.0, 2.5, 1)", false},
		} {
			if got := overlap(of(t, c, test.a), of(t, c, test.b)); got != test.want {
				t.Errorf("%s\n%s\noverlap is %v", test.a, test.b, got)
			}
		}
	})
}

func TestWhichWritesMayBeBatchedAndRepeated(t *testing.T) {
	type traits struct{ alone, idempotent, commutes bool }
	for _, test := range []struct {
		text            string
		cassandra, ycql traits
	}{
		{"UPDATE t SET l = [1] WHERE k = 1 AND c = 1", traits{idempotent: true}, traits{idempotent: true}},
		{"UPDATE t USING TIMESTAMP 5 SET l = [1] WHERE k = 1 AND c = 1", traits{}, traits{idempotent: true}},
		{"UPDATE t SET l = l + [1] WHERE k = 1 AND c = 1", traits{}, traits{alone: true}},
		{"DELETE FROM t WHERE k = 1", traits{idempotent: true}, traits{alone: true, idempotent: true}},
		{"UPDATE counts SET n = n + 1 WHERE k = 1", traits{commutes: true}, traits{alone: true, commutes: true}},
	} {
		for server, want := range map[fakelink.Server]traits{fakelink.Cassandra: test.cassandra, fakelink.YCQL: test.ycql} {
			fakelink.Run(t, fakelink.Config{Schema: schema, Server: server}, func(t *testing.T, c *fakelink.Cluster) {
				f := of(t, c, test.text)
				if got := (traits{f.Alone, f.Idempotent, f.Commutes}); got != want {
					t.Errorf("server %d, %s: got %+v", server, test.text, got)
				}
			})
		}
	}
}

func TestWritesShareADestinationIfTheyShareTheirBestNodes(t *testing.T) {
	for _, test := range []struct {
		server            fakelink.Server
		replication, want int
	}{{fakelink.Cassandra, 1, 3}, {fakelink.Cassandra, 3, 1}, {fakelink.YCQL, 3, 3}} {
		fakelink.Run(t, fakelink.Config{Schema: schema, Server: test.server, Replication: test.replication}, func(t *testing.T, c *fakelink.Cluster) {
			destinations := map[uint64]bool{}
			for k := range 20 {
				destinations[of(t, c, "DELETE FROM t WHERE k = ? AND c = 0", k).Destination] = true
			}
			if len(destinations) != test.want || destinations[0] {
				t.Errorf("%+v: %v", test, destinations)
			}
		})
	}
}
