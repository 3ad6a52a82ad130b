package yugabyte_test

import (
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver/yugabyte"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestYCQLPartitionAwarePolicyIsOurs(t *testing.T) {
	c := startStandIn(t, standin.Config{}, ycqlTable)
	s := connectYCQL(t, c.Address, func(cfg *gocql.ClusterConfig) {
		cfg.PoolConfig.HostSelectionPolicy = gocql.YBPartitionAwareHostPolicy(gocql.RoundRobinHostPolicy())
	})
	literal := leaderScenario{text: "SELECT v FROM ks.t WHERE k = %d"}
	testkit.Equal(t, "leader hits", leaderHits(t, c, func(i int) error {
		text, _ := literal.request(i)
		return s.Query(text).Exec()
	}), ycqlRequests)
}

// The hash of the key as the fork's API gives it must be the server's.
func TestYCQLRoutingKeyHashesAsTheServerDoes(t *testing.T) {
	s := ycqlSession(t, "a timestamp, b text, c frozen<set<int>>, PRIMARY KEY ((a, b, c))")
	insert := s.Query("INSERT INTO t (a, b, c) VALUES (?, 'é', ?)", int64(1296735132555), []int{3, -1})
	must(t, insert.Exec())
	key, err := insert.GetRoutingKeyYb()
	must(t, err)
	var found int
	must(t, s.Query("SELECT count(*) FROM t WHERE partition_hash(a, b, c) = ?", gocql.GetKey(key)).Scan(&found))
	testkit.Equal(t, "rows at that hash", found, 1)
	_, table := insert.KeyspaceAndTableYb()
	testkit.Equal(t, "table", table, "t")
}
