package standin

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
)

// Kind sorts requests.
type Kind uint8

// The kinds of request.
const (
	Read    Kind = iota + 1 // a page of a SELECT on a user's table
	Write                   // a write, batch or transaction block
	System                  // a SELECT on a system table
	Prepare                 // its one Statement has only Text
	Other                   // USE, DDL and TRUNCATE
)

// Request is a request that a node received and could analyse.
type Request struct {
	Kind        Kind
	Node        int
	Batch       bool
	Prepared    bool   // it was sent by id; in a batch, its first entry was
	Consistency uint16 // as gocql.Consistency
	PageSize    int
	LaterPage   bool
	// Statement is the first of Statements, of which a batch or transaction block has several.
	Statement
	Statements []Statement
}

// Statement is one statement of a request.
type Statement struct {
	Text   string   // in a transaction block, the whole block
	Values [][]byte // nil for null or unset
	Table  string   // "keyspace.table", or the index that serves a SELECT
	// Keyed is set if it names one partition or bounds partition_hash.
	Keyed bool
	Hash  int // of the partition, or the lowest in the bounds
	// Leader and Replica say what the receiving node is to the tablet that holds Hash.
	Leader, Replica bool
}

// Fault is what happens to one request. The zero Fault serves it.
type Fault struct {
	// The request first waits for Delay, and then for Hold, if set, to be closed.
	Delay time.Duration
	Hold  <-chan struct{}

	Err        *Error // answer with this error
	Drop       bool   // never answer
	Disconnect bool   // close the connection
	Applied    bool   // execute the request before Err, Drop or Disconnect

	// StaleAfter, if positive, applies only so many entries of a batch. The next is
	// refused as by a tablet that has a newer schema, during ALTER TABLE.
	StaleAfter int
}

// Intercept has f choose the fault for each later request; nil ends that. It is
// called concurrently, also for the drivers' own System and Prepare requests,
// and may call the cluster's methods.
func (c *Cluster) Intercept(f func(Request) Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = f
}

const logLimit = 200_000

// TakeRequests empties the log, which holds the first 200,000 requests since it
// was last emptied, and returns those of the given kinds in order of arrival.
func (c *Cluster) TakeRequests(kinds ...Kind) []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	log := c.log
	c.log = nil
	return slices.DeleteFunc(log, func(r Request) bool { return !slices.Contains(kinds, r.Kind) })
}

// record logs a request and asks for its fault.
func (c *Cluster) record(call *call) Fault {
	c.mu.Lock()
	request, intercept := call.describe(), c.intercept
	if len(c.log) < logLimit {
		c.log = append(c.log, request)
	}
	c.mu.Unlock()
	if intercept == nil {
		return Fault{}
	}
	return intercept(request)
}

func (call *call) describe() Request {
	r := Request{
		Kind: Write, Node: call.node.id, Batch: call.opcode == opBatch,
		Consistency: call.consistency, PageSize: call.pageSize, LaterPage: len(call.pageState) > 0,
	}
	for _, e := range call.entries {
		s := Statement{Text: e.Text}
		for _, v := range e.values {
			s.Values = append(s.Values, v.Bytes)
		}
		if len(e.plans) == 0 || call.opcode == opPrepare {
			r.Statements = append(r.Statements, s)
			continue
		}
		for _, p := range e.plans {
			r.Statements = append(r.Statements, bound{p, e.values}.locate(s, call.node.id))
		}
	}
	if len(call.entries) == 0 {
		return r
	}
	first := call.entries[0]
	r.Statement, r.Prepared = r.Statements[0], first.byID
	switch {
	case call.opcode == opPrepare:
		r.Kind = Prepare
	case !first.Kind.IsDML():
		r.Kind = Other
	case first.Kind == cql.Select && schema.IsSystem(first.keyspace):
		r.Kind = System
	case first.Kind == cql.Select:
		r.Kind = Read
	}
	return r
}

func (b bound) locate(s Statement, node int) Statement {
	t := b.served
	s.Table = t.keyspace + "." + t.name
	if key, err := b.key(t.partitionKey()); err == nil {
		s.Keyed, s.Hash = true, t.hash(key)
	} else if first, _, err := b.hashBounds(); err == nil && slices.ContainsFunc(b.Where, boundsHash) {
		s.Keyed, s.Hash = true, first
	}
	for _, tablet := range t.tablets {
		if s.Keyed && tablet.First <= s.Hash && s.Hash <= tablet.Last {
			s.Leader, s.Replica = tablet.Leader == node, slices.Contains(tablet.Replicas, node)
		}
	}
	return s
}
