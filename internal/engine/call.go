package engine

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Statement is a statement as the caller gave it.
type Statement struct {
	Text       string
	Values     []any
	Binder     Binder // if set, it gives the values
	Idempotent bool   // the mark on an entry of a batch

	captured *Write // if set, it is already planned, bound and checked, and Values are gone
}

// Options are the caller's settings for one call.
type Options struct {
	Context     context.Context // nil is context.Background
	PageState   []byte
	RoutingKey  []byte
	Payload     map[string][]byte
	Tracer      Tracer
	Speculation Speculation
	Attachment  any // the facade's, handed back to its Link

	PageSize  int
	Prefetch  float64
	Timestamp int64 // zero is the time of sending

	Consistency, SerialConsistency uint16

	Batch            bool
	BatchType        byte
	Idempotence      Idempotence
	ManualPaging     bool
	DefaultTimestamp bool
	ResultMetadata   bool
	// RingOrder is set if the caller's host policy takes replicas in ring order.
	RingOrder bool
	// ScanPage marks a request for one page of one range of a scan. It raises no findings.
	ScanPage bool
}

// Tracer is told the id of each of the server's traces.
type Tracer interface{ Trace(traceID []byte) }

// Speculation says when a slow request is also sent to another node.
type Speculation interface {
	Attempts() int
	Delay() time.Duration
}

// Idempotence is the caller's word on whether a call may be applied twice.
type Idempotence uint8

// What the caller can say.
const (
	Inferred Idempotence = iota // nothing
	Assumed                     // the session's default: yes, unless the statement shows otherwise
	Declared
	Denied
)

// Marked reports whether gocql would call the query idempotent.
func (i Idempotence) Marked() bool { return i == Assumed || i == Declared }

// Caller stands for the caller's own policies and observers.
type Caller interface {
	// Nodes returns the choices of the caller's host policy, or nil if there is none.
	Nodes() Nodes
	// Attempted is told of each attempt, but not of those that the wrapper's own text spoiled.
	Attempted(Attempt)
	HasRetryPolicy() bool
	// Retry asks the caller's policy after a failure. It may sleep.
	Retry(attempts int, consistency uint16, err error) Verdict
}

// Nodes yields the nodes for one request.
type Nodes interface {
	// Next returns the next node or nil, and a function to tell how an attempt there went.
	Next() (*topology.Node, func(error))
}

// Attempt is one exchange with one node.
type Attempt struct {
	Node       *topology.Node
	Start, End time.Time
	Number     int // from 1, within its page
	LaterPage  bool
	Rows       int
	Err        error
}

// Verdict is a retry policy's answer.
type Verdict struct {
	Again, SameNode bool
	Consistency     uint16
	Err             error // replaces the attempt's
}

// Call is one execution of a query or batch, with all its attempts and pages.
// Its exported fields are set before Execute. It is not safe for concurrent use.
type Call struct {
	Options
	Statements []Statement
	Caller     Caller // may be nil
	// Rewrites is set by Execute.
	Rewrites []Rewrite

	session  *Session
	settings *check.Settings
	own      bool // a query of the wrapper's own
	step     step
	route    topology.Route
	message  Message // of the first page
	pages    pages
	observed observed

	rewriting *rewriting // nil unless it has collections to rewrite or follow

	room
	small smallRoom
}

// Execute runs a call and returns its first page. The caller then reads further
// pages with Next, and ends the call with Finish.
func (s *Session) Execute(c *Call) (reply Reply) {
	start := time.Now()
	err := s.analyse(c)
	if r := recorder(s.telemetry, s.Guard); r != nil {
		c.beginObservation(r, start, err == nil)
	}
	if err != nil {
		return c.failed(err)
	}
	c.locate()
	if err := c.check(); err != nil {
		return c.failed(err)
	}
	if err := c.awaitServerClock(start); err != nil {
		return c.failed(err)
	}
	switch c.message = c.newMessage(c.PageState); {
	case !c.selects():
		reply = c.write()
		c.recordChanges()
		c.awaitClientClock()
	case c.splittable() && countsRows(c.Target().Statement):
		reply = c.count()
	default:
		reply = c.send(&c.message)
	}
	reply.elapsed = time.Since(start)
	c.Consistency = c.message.Consistency
	if c.changesSchema() {
		s.Cluster.Schema.Invalidate()
		s.Cluster.Topology.Suspect()
	}
	c.pages.arrived(c, reply)
	return reply
}

// Analyse plans and binds a call without running it, for the sake of Partition
// and Target. It returns the server's error if a statement does not prepare.
func (s *Session) Analyse(c *Call) error {
	if err := s.analyse(c); err != nil {
		return err
	}
	for _, b := range c.bound {
		if b.plan.shape.err != nil {
			return b.plan.shape.err
		}
	}
	return nil
}

const maxBatchStatements = 65535

func (s *Session) analyse(c *Call) error {
	c.session, c.settings = s, s.Guard.Settings()
	if c.Context == nil {
		c.Context = context.Background()
	}
	switch driver := s.Cluster.spec.Driver; {
	case s.Closed():
		return driver.ErrSessionClosed
	case len(c.Statements) > maxBatchStatements:
		return driver.ErrTooManyStmts
	}
	c.open(&c.small, len(c.Statements))
	for i := range c.Statements {
		if err := c.planAndBind(i); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) newMessage(pageState []byte) Message {
	return Message{Options: &c.Options, Statements: c.out, Consistency: c.Consistency, PageState: pageState, ResultMetadata: c.needsMetadata()}
}

// needsMetadata reports whether a result must come with its columns.
func (c *Call) needsMetadata() bool {
	if c.ResultMetadata || c.Batch || len(c.bound) != 1 {
		return c.ResultMetadata
	}
	switch p, sent := c.bound[0].plan, c.out[0].Description; {
	case c.session.Cluster.Topology.Kind() != server.Cassandra:
		return true // YCQL may not describe the result of an index read or a conditional write when it prepares
	case p.shape.reads && sent != nil && sent.Guarded():
		return false // the node forgets the text when its columns change
	default:
		return p.shape.needsMetadata || p.described
	}
}

func (c *Call) selects() bool { return !c.Batch && len(c.bound) == 1 && c.bound[0].plan.shape.reads }

// recordChanges tells the scans that read ahead about a write, whether or not it succeeded.
func (c *Call) recordChanges() {
	for i := range c.bound {
		s := c.bound[i].plan.shape
		if len(s.changes) == 0 {
			changes.Table{}.Record()
		}
		for _, table := range s.changes {
			table.Record()
		}
	}
}

func (c *Call) changesSchema() bool { return len(c.bound) == 1 && c.bound[0].plan.shape.changesSchema }

// Target returns the first statement that was analysed, or nil.
func (c *Call) Target() *dml.Statement {
	if len(c.bound) == 0 || len(c.bound[0].plan.shape.parts) == 0 {
		return nil
	}
	return c.bound[0].plan.shape.parts[0]
}
