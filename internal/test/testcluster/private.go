package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// Start starts a private cluster, ignoring CQLGUARD_HOSTS, and returns when all
// nodes accept CQL and see each other as up. Each node takes gigabytes, so Start
// first waits until the user has no other private cluster, even in this process.
// ctx bounds only the call.
func Start(ctx context.Context, opts Options) (c *Cluster, err error) {
	defer prefix(&err)
	opts, err = opts.normalized()
	if err != nil {
		return nil, err
	}
	inst, err := install(ctx, opts.Progress)
	if err != nil {
		return nil, err
	}
	slot, err := cacheDir("private")
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(slot, "owner.lock"))
	if err := await(ctx, opts.Progress, "Waiting for another private Cassandra to stop", lock.TryLock); err != nil {
		return nil, err
	}
	r, err := launch(slot, spec{Install: inst, Nodes: opts.Nodes, Secure: opts.Secure, Optimised: opts.Optimised, Durable: true})
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	release := sync.OnceValue(func() error { return errors.Join(r.close(), lock.Unlock()) })
	if err := r.awaitReady(ctx, opts.Progress); err != nil {
		return nil, errors.Join(err, release())
	}
	return &Cluster{endpoint: r.endpoint, private: r, release: release}, nil
}

// Kill ends a node of a private cluster with SIGKILL and returns when it is gone.
// The node keeps every write that it acknowledged.
func (c *Cluster) Kill(node int) error {
	return c.control(node, func(p *process) error { return p.kill() })
}

// Freeze suspends a node of a private cluster with SIGSTOP: its connections stay
// open but nothing is answered.
func (c *Cluster) Freeze(node int) error {
	return c.control(node, func(p *process) error { return p.freeze() })
}

// Thaw resumes a frozen node.
func (c *Cluster) Thaw(node int) error {
	return c.control(node, func(p *process) error { return p.thaw() })
}

// Restart starts a node of a private cluster again with its data, killing it first
// if it runs. It returns when the node accepts CQL and, unless another node is killed
// or frozen, all see each other as up. If ctx ends first, the node goes on starting.
func (c *Cluster) Restart(ctx context.Context, node int) (err error) {
	err = c.control(node, func(p *process) error {
		if err := p.kill(); err != nil {
			return err
		}
		return c.private.startNode(node)
	})
	if err != nil {
		return err
	}
	defer prefix(&err)
	return c.private.awaitReady(ctx, io.Discard)
}

func (c *Cluster) control(node int, act func(*process) error) (err error) {
	defer prefix(&err)
	r := c.private
	if r == nil {
		return errors.New("only the nodes of a private cluster can be controlled: use Start")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errClosed
	}
	if node < 0 || node >= len(r.nodes) {
		return fmt.Errorf("no node %d: nodes are numbered 0 to %d", node, len(r.nodes)-1)
	}
	if err := act(r.nodes[node]); err != nil {
		return fmt.Errorf("node %d: %w", node, err)
	}
	return nil
}
