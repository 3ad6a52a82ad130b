package pool_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/pool"
)

func TestCredentialsAndTLSAreNeverShared(t *testing.T) {
	isolate(t)
	cluster := testcluster.Private(t, testcluster.Options{Secure: true})
	as := func(user, password string) *gocql.ClusterConfig {
		pem, err := os.ReadFile(cluster.CAFile())
		must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(pem)
		return config(t, func(c *gocql.ClusterConfig) {
			c.Hosts, c.Port, c.Consistency = cluster.Hosts(), cluster.Port(), gocql.One
			c.Authenticator = &gocql.PasswordAuthenticator{Username: user, Password: password}
			c.SslOpts = &gocql.SslOptions{Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, EnableHostVerification: true}
		})
	}
	adminConfig := as(testcluster.Username, testcluster.Password)
	admin := open(t, adminConfig)
	for _, text := range []string{
		"CREATE KEYSPACE vault WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
		"CREATE TABLE vault.t (k int PRIMARY KEY)",
		"CREATE ROLE guest WITH PASSWORD = 'guest' AND LOGIN = true",
	} {
		must(t, admin.Query(text).Exec())
	}
	const read = "SELECT k FROM vault.t WHERE k = 1"
	must(t, open(t, as(testcluster.Username, testcluster.Password)).Query(read).Exec())
	testkit.Equal(t, "sets for equal, separately built settings", len(pool.Stats()), 1)

	refused := map[string]*gocql.ClusterConfig{"a wrong password": as(testcluster.Username, "wrong"), "the same config with another password": adminConfig}
	adminConfig.Authenticator.(*gocql.PasswordAuthenticator).Password = "changed"
	for name, change := range map[string]func(*gocql.ClusterConfig){
		"no password": func(c *gocql.ClusterConfig) { c.Authenticator = nil },
		"no TLS":      func(c *gocql.ClusterConfig) { c.SslOpts = nil },
		"other roots": func(c *gocql.ClusterConfig) { c.SslOpts.RootCAs = x509.NewCertPool() },
	} {
		refused[name] = as(testcluster.Username, testcluster.Password)
		change(refused[name])
	}
	for name, cfg := range refused {
		if s, err := cfg.CreateSession(); err == nil {
			s.Close()
			t.Errorf("%s connected", name)
		}
	}

	t.Run("a masked partition key", func(t *testing.T) { testMaskedPartitionKey(t, as) })

	var guest *gocql.Session
	testkit.Eventually(t, "the new role can log in", func() bool {
		guest, _ = as("guest", "guest").CreateSession()
		return guest != nil
	})
	defer guest.Close()
	var denied gocql.RequestError
	if err := guest.Query(read).Exec(); !errors.As(err, &denied) || denied.Code() != gocql.ErrCodeUnauthorized {
		t.Errorf("another role read the table: %v", err)
	}
	must(t, admin.Query(read).Exec())

	// An authenticator that looks the same each time may still log in as another role.
	ambient := as("", "")
	ambient.Authenticator = fromEnvironment{}
	t.Setenv("ROLE", testcluster.Username)
	t.Setenv("PASSWORD", testcluster.Password)
	must(t, open(t, ambient).Query(read).Exec())
	t.Setenv("ROLE", "guest")
	t.Setenv("PASSWORD", "guest")
	if err := open(t, ambient).Query(read).Exec(); !errors.As(err, &denied) || denied.Code() != gocql.ErrCodeUnauthorized {
		t.Errorf("another role read the table through an equal authenticator: %v", err)
	}

	changePassword(t, admin, as("guest", "guest"))

	// TLS from a file goes through the flushing dialer too, and the file is needed only at first.
	byFile := as(testcluster.Username, testcluster.Password)
	byFile.Keyspace, byFile.SslOpts = "vault", &gocql.SslOptions{CaPath: filepath.Join(t.TempDir(), "ca.pem"), EnableHostVerification: true}
	must(t, os.Symlink(cluster.CAFile(), byFile.SslOpts.CaPath))
	s := open(t, byFile)
	must(t, errors.Join(os.Remove(byFile.SslOpts.CaPath), s.Query(read).Exec(), s.Query("DESCRIBE TABLES").Exec()))
}

type fromEnvironment struct{}

func (fromEnvironment) Challenge(request []byte) ([]byte, gocql.Authenticator, error) {
	return gocql.PasswordAuthenticator{Username: os.Getenv("ROLE"), Password: os.Getenv("PASSWORD")}.Challenge(request)
}

func (fromEnvironment) Success([]byte) error { return nil }

// changePassword checks that the guest's old password opens no new session, and that an open one works on.
func changePassword(t *testing.T, admin *gocql.Session, guest *gocql.ClusterConfig) {
	guest.Keyspace = "vault"
	before := open(t, guest)
	_, err := before.KeyspaceMetadata("vault")
	must(t, err)
	// The server refuses to change a password twice within five seconds, and caches credentials for two.
	testkit.Eventually(t, "the password is changed", func() bool { return admin.Query("ALTER ROLE guest WITH PASSWORD = 'new'").Exec() == nil })
	unshared := *guest
	unshared.Policy = &guard.Policy{Logger: guest.Policy.Logger, Disable: []guard.Feature{guard.Sharing}}
	refusal := func(cfg *gocql.ClusterConfig) string {
		s, err := cfg.CreateSession()
		if err == nil {
			s.Close()
		}
		return fmt.Sprint(err)
	}
	testkit.Eventually(t, "the server refuses the old password", func() bool { return strings.Contains(refusal(&unshared), "password") })
	time.Sleep(2 * time.Second) // the age that a login may have
	testkit.Equal(t, "a new session's error", refusal(guest), refusal(&unshared))

	must(t, admin.Query("CREATE TABLE vault.later (k int PRIMARY KEY)").Exec())
	tables, err := before.Query("DESCRIBE TABLES").Iter().SliceMap()
	if err != nil || len(tables) != 2 {
		t.Errorf("DESCRIBE TABLES gave %v, %v", tables, err)
	}
	testkit.Eventually(t, "the metadata lists the new table", func() bool {
		metadata, err := before.KeyspaceMetadata("vault")
		must(t, err)
		return metadata.Tables["later"] != nil
	})
}
