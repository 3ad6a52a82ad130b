package testcluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/goleak"
)

func TestSharedIsReadyAtOnce(t *testing.T) {
	c := Shared(t)
	goleak.VerifyNone(t)

	config := gocql.NewCluster(c.Hosts()...)
	config.Port, config.Consistency = c.Port(), gocql.All
	config.Timeout, config.ConnectTimeout = time.Minute, time.Minute
	session, err := config.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	var dataCentre string
	if err := session.Query("SELECT data_center FROM system.local").Scan(&dataCentre); err != nil {
		t.Fatal(err)
	}
	keyspace := fmt.Sprint("testcluster_", time.Now().UnixNano())
	for _, statement := range []string{
		fmt.Sprintf("CREATE KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy', '%s': %d}", keyspace, dataCentre, len(c.Hosts())),
		"CREATE TABLE " + keyspace + ".t (k int PRIMARY KEY)",
		"INSERT INTO " + keyspace + ".t (k) VALUES (1)",
		"DROP KEYSPACE " + keyspace,
	} {
		if err := session.Query(statement).Exec(); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}
