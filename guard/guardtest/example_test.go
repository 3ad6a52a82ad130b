package guardtest_test

import (
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/guard/guardtest"
)

// t stands for the parameter of a test function.
var t *testing.T

func ExamplePolicy() {
	cluster := gocql.NewCluster("127.0.0.1")
	cluster.Policy = guardtest.Policy(t, guard.SlowQuery)
	session, err := cluster.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	// This succeeds, and fails the test with the finding full-scan.
	if err := session.Query("SELECT id FROM shop.orders").Exec(); err != nil {
		t.Fatal(err)
	}
}

func ExampleWatch() {
	guardtest.Watch(t, guard.SlowQuery)

	// The code under test builds its own config, and its findings fail the test all the same.
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if err := session.Query("SELECT id FROM shop.orders").Exec(); err != nil {
		t.Fatal(err)
	}
}
