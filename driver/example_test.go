package driver_test

import (
	"fmt"
	"log"
	"slices"

	gocql "github.com/cqlguard/cqlguard/driver"
)

// Only the import differs from a program written for gocql.
func Example() {
	cluster := gocql.NewCluster("127.0.0.1")
	cluster.Keyspace = "shop"
	session, err := cluster.CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	if err := session.Query("INSERT INTO orders (id, total) VALUES (?, ?)", 7, 120).Exec(); err != nil {
		log.Fatal(err)
	}

	// A key in the text is prepared and routed like a bound one.
	var total int
	if err := session.Query("SELECT total FROM orders WHERE id = 7").Scan(&total); err != nil {
		log.Fatal(err)
	}
	fmt.Println(total)
}

func ExampleChange() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	var old []string
	if err := session.Query("SELECT items FROM shop.carts WHERE id = ?", 7).Scan(&old); err != nil {
		log.Fatal(err)
	}
	items := append(slices.Clone(old), "tea")

	// Only "tea" is written.
	if err := session.Query("UPDATE shop.carts SET items = ? WHERE id = ?", gocql.Change(old, items), 7).Exec(); err != nil {
		log.Fatal(err)
	}
}

func ExampleRaw() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	// Hand raw to a library that demands the wrapped driver's type. It closes with session.
	raw, err := gocql.Raw(session)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%T\n", raw)
}
