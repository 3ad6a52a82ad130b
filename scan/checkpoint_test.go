package scan_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/scan"
)

func savedRows(t testing.TB, path string) int {
	t.Helper()
	var saved struct{ Rows int }
	text, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(text, &saved)); err != nil {
		t.Fatal(err)
	}
	return saved.Rows
}

func TestCheckpoints(t *testing.T) {
	y := newYCQL(t, 2000, "CREATE TABLE shop.others (id int PRIMARY KEY, kind int)")
	session, path := y.connect(t), filepath.Join(t.TempDir(), "checkpoint")
	config := scan.Config{Columns: onlyID, Where: "kind < ?", Values: []any{98765}, PageSize: 20, Checkpoint: path}
	var rows collector
	for row, err := range scan.Rows(t.Context(), session, "items", config) {
		if err != nil || rows.add(row) != nil || len(rows.ids) == 1500 {
			break
		}
	}
	saved, err := os.ReadFile(path)
	if info, _ := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(string(saved), "98765") {
		t.Fatalf("the checkpoint is missing, open to others or holds a value: %v", err)
	}

	refused := func(name, table, text, want string, change func(*scan.Config)) {
		other := config
		other.Checkpoint = filepath.Join(t.TempDir(), "other")
		change(&other)
		if err := os.WriteFile(other.Checkpoint, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		err := scan.Each(t.Context(), session, table, other, rows.add)
		if after, _ := os.ReadFile(other.Checkpoint); !errors.Is(err, scan.ErrCheckpoint) || !strings.Contains(err.Error(), want) || string(after) != text {
			t.Errorf("%s: got %v, want %q and the file unchanged", name, err, want)
		}
	}
	text, asIs := string(saved), func(*scan.Config) {}
	refused("table", "others", text, "shop.items", asIs)
	refused("columns", "items", text, "another scan", func(c *scan.Config) { c.Columns = nil })
	refused("values", "items", text, "another scan", func(c *scan.Config) { c.Values = []any{1} })
	refused("shard", "items", text, "another scan", func(c *scan.Config) { c.Shards = 2 })
	refused("empty", "items", "", "damaged", asIs)
	refused("cut short", "items", text[:len(text)/2], "damaged", asIs)
	refused("edited", "items", strings.Replace(text, `"last": "`, `"last": "1`, 1), "checksum", asIs)
	refused("newer", "items", strings.Replace(text, `"version": 1`, `"version": 2`, 1), "version is 2", asIs)

	if err := os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	y.Split("shop.items")
	config.Workers, config.Values = 2, []any{int32(98765)}
	for range 2 { // the second finds it finished
		if err := scan.Each(t.Context(), y.connect(t), "items", config, rows.add); err != nil {
			t.Fatal(err)
		}
	}
	if same(t, "ids", slices.Compact(rows.sorted()), y.ids); len(rows.ids) > 3200 {
		t.Errorf("%d rows were handed over, so it began again", len(rows.ids))
	}
}

func TestAFailedFlushKeepsTheCheckpointBack(t *testing.T) {
	y, path, errFull := newYCQL(t, 100), filepath.Join(t.TempDir(), "checkpoint"), errors.New("the disk is full")
	config := scan.Config{Checkpoint: path, Flush: func() error { return errFull }}
	if err := scan.Each(t.Context(), y.connect(t), "items", config, func(*scan.Row) error { return nil }); !errors.Is(err, errFull) || savedRows(t, path) != 0 {
		t.Errorf("got %v, with %d rows saved as read", err, savedRows(t, path))
	}
}

func TestAResumedCountIsExact(t *testing.T) {
	y := newYCQL(t, 3000)
	session, config := y.connect(t), scan.Config{Checkpoint: filepath.Join(t.TempDir(), "checkpoint"), Workers: 2, PageSize: 20}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var requests atomic.Int64
	y.Intercept(func(r standin.Request) standin.Fault {
		if isRange(r) && requests.Add(1) == 6 {
			cancel()
		}
		return standin.Fault{}
	})
	if _, err := scan.Count(ctx, session, "items", config); !errors.Is(err, context.Canceled) || savedRows(t, config.Checkpoint) == 0 {
		t.Fatalf("got %v, with %d rows saved", err, savedRows(t, config.Checkpoint))
	}
	if n, err := scan.Count(t.Context(), session, "items", config); err != nil || n != 3000 {
		t.Errorf("counted %d: %v", n, err)
	}
}

// The fixture is never changed. All of it must be accepted but the table's id, which is checked last.
func TestAVersion1CheckpointOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/checkpoint-v1.json")
	config := scan.Config{Columns: onlyID, Where: "kind < ?", Values: []any{5}, Shard: 1, Shards: 2, Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
	if err := errors.Join(err, os.WriteFile(config.Checkpoint, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	err = scan.Each(t.Context(), newYCQL(t, 2).connect(t), "items", config, new(collector).add)
	if err == nil || !strings.Contains(err.Error(), "another table of that name") {
		t.Errorf("got %v", err)
	}
}
