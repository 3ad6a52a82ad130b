package driver_test

import (
	"encoding/binary"
	"strings"
	"testing"

	plain "github.com/gocql/gocql"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

type hostIter interface {
	Host() *gocql.HostInfo
	Close() error
}

// coordinator returns the address of the node that answered.
func coordinator(t *testing.T, iter hostIter) string {
	t.Helper()
	must(t, iter.Close())
	return iter.Host().ConnectAddressAndPort()
}

func TestTokenAwarePolicyChoosesTheDriversReplica(t *testing.T) {
	t.Parallel()
	const (
		keys  = 30
		write = "UPDATE t SET v = ? WHERE k = ?"
		read  = "SELECT v FROM t WHERE k = ?"
	)
	keyspace := testkit.Keyspace(t, 2, "CREATE TABLE t (k int PRIMARY KEY, v int)")
	with := func(t *testing.T, policy gocql.HostSelectionPolicy) *gocql.Session {
		return connect(t, keyspace, func(cfg *gocql.ClusterConfig) {
			cfg.Consistency, cfg.PoolConfig.HostSelectionPolicy = gocql.One, policy
		})
	}

	cfg := plain.NewCluster(testkit.Hosts(t)...)
	cfg.Keyspace, cfg.Timeout, cfg.ConnectTimeout, cfg.Logger = keyspace, testkit.Timeout, testkit.Timeout, discard
	cfg.PoolConfig.HostSelectionPolicy, cfg.Events.DisableSchemaEvents = plain.TokenAwareHostPolicy(plain.RoundRobinHostPolicy()), true
	theirs := testkit.Open(t, cfg.CreateSession)
	var first [keys]string
	for k := range first {
		first[k] = coordinator(t, theirs.Query(read, k).Iter())
	}

	t.Run("ring order", func(t *testing.T) {
		for _, fallback := range []gocql.HostSelectionPolicy{gocql.RoundRobinHostPolicy(), gocql.DCAwareRoundRobinPolicy("datacenter1")} {
			ours := with(t, gocql.TokenAwareHostPolicy(fallback))
			for k, want := range first {
				written, reading := coordinator(t, ours.Query(write, k, k).Iter()), coordinator(t, ours.Query(read, k).Iter())
				if written != want || reading != want {
					t.Fatalf("key %d was written on %s and read on %s, and the driver uses %s", k, written, reading, want)
				}
			}
		}
	})

	t.Run("ShuffleReplicas spreads one key", func(t *testing.T) {
		ours, used := with(t, gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy(), gocql.ShuffleReplicas())), map[string]bool{}
		for range 60 {
			used[coordinator(t, ours.Query(read, 0).Iter())] = true
		}
		if len(used) != 2 || !used[first[0]] {
			t.Errorf("it used %v, want %s and the other replica", used, first[0])
		}
	})

	t.Run("RoutingKey routes CQL that does not parse", func(t *testing.T) {
		ours := with(t, gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy()))
		// The server accepts this, and it is nested too deeply for the wrapper's parser.
		deep := "SELECT v FROM t WHERE k = " + strings.Repeat("(int)", 130) + "?"
		if _, err := cql.Parse(deep); err == nil {
			t.Fatal("the statement parses")
		}
		for k, want := range first {
			key := binary.BigEndian.AppendUint32(nil, uint32(k))
			testkit.Equal(t, "the driver's node", coordinator(t, theirs.Query(deep, k).RoutingKey(key).Iter()), want)
			if got := coordinator(t, ours.Query(deep, k).RoutingKey(key).Iter()); got != want {
				t.Fatalf("key %d went to %s, want %s", k, got, want)
			}
		}
	})
}
