// Command yugabyte runs a small YCQL program with a transaction block, jsonb and
// literal keys. It writes to the keyspace example_bank of the cluster that
// CQLGUARD_YCQL_HOSTS names. Without one it starts a stand-in, which also tells
// how many requests reached their tablet's leader.
package main

import (
	"fmt"
	"io"
	"log"
	"os"

	gocql "github.com/cqlguard/cqlguard/driver/yugabyte"
	"github.com/cqlguard/cqlguard/internal/test/standin"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	if address, ok := standin.RealCluster(); ok {
		return runAt(address, out)
	}
	cluster, err := standin.Start(standin.Config{})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := runAt(cluster.Address, out); err != nil {
		return err
	}
	requests, hits := cluster.TakeRequests(standin.Read, standin.Write), 0
	for _, request := range requests {
		if request.Leader {
			hits++
		}
	}
	_, err = fmt.Fprintf(out, "%d of %d requests reached their leader first, on a three-node YCQL stand-in\n", hits, len(requests))
	return err
}

func runAt(address standin.Address, out io.Writer) error {
	config := gocql.NewCluster(address.Hosts...)
	config.Port = address.Port
	admin, err := config.CreateSession()
	if err != nil {
		return err
	}
	err = createSchema(admin)
	admin.Close()
	if err != nil {
		return err
	}
	session, err := config.CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()
	return bank(session, out)
}
