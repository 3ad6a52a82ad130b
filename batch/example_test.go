package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cqlguard/cqlguard/batch"
	gocql "github.com/cqlguard/cqlguard/driver"
)

func ExampleWriter() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	w, err := batch.NewWriter(session, batch.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for id := range 1000 {
		if err := w.Write(ctx, "INSERT INTO shop.orders (id, total) VALUES (?, ?)", id, 120); err != nil {
			log.Fatal(errors.Join(err, w.Close(ctx)))
		}
	}
	if err := w.Close(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Stats().Acknowledged, "rows written")
}

// A consumer of a queue acknowledges each message once its write is stored.
func ExampleWriter_Submit() {
	session, err := gocql.NewCluster("127.0.0.1").CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	w, err := batch.NewWriter(session, batch.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for id := range 3 {
		done := func(err error) {
			if failure, ok := errors.AsType[*batch.WriteError](err); ok {
				fmt.Println("redeliver", id, "maybe applied:", failure.MaybeApplied)
				return
			}
			fmt.Println("acknowledge", id)
		}
		if err := w.Submit(ctx, done, "UPDATE shop.orders SET status = ? WHERE id = ?", "open", id); err != nil {
			log.Fatal(errors.Join(err, w.Close(ctx)))
		}
	}
	if err := w.Close(ctx); err != nil {
		log.Fatal(err)
	}
}
