// Package testcluster runs a real Apache Cassandra on loopback for tests,
// examples and benchmarks. It needs Linux or macOS, Java 17 and, the first time,
// Maven. Jars, data and locks live under cqlguard in [os.UserCacheDir]. It runs
// Cassandra 5.0, or 4.1 on Java 11 if [VersionEnv] says so.
//
// [Join] and [Shared] use one cluster for all of the user's processes; it stops
// shortly after the last of them has left. [Start] and [Private] give a cluster
// whose nodes the caller may kill and freeze. However a process ends, the nodes
// that only it was using stop and their data is removed.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// HostsEnv is the environment variable that names an existing cluster, as
// comma-separated host[:port].
const HostsEnv = "CQLGUARD_HOSTS"

// The superuser of a Secure cluster.
const (
	Username = "cassandra"
	Password = "cassandra"
)

// Options describes a cluster.
type Options struct {
	// Nodes is 1 or 3. The default is 1.
	Nodes int
	// Secure turns on PasswordAuthenticator, CassandraAuthorizer and mandatory
	// client TLS. Only a private cluster can be secure.
	Secure bool
	// Optimised turns on the JVM's optimising compiler, which takes half of the
	// nodes' time for minutes and repays it only in a benchmark. Such a shared
	// cluster is apart from the other.
	Optimised bool
	// Progress receives a line every few seconds of waiting. The default is silence.
	Progress io.Writer
}

func (o Options) normalized() (Options, error) {
	if o.Nodes == 0 {
		o.Nodes = 1
	}
	if o.Nodes != 1 && o.Nodes != 3 {
		return o, fmt.Errorf("a cluster has 1 or 3 nodes, not %d", o.Nodes)
	}
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	return o, nil
}

// endpoint is what a client knows of a cluster.
type endpoint struct {
	Hosts    []string
	Port     int
	CAFile   string
	LogFiles []string
}

// A Cluster is a running Cassandra. Its nodes are numbered from 0, in the order
// of Hosts; those this package starts are in the data centre datacenter1.
// It is safe for concurrent use.
type Cluster struct {
	endpoint endpoint
	private  *ring        // nil unless the cluster came from Start
	release  func() error // nil if there is nothing to give up
}

// Join returns the cluster that CQLGUARD_HOSTS names, whatever its size, or else
// the shared cluster of opts.Nodes nodes, which it starts if need be. All nodes of
// a shared cluster accept CQL and see each other as up. ctx bounds only the call.
func Join(ctx context.Context, opts Options) (c *Cluster, err error) {
	defer prefix(&err)
	opts, err = opts.normalized()
	if err != nil {
		return nil, err
	}
	if opts.Secure {
		return nil, errors.New("a shared cluster cannot be Secure: use Start")
	}
	if list := os.Getenv(HostsEnv); list != "" {
		named, err := parseHosts(ctx, list)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", HostsEnv, err)
		}
		return &Cluster{endpoint: named}, nil
	}
	return joinShared(ctx, opts)
}

// Hosts returns the nodes' IP addresses.
func (c *Cluster) Hosts() []string { return slices.Clone(c.endpoint.Hosts) }

// Port returns the CQL port, which is the same on every node.
func (c *Cluster) Port() int { return c.endpoint.Port }

// CAFile returns the path of the PEM certificate that signed the nodes' own, or ""
// unless the cluster is Secure.
func (c *Cluster) CAFile() string { return c.endpoint.CAFile }

// LogFile returns the path of a node's log, which is removed when the cluster
// stops. It returns "" for an unknown node and for a cluster named by CQLGUARD_HOSTS.
func (c *Cluster) LogFile(node int) string {
	if node < 0 || node >= len(c.endpoint.LogFiles) {
		return ""
	}
	return c.endpoint.LogFiles[node]
}

// Close leaves a shared cluster, or stops a private one and removes its data.
// Further calls do nothing.
func (c *Cluster) Close() (err error) {
	defer prefix(&err)
	if c.release == nil {
		return nil
	}
	return c.release()
}

func prefix(err *error) {
	if *err != nil {
		*err = fmt.Errorf("testcluster: %w", *err)
	}
}
