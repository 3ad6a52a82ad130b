package scan_test

import (
	"context"
	"fmt"
	"log"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/scan"
)

func ExampleCount() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	open, err := scan.Count(context.Background(), session, "shop.orders", scan.Config{Where: "status = ?", Values: []any{"open"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(open, "open orders")
}

func ExampleRows() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	revenue := 0
	for row, err := range scan.Rows(context.Background(), session, "shop.orders", scan.Config{Columns: []string{"total"}}) {
		if err != nil {
			log.Fatal(err)
		}
		var total int
		if err := row.Scan(&total); err != nil {
			log.Fatal(err)
		}
		revenue += total
	}
	fmt.Println(revenue)
}

// The first of four machines reads its share, and after a restart goes on from its checkpoint.
func ExampleEach() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	config := scan.Config{Columns: []string{"id", "total"}, Shard: 0, Shards: 4, Checkpoint: "orders-0.json"}
	err = scan.Each(context.Background(), session, "shop.orders", config, func(row *scan.Row) error {
		var order struct{ ID, Total int }
		if err := row.ScanStruct(&order); err != nil {
			return err
		}
		fmt.Println(order.ID, order.Total) // on several goroutines at once
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
