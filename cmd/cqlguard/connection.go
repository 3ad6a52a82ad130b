package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/schema"
)

const passwordEnv = "CQLGUARD_PASSWORD"

// connectionFlags say how to reach a cluster. What they leave out comes from
// cqlsh's environment variables and then from its files.
type connectionFlags struct {
	Hosts        []string      `name:"host" aliases:"hosts" help:"Contact points, as host or host:port (default: CQLSH_HOST, cqlshrc, 127.0.0.1)." placeholder:"HOST"`
	Port         int           `help:"CQL port (default: CQLSH_PORT, cqlshrc, 9042)." placeholder:"PORT"`
	Keyspace     string        `short:"k" help:"Keyspace, spelled as in CQL." placeholder:"NAME"`
	Username     string        `short:"u" help:"Role to log in as. Its password comes from --password-file, CQLGUARD_PASSWORD, cqlsh's files or a prompt." placeholder:"ROLE"`
	PasswordFile string        `help:"File whose first line is the password." placeholder:"FILE"`
	SSL          bool          `name:"ssl" aliases:"tls" help:"Use TLS."`
	CAFile       string        `name:"ca-file" help:"PEM certificates to trust; implies --ssl (default: SSL_CERTFILE, cqlshrc, the system's)." placeholder:"FILE"`
	CertFile     string        `help:"PEM client certificate; implies --ssl." placeholder:"FILE"`
	KeyFile      string        `help:"PEM key of the client certificate." placeholder:"FILE"`
	Cqlshrc      string        `help:"cqlsh's settings (default: ~/.cassandra/cqlshrc)." placeholder:"FILE"`
	Credentials  string        `help:"cqlsh's credentials (default: ~/.cassandra/credentials)." placeholder:"FILE"`
	Timeout      time.Duration `default:"30s" help:"Limit for connecting and for each request."`
}

// identifier reads a name as CQL does.
func identifier(name string) string {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		return name[1 : len(name)-1]
	}
	return strings.ToLower(name)
}

// connect opens a session on the keyspace, which it returns, and which may be
// empty. Adjust, if not nil, can change the config first.
func (f *connectionFlags) connect(std streams, adjust func(*gocql.ClusterConfig)) (*gocql.Session, string, error) {
	cluster, err := f.cluster(std)
	if err != nil {
		return nil, "", err
	}
	if adjust != nil {
		adjust(cluster)
	}
	session, err := cluster.CreateSession()
	if err == nil {
		return session, cluster.Keyspace, nil
	}
	// The driver's error for a missing keyspace does not name the cause.
	if keyspace := cluster.Keyspace; keyspace != "" && errors.Is(err, gocql.ErrNoConnectionsStarted) {
		cluster.Keyspace = ""
		if bare, bareErr := cluster.CreateSession(); bareErr == nil {
			defer bare.Close()
			if replication, err := schema.LoadReplication(context.Background(), systemTables{bare}, keyspace); replication == nil && err == nil {
				return nil, "", fmt.Errorf("the cluster has no keyspace %q", keyspace)
			}
		}
	}
	return nil, "", fmt.Errorf("cannot connect to %s: %s", strings.Join(cluster.Hosts, ", "), driverSteps.Replace(err.Error()))
}

// driverSteps drops what gocql puts before the cause, which it does not wrap.
var driverSteps = strings.NewReplacer("gocql: unable to create session: ", "", "unable to discover protocol version: ", "")

