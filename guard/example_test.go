package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
)

func ExamplePolicy() {
	cluster := gocql.NewCluster("127.0.0.1")
	cluster.Policy = &guard.Policy{
		Rules: guard.Rules{
			guard.ColumnSize:     {Warn: guard.Above(2 * guard.MB), Reject: guard.Above(8 * guard.MiB)},
			guard.AllowFiltering: {Action: guard.Reject},
		},
		Tables: map[string]guard.Table{"shop.carts": {Collections: guard.SingleWriter}},
	}
	fmt.Println(cluster.Policy.Validate()) // CreateSession does this too
	// Output: <nil>
}

func ExampleParse() {
	policy, err := guard.Parse("policy.yaml", []byte("rules: {column-size: {reject: 8MiB}}"))
	if err != nil {
		log.Fatal(err)
	}
	limit, _ := policy.Rules[guard.ColumnSize].Reject.Value()
	fmt.Println(limit)
	// Output: 8388608
}

func ExampleParse_mistake() {
	_, err := guard.Parse("policy.yaml", []byte("rules:\n  colum-size: reject"))
	fmt.Println(err)
	// Output: cqlguard: policy policy.yaml:2: rules: colum-size: unknown rule "colum-size"; did you mean "column-size"?
}

func ExampleCustomRule() {
	needsTTL := guard.CustomRule{
		Name: "needs-ttl",
		Fix:  "add USING TTL",
		Check: func(_ context.Context, s guard.Statement) (string, bool) {
			return "a session would never expire", s.Table == "sessions" && s.Operation == "INSERT" && !s.HasTTL
		},
	}
	policy := guard.Policy{Custom: []guard.CustomRule{needsTTL}, Rules: guard.Rules{needsTTL.Name: {Action: guard.Reject}}}
	fmt.Println(policy.Validate())
	// Output: <nil>
}

func ExampleExempt() {
	cluster := gocql.NewCluster("127.0.0.1")
	cluster.Policy = &guard.Policy{Rules: guard.Rules{guard.FullScan: {Action: guard.Reject}}}
	session, err := cluster.CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	const everyOrder = "SELECT id FROM shop.orders"
	if violation, ok := errors.AsType[*guard.Violation](session.Query(everyOrder).Exec()); ok {
		fmt.Println(violation.Rule, violation.Fix)
	}

	ctx := guard.Exempt(context.Background(), guard.FullScan)
	if err := session.Query(everyOrder).WithContext(ctx).Exec(); err != nil {
		log.Fatal(err)
	}
}
