package faulttest

import (
	"context"
	"net"
	"sync"
	"syscall"
	"testing"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// cutter is a dialer that can cut its newest connection, and then refuses to replace it.
type cutter struct {
	mu      sync.Mutex
	conns   []net.Conn
	cut     bool
	refused int
}

func (d *cutter) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cut {
		d.refused++
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		d.conns = append(d.conns, conn)
	}
	return conn, err
}

func (d *cutter) cutNewest() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut = true
	return d.conns[len(d.conns)-1].Close()
}

func (d *cutter) counts() (dialled, refused int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns), d.refused
}

func TestTwoConnectionsSurviveTheLossOfOne(t *testing.T) {
	cluster := standin.New(t, standin.Config{Nodes: 1})
	must(t, cluster.Exec("CREATE KEYSPACE ks", "CREATE TABLE ks.items (id int PRIMARY KEY, v text)"))
	type exec func(text string, id int) error
	for name, open := range map[string]func(*testing.T, *cutter) exec{
		"gocql": func(t *testing.T, dialer *cutter) exec {
			cfg := plainConfig(cluster.Hosts, cluster.Port)
			cfg.NumConns, cfg.Dialer = 2, dialer
			s := testkit.Open(t, cfg.CreateSession)
			return func(text string, id int) error { return s.Query(text, id).Exec() }
		},
		"the wrapper": func(t *testing.T, dialer *cutter) exec {
			c := connect(t, cluster.Hosts, cluster.Port, func(cfg *driver.ClusterConfig) { cfg.NumConns, cfg.Dialer = 2, dialer })
			return func(text string, id int) error { return c.Query(text, id).Exec() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			dialer := new(cutter)
			exec := open(t, dialer)
			must(t, exec(read, 0))
			// The control connection comes first, and the last joins the pool in the background.
			testkit.Eventually(t, "there are two connections beside the control connection", func() bool {
				dialled, _ := dialer.counts()
				return dialled == 3 && exec(read, 0) == nil
			})
			must(t, dialer.cutNewest())
			testkit.Eventually(t, "the driver tries to replace it", func() bool {
				_ = exec(read, 0) // it may be the one to meet the cut
				_, refused := dialer.counts()
				return refused > 0
			})
			for id := range 100 {
				must(t, exec(read, id))
				must(t, exec(write, id))
			}
		})
	}
}
