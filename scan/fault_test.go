package scan_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/scan"
)

const (
	childEnv = "SCAN_TEST_CHILD"
	faultDDL = "CREATE TABLE items (k int, id int, PRIMARY KEY (k, id))"
	rowCount = 6000
)

func loadItems(t *testing.T, session *driver.Session) (all []int) {
	for first := 0; first < rowCount; first += 30 {
		batch := session.NewBatch(driver.UnloggedBatch)
		batch.Cons = driver.All
		for id := first; id < first+30; id++ {
			batch.Query("INSERT INTO items (k, id) VALUES (?, ?)", first, id)
			all = append(all, id)
		}
		if err := session.ExecuteBatch(batch); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// scanUntilKilled is the child of TestAKilledScanResumes. It prints each id.
func scanUntilKilled() {
	session, err := config(os.Args[3:], os.Args[1]).CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	config := scan.Config{Columns: onlyID, Checkpoint: os.Args[2], Interval: 10 * time.Millisecond, Workers: 3, PageSize: 20, RowsPerSecond: 1500}
	log.Fatal(scan.Each(context.Background(), session, "items", config, func(row *scan.Row) error {
		var id int
		err := row.Scan(&id)
		fmt.Println(id)
		return err
	}))
}

func TestAKilledScanResumes(t *testing.T) {
	keyspace, path := testkit.Keyspace(t, 1, faultDDL), filepath.Join(t.TempDir(), "checkpoint")
	session := connect(t, testkit.Hosts(t), keyspace)
	want := loadItems(t, session)

	child := exec.CommandContext(t.Context(), os.Args[0], append([]string{keyspace, path}, testkit.Hosts(t)...)...)
	child.Env, child.Stderr = append(os.Environ(), childEnv+"=1"), t.Output()
	out, err := child.StdoutPipe()
	if err := errors.Join(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	var before []int
	for lines := bufio.NewScanner(out); lines.Scan(); {
		id, _ := strconv.Atoi(lines.Text())
		before = append(before, id)
		if len(before) >= rowCount/4 && savedRows(t, path) > 0 {
			_ = child.Process.Kill() // again for each line that was on its way
		}
	}
	if err := child.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the child ended with %v", err)
	}

	saved := savedRows(t, path)
	var after collector
	if err := scan.Each(t.Context(), session, "items", scan.Config{Columns: onlyID, Checkpoint: path, Workers: 7}, after.add); err != nil {
		t.Fatal(err)
	}
	same(t, "both runs", slices.Compact(slices.Sorted(slices.Values(append(before, after.ids...)))), want)
	if len(after.ids) != rowCount-saved {
		t.Errorf("the checkpoint had %d rows of %d, and %d were read after it", saved, rowCount, len(after.ids))
	}
	t.Logf("killed after %d rows, %d of them in the checkpoint", len(before), saved)
}

func TestANodeIsKilledInMidScan(t *testing.T) {
	cluster := testcluster.Private(t, testcluster.Options{Nodes: 3})
	onPort := func(cfg *driver.ClusterConfig) { cfg.Port, cfg.PageSize = cluster.Port(), 20 }
	admin := connect(t, cluster.Hosts(), "", onPort)
	for _, ddl := range []string{
		"CREATE KEYSPACE faults WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}",
		strings.Replace(faultDDL, "items", "faults.items", 1),
	} {
		if err := admin.Query(ddl).Exec(); err != nil {
			t.Fatal(err)
		}
	}
	session := connect(t, cluster.Hosts(), "faults", onPort)
	want := loadItems(t, session)
	inOrder := ids(t, session.Query("SELECT id FROM items").PageSize(rowCount+1))

	// A plain SELECT is under way too. As on gocql it needs a retry policy to outlast the node.
	iter := session.Query("SELECT id FROM items").RetryPolicy(&driver.ExponentialBackoffRetryPolicy{NumRetries: 20, Max: time.Second}).Iter()
	var selected []int
	read := func(until int) {
		for id := 0; len(selected) < until && iter.Scan(&id); {
			selected = append(selected, id)
		}
	}
	read(rowCount / 10)

	var rows collector
	var seen atomic.Int64
	err := scan.Each(t.Context(), session, "items", scan.Config{Columns: onlyID}, func(row *scan.Row) error {
		if seen.Add(1) == rowCount/4 {
			if err := cluster.Kill(1); err != nil {
				return err
			}
		}
		return rows.add(row)
	})
	read(2 * rowCount)
	if err := errors.Join(err, iter.Close()); err != nil {
		t.Fatal(err)
	}
	same(t, "scan.Each", rows.sorted(), want)
	same(t, "SELECT", selected, inOrder)
	if n, err := scan.Count(t.Context(), session, "items", scan.Config{}); err != nil || n != rowCount {
		t.Errorf("counted %d with a node down: %v", n, err)
	}

	if err := cluster.Kill(2); err != nil {
		t.Fatal(err)
	}
	_, err = scan.Count(t.Context(), session, "items", scan.Config{Attempts: 2})
	if !errors.As(err, new(*scan.RangeError)) {
		t.Errorf("without a quorum the count gave %v", err)
	}
}
