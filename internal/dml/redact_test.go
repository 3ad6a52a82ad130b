package dml_test

import (
	"testing"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/schema"
)

func TestOnlyConfirmedNamesAreShown(t *testing.T) {
	table := &schema.Table{Columns: map[string]*schema.Column{
		"Home": {Name: "Home", Type: cql.Type{Kind: cql.UDT, Fields: []string{"Zip", "city"}, Args: []cql.Type{{Kind: cql.Int}, {Kind: cql.Int}}}},
		"m":    {Name: "m", Type: cql.Type{Kind: cql.Int}},
	}}
	for text, want := range map[string]string{
		`UPDATE "Shop"."Users" SET "Home" = {"Zip": 1, city: 2} WHERE k = 1`: `UPDATE "Shop"."Users" SET "Home" = {"Zip": ?, city: ?} WHERE k = ?`,
		`UPDATE t SET m = {"someone@example.com": 1, alice: 2} WHERE k = 1`:  `UPDATE t SET m = {?: ?, ?: ?} WHERE k = ?`,
		`SELECT "secret", "Home"."secret" FROM t WHERE "secret" = 1`:         `SELECT ?, "Home".? FROM t WHERE ? = ?`,
		`SELECT m FROM "someone@example.com"`:                                `SELECT m FROM ?`,
	} {
		parsed, err := cql.Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		parts := dml.Resolve(parsed, "shop", func(string, string) *schema.Table { return table })
		if got := parts[0].Redacted(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
