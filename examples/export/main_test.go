package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestExportResumes(t *testing.T) {
	const rows = 1000
	cluster := standin.New(t, standin.Config{})
	statements := []string{"CREATE KEYSPACE shop", "CREATE TABLE shop.orders (id int PRIMARY KEY, note text)"}
	for id := range rows {
		statements = append(statements, fmt.Sprintf("INSERT INTO shop.orders (id) VALUES (%d)", id))
	}
	cfg := gocql.NewCluster(cluster.Hosts...)
	cfg.Port, cfg.PageSize, cfg.Timeout, cfg.ConnectTimeout = cluster.Port, 10, testkit.Timeout, testkit.Timeout
	session, err := cfg.CreateSession()
	if err := errors.Join(err, cluster.Exec(statements...)); err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var reads atomic.Int64
	cluster.Intercept(func(r standin.Request) standin.Fault {
		if r.Kind == standin.Read && reads.Add(1) == 60 {
			cancel()
		}
		return standin.Fault{}
	})
	path := filepath.Join(t.TempDir(), "orders.jsonl")
	if err := export(ctx, session, "shop.orders", path); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	text, err := os.ReadFile(path)
	if err := errors.Join(err, os.WriteFile(path, append(text, `{"id":`...), 0o600), export(t.Context(), session, "shop.orders", path)); err != nil {
		t.Fatal(err)
	}

	text, _ = os.ReadFile(path)
	seen := map[any]bool{}
	for line := range strings.Lines(string(text)) {
		var row map[string]any
		if err := json.Unmarshal([]byte(line), &row); err != nil || len(row) != 2 || row["note"] != nil {
			t.Fatalf("%q: %v", line, err)
		}
		seen[row["id"]] = true
	}
	if len(seen) != rows {
		t.Errorf("the file has %d rows of %d", len(seen), rows)
	}
}

func TestExportWritesVectors(t *testing.T) {
	if testcluster.Is41() {
		t.Skip("Cassandra 4.1 has no vectors")
	}
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE items (id int PRIMARY KEY, v vector<float, 2>)", "INSERT INTO items (id, v) VALUES (1, [0.5, -2])")
	cfg := gocql.NewCluster(testkit.Hosts(t)...)
	cfg.Timeout, cfg.ConnectTimeout, cfg.Policy = testkit.Timeout, testkit.Timeout, testkit.Quiet()
	path := filepath.Join(t.TempDir(), "items.jsonl")
	testkit.Must(t, export(t.Context(), testkit.Open(t, cfg.CreateSession), keyspace+".items", path))
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	testkit.Equal(t, "the file", string(text), `{"id":1,"v":[0.5,-2]}`+"\n")
}
