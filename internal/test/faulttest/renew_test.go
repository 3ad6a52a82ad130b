package faulttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// preparedTexts returns the texts with a prefix that the stand-in was asked to prepare.
func preparedTexts(cluster *standin.Cluster, prefix string) map[string]bool {
	texts := map[string]bool{}
	for _, r := range cluster.TakeRequests(standin.Prepare) {
		if text := r.Statements[0].Text; strings.HasPrefix(text, prefix) {
			texts[text] = true
		}
	}
	return texts
}

// Cassandra admits to a full cache only a text that it has seen before.
func TestAForgottenLiftedTextIsPreparedAgain(t *testing.T) {
	cluster := newStandIn(t)
	c := connect(t, cluster.Hosts, cluster.Port)
	const rounds, callers = 20, 3
	for range rounds {
		var running sync.WaitGroup
		for id := range callers {
			running.Go(func() {
				increment := fmt.Sprintf("UPDATE ks.counters SET n = n + 1 WHERE id = %d", id)
				b := c.NewBatch(driver.CounterBatch)
				b.Query(increment)
				b.Query(increment)
				testkit.Equal(t, "error", errors.Join(c.Query(increment).Exec(), c.ExecuteBatch(b)), nil)
			})
		}
		running.Wait()
		cluster.Forget()
	}
	// A busy machine can make a renewal give up, but not most of them.
	if texts := preparedTexts(cluster, "UPDATE /* cqlguard"); len(texts) == 0 || len(texts) > rounds/2 {
		t.Errorf("these texts were prepared: %v", texts)
	}
	var n int
	must(t, c.Query("SELECT n FROM ks.counters WHERE id = 1").Scan(&n))
	testkit.Equal(t, "count", n, 3*rounds)
}

func TestASlowRequestHoldsUpNoOtherWhileItsTextIsForgotten(t *testing.T) {
	const increment = "UPDATE ks.counters SET n = n + 1 WHERE id = 1"
	for name, slowOneRenews := range map[string]bool{"it prepares the text again": true, "it was sent before": false} {
		t.Run(name, func(t *testing.T) {
			cluster := standin.New(t, standin.Config{Nodes: 1})
			must(t, cluster.Exec("CREATE KEYSPACE ks", "CREATE TABLE ks.counters (id int PRIMARY KEY, n counter)"))
			c := connect(t, cluster.Hosts, cluster.Port)
			must(t, c.Query("UPDATE ks.counters SET n = n + 1 WHERE id = 2").Exec()) // so that the key is seen to vary
			must(t, errors.Join(c.Query(increment).Exec(), c.Query(increment).Exec()))
			if slowOneRenews {
				cluster.Forget()
			}
			var seen atomic.Bool
			arrived, release, slow := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			cluster.Intercept(func(r standin.Request) standin.Fault {
				if r.Kind != standin.Write || seen.Swap(true) {
					return standin.Fault{}
				}
				close(arrived)
				return standin.Fault{Hold: release}
			})
			go func() { slow <- c.Query(increment).Exec() }()
			<-arrived
			cluster.Forget()

			ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
			defer cancel()
			testkit.Equal(t, "the other's error", c.Query(increment).WithContext(ctx).Exec(), nil)
			close(release)
			must(t, errors.Join(<-slow, c.Query(increment).Exec()))

			testkit.Equal(t, "lifted texts", len(preparedTexts(cluster, "UPDATE /* cqlguard")), 1)
			var n int
			must(t, c.Query("SELECT n FROM ks.counters WHERE id = 1").Scan(&n))
			testkit.Equal(t, "count", n, 5)
		})
	}
}