func (f *connectionFlags) cluster(std streams) (*gocql.ClusterConfig, error) {
	rc, err := readCqlshFile(f.Cqlshrc, "cqlshrc")
	if err != nil {
		return nil, err
	}
	hosts := f.Hosts
	if len(hosts) == 0 {
		hosts = []string{cmp.Or(os.Getenv("CQLSH_HOST"), rc.get("connection", "hostname"), "127.0.0.1")}
	}
	cluster := gocql.NewCluster(hosts...)
	cluster.Port = f.Port
	if f.Port == 0 {
		port := cmp.Or(os.Getenv("CQLSH_PORT"), rc.get("connection", "port"), "9042")
		cluster.Port, err = strconv.Atoi(port)
		if err != nil {
			return nil, fmt.Errorf("the port %q, from CQLSH_PORT or cqlshrc, is not a number", port)
		}
	}
	cluster.Keyspace = identifier(cmp.Or(f.Keyspace, rc.get("authentication", "keyspace")))
	cluster.Timeout, cluster.ConnectTimeout = f.Timeout, f.Timeout
	cluster.Logger = log.New(io.Discard, "", 0)
	cluster.Policy = &guard.Policy{Logger: slog.New(slog.DiscardHandler)}
	cluster.SslOpts, err = f.tls(rc, hosts[0])
	if err != nil {
		return nil, err
	}
	cluster.Authenticator, err = f.authenticator(rc, std)
	return cluster, err
}

func (f *connectionFlags) authenticator(rc cqlshFile, std streams) (gocql.Authenticator, error) {
	credentials, err := readCqlshFile(cmp.Or(f.Credentials, expandHome(rc.get("authentication", "credentials"))), "credentials")
	if err != nil {
		return nil, err
	}
	username, password := f.Username, os.Getenv(passwordEnv)
	if f.PasswordFile != "" {
		text, err := readText(f.PasswordFile)
		if err != nil {
			return nil, err
		}
		password, _, _ = strings.Cut(strings.ReplaceAll(string(text), "\r", "\n"), "\n")
	}
	for _, saved := range []struct {
		file    cqlshFile
		section string
	}{{credentials, "PlainTextAuthProvider"}, {rc, "auth_provider"}, {rc, "authentication"}} {
		// A saved password is only sent for the role that it was saved with.
		name := saved.file.get(saved.section, "username")
		username = cmp.Or(username, name)
		if name != "" && name == username {
			password = cmp.Or(password, saved.file.get(saved.section, "password"))
		}
	}
	switch {
	case username == "" && f.PasswordFile != "":
		return nil, errors.New("--password-file needs --username")
	case username == "":
		return nil, nil
	case password == "":
		password, err = prompt(std, username)
		if err != nil {
			return nil, err
		}
	}
	return gocql.PasswordAuthenticator{Username: username, Password: password}, nil
}

func prompt(std streams, username string) (string, error) {
	terminal, ok := std.in.(*os.File)
	if !ok || !term.IsTerminal(int(terminal.Fd())) {
		return "", fmt.Errorf("no password for %s: use --password-file or %s, or run in a terminal", username, passwordEnv)
	}
	_, _ = fmt.Fprintf(std.err, "Password for %s: ", username)
	password, err := term.ReadPassword(int(terminal.Fd()))
	_, _ = fmt.Fprintln(std.err)
	return string(password), err
}

func (f *connectionFlags) tls(rc cqlshFile, host string) (*gocql.SslOptions, error) {
	if !f.SSL && f.CAFile == "" && f.CertFile == "" && !rc.isTrue("connection", "ssl") {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if certFile := cmp.Or(f.CertFile, expandHome(rc.get("ssl", "usercert"))); certFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, cmp.Or(f.KeyFile, expandHome(rc.get("ssl", "userkey")), certFile))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	caFile := cmp.Or(f.CAFile, expandHome(cmp.Or(os.Getenv("SSL_CERTFILE"), rc.get("certfiles", host), rc.get("ssl", "certfile"))))
	switch {
	case f.CAFile == "" && strings.EqualFold(cmp.Or(os.Getenv("SSL_VALIDATE"), rc.get("ssl", "validate")), "false"):
		config.InsecureSkipVerify = true
	case caFile != "":
		pem, err := readText(caFile)
		if err != nil {
			return nil, err
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
		config.InsecureSkipVerify, config.VerifyConnection = true, signedBy(roots)
	}
	return &gocql.SslOptions{Config: config}, nil
}

// signedBy checks the chain but not the name, as cqlsh does, since nodes are
// reached by addresses that their certificates seldom list.
func signedBy(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
