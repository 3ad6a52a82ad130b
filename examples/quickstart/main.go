// Command quickstart runs one small service twice, on gocql and on cqlguard, and
// prints the rates and the findings. The two copies of the service, shop and
// guardedshop, differ in one import.
//
// It starts a Cassandra node, which takes Java 17 and Maven, unless
// CQLGUARD_HOSTS names a cluster. It creates one keyspace and drops it again.
package main

//go:generate sh -c "(echo '// Code generated from ../shop by changing one import. DO NOT EDIT.'; echo; sed 's|github.com/gocql/gocql|github.com/cqlguard/cqlguard/driver|' shop/shop.go) > guardedshop/shop.go"

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/batch"
	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/examples/quickstart/shop"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/pool"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := start(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func start(ctx context.Context) error {
	cluster, err := testcluster.Join(ctx, testcluster.Options{Nodes: 1, Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer cluster.Close()
	d := &demo{ctx: ctx, out: os.Stdout, orders: 200_000, round: 400 * time.Millisecond}
	for _, host := range cluster.Hosts() {
		d.hosts = append(d.hosts, net.JoinHostPort(host, strconv.Itoa(cluster.Port())))
	}
	fmt.Fprintln(os.Stderr, "Loading the shop, then running it on both drivers (about 30 s)")
	return d.run()
}

const products = 50_000

// demo is one run of the comparison.
type demo struct {
	ctx      context.Context
	out      io.Writer
	hosts    []string
	keyspace string
	orders   int
	round    time.Duration
}

func (d *demo) run() (err error) {
	defer pool.CloseIdle()
	admin, err := d.plainConfig().CreateSession()
	if err != nil {
		return err
	}
	defer admin.Close()
	keyspace := "quickstart_" + strings.ToLower(rand.Text()[:8])
	if err := admin.Query("CREATE KEYSPACE " + keyspace + " WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}").Exec(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, admin.Query("DROP KEYSPACE "+keyspace).Exec()) }()
	d.keyspace = keyspace
	if err := d.load(); err != nil {
		return err
	}
	return d.compare(admin)
}

// driverLog drops gocql's complaint about each session that closes while it still dials.
var driverLog = log.New(io.Discard, "", 0)

func (d *demo) plainConfig() *gocql.ClusterConfig {
	cfg := gocql.NewCluster(d.hosts...)
	cfg.Keyspace, cfg.Logger = d.keyspace, driverLog
	return cfg
}

// guardedConfig keeps the findings out of the log, since they are printed at the end.
func (d *demo) guardedConfig() *driver.ClusterConfig {
	cfg := driver.NewCluster(d.hosts...)
	cfg.Keyspace, cfg.Policy = d.keyspace, &guard.Policy{Logger: slog.New(slog.DiscardHandler)}
	cfg.Logger = driverLog
	return cfg
}

func (d *demo) load() error {
	session, err := d.guardedConfig().CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()
	for _, table := range shop.Schema {
		if err := session.Query(table).WithContext(d.ctx).Exec(); err != nil {
			return err
		}
	}
	return d.bulk(session, products+d.orders, func(w *batch.Writer, i int) error {
		if i < products {
			return w.Write(d.ctx, "INSERT INTO products (id, name, cents) VALUES (?, ?, ?)", i, fmt.Sprint("product ", i), 100+i%900)
		}
		return d.writeOrder(w, i-products)
	})
}

func (d *demo) writeOrder(w *batch.Writer, i int) error {
	return w.Write(d.ctx, "INSERT INTO orders (customer, number, cents) VALUES (?, ?, ?)", i/100, i%100, i%5000)
}

func (d *demo) bulk(session *driver.Session, count int, write func(w *batch.Writer, i int) error) error {
	w, err := batch.NewWriter(session, batch.Config{})
	if err != nil {
		return err
	}
	for i := 0; i < count && err == nil; i++ {
		err = write(w, i)
	}
	return errors.Join(err, w.Close(d.ctx))
}
