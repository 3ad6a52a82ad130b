package main

import (
	"fmt"
	"math/bits"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/scan"
)

func TestProgressClaimsOnlyWhatIsKnown(t *testing.T) {
	for want, p := range map[string]scan.Progress{
		"0%  0 rows":           {},
		"99%  7 rows  2s left": {Done: 0.999, Rows: 7, Left: 2 * time.Second},
	} {
		if got := describeProgress(p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCountOnTheStandIn(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	cluster := standin.New(t, standin.Config{})
	statements := []string{"CREATE KEYSPACE shop", "CREATE TABLE shop.orders (id int PRIMARY KEY, kind int)", "CREATE TABLE shop.lines (cart text, n int, PRIMARY KEY (cart, n))"}
	for id := range 300 {
		statements = append(statements, fmt.Sprintf("INSERT INTO shop.orders (id, kind) VALUES (%d, %d)", id, id%3),
			fmt.Sprintf("INSERT INTO shop.lines (cart, n) VALUES ('cart\t%d', %d)", bits.Len(uint(id)), id))
	}
	if err := cluster.Exec(statements...); err != nil {
		t.Fatal(err)
	}
	// 128 of the ids have eight bits, and 64 have seven.
	const largest = `ROWS  TOKEN                 KEY
128   -6854478632857894912  "cart\t8"
64    -1701797709192626176  "cart\t7"
`
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	for _, c := range []struct {
		args         []string
		out, message string
	}{
		{[]string{"shop.orders"}, "300\n", ""},
		{[]string{"Orders", "-k", "shop", "--where", "kind = 1", "--consistency", "one", "--checkpoint", checkpoint}, "100\n", ""},
		{[]string{"shop.orders", "--sample", "1", "--shard", "0/1"}, "300\n", "give or take 0"},
		{[]string{"shop.orders", "--checkpoint", checkpoint}, "", "another scan"},
		{[]string{"shop.orders", "--where", "WHERE kind = 1"}, "100\n", ""},
		{[]string{"shop.orders", "--rate=-1"}, "", "--rate cannot"},
		{[]string{"shop.lines", "--partitions", "2", "--page-size", "7"}, largest, ""},
		{[]string{"shop.lines", "--partitions=-1"}, "", "from 1 to"},
		{[]string{"shop.lines", "--partitions", "2", "--sample", "0.5"}, "", "together"},
		{[]string{"shop.lines", "--sample", "0.5"}, "300\n", "give or take 0"},
		{[]string{"orders"}, "", "keyspace.orders"},
		{[]string{"shop.carts"}, "", "cqlguard: there is no table shop.carts"},
		{[]string{"shop.orders", "--shard", "2"}, "", "like 0/4"},
		{[]string{"shop.orders", "--consistency", "most"}, "", "--consistency"},
	} {
		var out, message strings.Builder
		args := append([]string{"count", "--host", cluster.Hosts[0], "--port", strconv.Itoa(cluster.Port)}, c.args...)
		status := run(t.Context(), args, streams{strings.NewReader(""), &out, &message})
		if out.String() != c.out || !strings.Contains(message.String(), c.message) || (status == 0) != (c.out != "") {
			t.Errorf("%v: status %d, printed %q and %q", c.args, status, &out, &message)
		}
	}
}
