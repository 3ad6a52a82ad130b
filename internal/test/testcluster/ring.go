package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"
)

const startTimeout = 5 * time.Minute

var errClosed = errors.New("the cluster is closed")

// A spec says which cluster to launch.
type spec struct {
	Install   installation
	Nodes     int
	Secure    bool
	Optimised bool
	// Durable nodes keep their schema and acknowledged writes through SIGKILL, at
	// the price of slower DDL and writes.
	Durable bool
}

// A ring is a cluster whose nodes are children of this process.
type ring struct {
	spec        spec
	endpoint    endpoint
	storagePort int

	mu     sync.Mutex
	work   *workspace
	nodes  []*process
	closed bool
}

// launch starts the nodes in a new workspace under slot, which the caller has locked.
func launch(slot string, s spec) (_ *ring, err error) {
	r := &ring{spec: s, nodes: make([]*process, s.Nodes)}
	r.endpoint.Hosts, err = loopbackHosts(s.Nodes)
	if err != nil {
		return nil, err
	}
	r.endpoint.Port, r.storagePort, err = freePorts(r.endpoint.Hosts)
	if err != nil {
		return nil, err
	}
	r.work, err = newWorkspace(slot)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	if s.Secure {
		r.endpoint.CAFile = filepath.Join(r.work.dir, "ca.pem")
		if err := writeCertificates(r.endpoint.CAFile, r.keystore(), r.endpoint.Hosts); err != nil {
			return nil, err
		}
	}
	for node, tokens := range spreadTokens(s.Nodes) {
		r.endpoint.LogFiles = append(r.endpoint.LogFiles, filepath.Join(r.nodeDir(node), "system.log"))
		if err := r.configure(node, tokens); err != nil {
			return nil, err
		}
		if err := r.startNode(node); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *ring) nodeDir(node int) string {
	return filepath.Join(r.work.dir, fmt.Sprint("node", node))
}

func (r *ring) keystore() string { return filepath.Join(r.work.dir, "server.pem") }

func (r *ring) startNode(node int) error {
	p, err := r.work.start(r.endpoint.LogFiles[node], r.javaCommand(node)...)
	if err == nil {
		r.nodes[node] = p
	}
	return err
}

// active returns the nodes that are neither killed nor frozen, or an error if one
// has ended by itself.
func (r *ring) active() ([]int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errClosed
	}
	var active []int
	for node, p := range r.nodes {
		if p.killed || p.frozen {
			continue
		}
		if !p.running() {
			return nil, p.failure(fmt.Sprint("Cassandra node ", node))
		}
		active = append(active, node)
	}
	return active, nil
}

// awaitReady waits until the active nodes accept CQL and, if none is missing,
// each of them reaches all the others.
func (r *ring) awaitReady(ctx context.Context, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var notReady error
	err := await(ctx, progress, starting(r.spec.Install.Release, r.spec.Nodes), func() (bool, error) {
		active, err := r.active()
		if err != nil {
			return false, err
		}
		whole := len(active) == r.spec.Nodes
		for _, node := range active {
			if err := probe(ctx, r.endpoint, node, whole); err != nil {
				notReady = fmt.Errorf("node %d is not ready: %w", node, err)
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil && ctx.Err() != nil {
		return errors.Join(err, notReady)
	}
	return err
}

func starting(r release, nodes int) string {
	return fmt.Sprintf("Starting a %d-node Apache Cassandra %s", nodes, r.Version)
}

func (r *ring) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.work.close()
}
