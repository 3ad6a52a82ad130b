package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	apache "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/driver/yugabyte"
)

// client is one driver's session, behind the calls that application code makes.
type client struct {
	name         string
	query        func(text string, values ...any) query
	queryIn      func(ctx context.Context, text string, values ...any) query
	iter         func(text string, values ...any) rows
	scanner      func(text string, values ...any) gocql.Scanner
	batch        func(text string, rows [][]any) error
	batchOfTexts func(texts []string) error
	close        func()
}

type query interface {
	Exec() error
	Scan(...any) error
	MapScan(map[string]any) error
	ScanCAS(...any) (bool, error)
}

type rows interface {
	Scan(...any) bool
	MapScan(map[string]any) bool
	Close() error
}

// session is what the drivers' sessions have in common, but for their types.
type session[Q, B any, T ~byte] interface {
	Query(string, ...any) Q
	NewBatch(T) B
	ExecuteBatch(B) error
	Close()
}

func newClient[S gocql.Scanner, I interface {
	rows
	Scanner() S
}, Q interface {
	query
	Iter() I
	WithContext(context.Context) Q
}, B any, T ~byte](name string, s session[Q, B, T], add func(B, string, []any)) *client {
	return &client{
		name: name, close: s.Close,
		query: func(text string, values ...any) query { return s.Query(text, values...) },
		queryIn: func(ctx context.Context, text string, values ...any) query {
			return s.Query(text, values...).WithContext(ctx)
		},
		iter:    func(text string, values ...any) rows { return s.Query(text, values...).Iter() },
		scanner: func(text string, values ...any) gocql.Scanner { return s.Query(text, values...).Iter().Scanner() },
		batch: func(text string, rows [][]any) error {
			b := s.NewBatch(T(gocql.UnloggedBatch))
			for _, values := range rows {
				add(b, text, values)
			}
			return s.ExecuteBatch(b)
		},
		batchOfTexts: func(texts []string) error {
			b := s.NewBatch(T(gocql.UnloggedBatch))
			for _, text := range texts {
				add(b, text, nil)
			}
			return s.ExecuteBatch(b)
		},
	}
}

// opener connects one contestant to a keyspace.
type opener func(b *bench, keyspace string) (*client, error)

func onGocql(name string, tune func(*gocql.ClusterConfig)) opener {
	return func(b *bench, keyspace string) (*client, error) {
		s, err := b.plainSession(keyspace, tune)
		if err != nil {
			return nil, err
		}
		return newClient(name, s, func(b *gocql.Batch, text string, values []any) { b.Query(text, values...) }), nil
	}
}

func (b *bench) plainSession(keyspace string, tune func(*gocql.ClusterConfig)) (*gocql.Session, error) {
	cfg := gocql.NewCluster(b.hosts...)
	cfg.Keyspace = keyspace
	tune(cfg)
	return cfg.CreateSession()
}

func tokenAware(cfg *gocql.ClusterConfig) {
	cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
}

func tokenAwareNoWait(cfg *gocql.ClusterConfig) {
	tokenAware(cfg)
	cfg.WriteCoalesceWaitTime = 0
}

// No one wait is best at every load, so gocql tuned by hand runs with both.
var (
	gocqlDefaults    = onGocql("gocql, defaults", func(*gocql.ClusterConfig) {})
	gocqlTuned       = onGocql("gocql, token-aware", tokenAware)
	gocqlTunedNoWait = onGocql("gocql, token-aware, no write wait", tokenAwareNoWait)
)

func onApache(name string, wait time.Duration) opener {
	return func(b *bench, keyspace string) (*client, error) {
		cfg := apache.NewCluster(b.hosts...)
		cfg.Keyspace, cfg.WriteCoalesceWaitTime = keyspace, wait
		cfg.PoolConfig.HostSelectionPolicy = apache.TokenAwareHostPolicy(apache.RoundRobinHostPolicy())
		s, err := cfg.CreateSession()
		if err != nil {
			return nil, err
		}
		return newClient(name, s, func(b *apache.Batch, text string, values []any) { b.Query(text, values...) }), nil
	}
}

var apacheTunedNoWait = onApache("Apache v2, token-aware, no write wait", 0)

func cqlguard(b *bench, keyspace string) (*client, error) {
	s, err := b.guardedSession(keyspace, func(*driver.ClusterConfig) {})
	if err != nil {
		return nil, err
	}
	return newClient("cqlguard", s, func(b *driver.Batch, text string, values []any) { b.Query(text, values...) }), nil
}

func (b *bench) guardedSession(keyspace string, change func(*driver.ClusterConfig)) (*driver.Session, error) {
	cfg := driver.NewCluster(b.hosts...)
	cfg.Keyspace = keyspace
	change(cfg)
	return cfg.CreateSession()
}

func cqlguardOnFork(b *bench, keyspace string) (*client, error) {
	cfg := yugabyte.NewCluster(b.hosts...)
	cfg.Keyspace = keyspace
	s, err := cfg.CreateSession()
	if err != nil {
		return nil, err
	}
	return newClient("cqlguard/yugabyte", s, func(b *yugabyte.Batch, text string, values []any) { b.Query(text, values...) }), nil
}

// connect opens each contestant, runs use, and closes them.
func (b *bench) connect(keyspace string, openers []opener, use func([]*client) error) error {
	var clients []*client
	for _, open := range openers {
		c, err := open(b, keyspace)
		if err != nil {
			return err
		}
		defer c.close()
		clients = append(clients, c)
	}
	return use(clients)
}

// race compares clients that each have callers repeat op.
func (b *bench) race(title, unit string, clients []*client, callers int, op func(c *client, n int) error) error {
	var contestants []contestant
	for _, c := range clients {
		contestants = append(contestants, contestant{c.name, b.loop(callers, func(n int) error { return op(c, n) })})
	}
	return b.compare(title, unit, contestants...)
}

// inKeyspace creates a keyspace with that replication factor and those tables,
// runs use with a token-aware gocql session in it, and drops it.
func (b *bench) inKeyspace(factor int, ddl []string, use func(keyspace string, admin *gocql.Session) error) error {
	patient := func(cfg *gocql.ClusterConfig) {
		tokenAware(cfg)
		cfg.Timeout = time.Minute
	}
	root, err := b.plainSession("", patient)
	if err != nil {
		return err
	}
	defer root.Close()
	keyspace := "bench_" + strings.ToLower(rand.Text()[:10])
	create := fmt.Sprintf("CREATE KEYSPACE %s WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d}", keyspace, factor)
	if err := root.Query(create).Exec(); err != nil {
		return err
	}
	defer func() { _ = root.Query("DROP KEYSPACE " + keyspace).Exec() }() // the workload's error matters more

	admin, err := b.plainSession(keyspace, patient)
	if err != nil {
		return err
	}
	defer admin.Close()
	for _, statement := range ddl {
		if err := admin.Query(statement).Exec(); err != nil {
			return err
		}
	}
	return use(keyspace, admin)
}
