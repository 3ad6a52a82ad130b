package driver_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestANewSessionSeesARecreatedColumn(t *testing.T) {
	t.Parallel()
	const create = "CREATE TABLE t (k int PRIMARY KEY, v %s, at timestamp)"
	keyspace := testkit.Keyspace(t, 1, fmt.Sprintf(create, "int"), "INSERT INTO t (k, v) VALUES (0, 42)")
	ordinary := [2]string{"SELECT v FROM t WHERE k = ?", "UPDATE t SET v = ? WHERE k = ?"}
	cases := []struct {
		name   string
		texts  [2]string
		events bool
		config func(*gocql.ClusterConfig)
	}{
		{name: "with events", texts: ordinary, events: true},
		{name: "without events", texts: ordinary},
		// The wrapper sends these as they are written.
		{name: "a frozen literal", events: true, texts: [2]string{
			"SELECT v FROM t WHERE k = ? AND at < 'now' ALLOW FILTERING", "UPDATE t SET v = ?, at = 'now' WHERE k = ?",
		}},
	}
	for i := range cases {
		c, dialer := &cases[i], new(countingDialer)
		c.config = func(cfg *gocql.ClusterConfig) { cfg.Dialer, cfg.Events.DisableSchemaEvents = dialer, !c.events }
		old := connect(t, keyspace, c.config)
		for range 12 { // on every node
			must(t, old.Query(c.texts[0], 0).Exec())
			must(t, old.Query(c.texts[1], 42, 0).Exec())
		}
	}
	testkit.Define(t, keyspace, "DROP TABLE t", fmt.Sprintf(create, "float"), "INSERT INTO t (k, v, at) VALUES (0, 42, 0)")

	// Once another client has prepared a text again, the nodes tell nobody else to.
	rival := connectPlain(t, "")
	for _, c := range cases {
		for _, text := range c.texts {
			for range 3 {
				_ = rival.Query(qualify(text, keyspace)).Exec() // it is prepared, and then fails for want of values
			}
		}
	}
	for i, c := range cases {
		s := connect(t, keyspace, c.config)
		row := map[string]any{}
		must(t, s.Query(c.texts[0], 0).MapScan(row))
		testkit.Equal(t, c.name+": read", row["v"], any(float32(42)))
		// An int fits only the old type.
		for range 6 {
			testkit.Equal(t, c.name+": an int is refused", s.Query(c.texts[1], 7, i+1).Exec() != nil, true)
		}
		must(t, s.Query(c.texts[1], float32(7), i+1).Exec())
		var stored float32
		must(t, rival.Query(qualify("SELECT v AS stored FROM t WHERE k = ?", keyspace), i+1).Scan(&stored))
		testkit.Equal(t, c.name+": stored", stored, 7)
	}
}

// qualify names the keyspace of table t as the wrapper does.
func qualify(text, keyspace string) string {
	return strings.Replace(text, " t ", fmt.Sprintf(" %q.t ", keyspace), 1)
}

// closingDialer opens no more connections once it is closed, as after a change of password.
type closingDialer struct{ closed atomic.Bool }

func (d *closingDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if d.closed.Load() {
		return nil, errors.New("refused by the test")
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func TestAnOpenSessionNeedsNoFurtherLogin(t *testing.T) {
	t.Parallel()
	dialer := new(closingDialer)
	login := func(c *gocql.ClusterConfig) {
		c.Dialer, c.Authenticator, c.Consistency = dialer, gocql.PasswordAuthenticator{Username: "app"}, gocql.One
	}
	tables := map[string]string{"system_auth": "roles", "system_traces": "sessions"}
	sessions := map[string]*gocql.Session{}
	for keyspace := range tables {
		sessions[keyspace] = connect(t, keyspace, login)
		_, err := sessions[keyspace].KeyspaceMetadata(keyspace)
		must(t, err)
	}
	dialer.closed.Store(true)

	for range 2 {
		for keyspace, s := range sessions {
			got, err := s.Query("DESCRIBE TABLES").Iter().SliceMap()
			must(t, err)
			want, err := connectPlain(t, keyspace).Query("DESCRIBE TABLES").Iter().SliceMap()
			must(t, err)
			testkit.Equal(t, "tables", fmt.Sprint(got), fmt.Sprint(want))

			_ = s.AwaitSchemaAgreement(cancelled()) // this outdates the metadata
			metadata, err := s.KeyspaceMetadata(keyspace)
			must(t, err)
			testkit.Equal(t, "the table is listed", metadata.Tables[tables[keyspace]] != nil, true)
		}
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
