package fakelink

import (
	"slices"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Caller implements deliver.Caller, and records what a caller's observer would hear.
type Caller struct {
	RetryPolicy func(attempts int, consistency transport.Consistency, err error) deliver.Verdict // may be nil
	HostPolicy  deliver.Nodes                                                                    // may be nil

	mu       sync.Mutex
	attempts []deliver.Attempt
}

// Retrying returns a caller whose policy tries the next node after any error, that many times.
func Retrying(times int) *Caller {
	return &Caller{RetryPolicy: func(attempts int, consistency transport.Consistency, _ error) deliver.Verdict {
		return deliver.Verdict{Again: attempts <= times, Consistency: consistency}
	}}
}

// Nodes implements deliver.Caller.
func (c *Caller) Nodes() deliver.Nodes { return c.HostPolicy }

// HasRetryPolicy implements deliver.Caller.
func (c *Caller) HasRetryPolicy() bool { return c.RetryPolicy != nil }

// Retry implements deliver.Caller.
func (c *Caller) Retry(attempts int, consistency transport.Consistency, err error) deliver.Verdict {
	return c.RetryPolicy(attempts, consistency, err)
}

// Attempted implements deliver.Caller.
func (c *Caller) Attempted(a deliver.Attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts = append(c.attempts, a)
}

// Attempts returns those so far.
func (c *Caller) Attempts() []deliver.Attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.attempts)
}

// NodeOf returns the fake's own record of a node.
func NodeOf(node *topology.Node) *Node { return node.Host.(*Node) }

// Speculation implements deliver.Speculation.
type Speculation struct {
	Extra int
	After time.Duration
}

// Attempts implements deliver.Speculation.
func (s Speculation) Attempts() int { return s.Extra }

// Delay implements deliver.Speculation.
func (s Speculation) Delay() time.Duration { return s.After }
