package pool_test

import (
	"fmt"
	"log"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/pool"
)

// Sessions in two keyspaces are two handles on one set of connections.
func ExampleStats() {
	for _, keyspace := range []string{"shop", "billing"} {
		config := gocql.NewCluster("127.0.0.1")
		config.Keyspace = keyspace
		session, err := config.CreateSession()
		if err != nil {
			log.Fatal(err)
		}
		defer session.Close()
	}

	for _, cluster := range pool.Stats() {
		fmt.Println(cluster.Server, cluster.Contacts)
		for _, handle := range cluster.Handles {
			fmt.Println(handle.Keyspace, "opened at", handle.CallSite)
		}
	}
}

func ExampleCloseIdle() {
	defer pool.CloseIdle() // deferred first, so that it runs after every Close

	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
}
