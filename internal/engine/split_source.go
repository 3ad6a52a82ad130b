package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/route"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// RangePage is what a Link tells of a page of a range.
type RangePage struct {
	Bytes  int    // of its rows; zero if that cannot be told
	Layout string // equal for pages with the same columns
	// Open returns its rows. It is called at most once, in place of reading the Page.
	Open func() Rows
}

// Rows reads the rows of one page.
type Rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
	// Names and NewValues have an element for each destination of Scan.
	Names() []string
	NewValues() ([]any, error)
}

// ErrRowRead is the error of a second Scan of one row.
var ErrRowRead = errors.New("scan: the row has already been read")

// Fetched is the outcome of one request for a range.
type Fetched struct {
	Reply
	Attempt Attempt // the last
}

// Scan is a SELECT that is read range by range. It implements ranges.Source.
type Scan struct {
	session *Session
	parsed  *cql.Statement
	options Options
	caller  Caller // for its host policy; may be nil
	route   topology.Route
	routed  bool
	hashed  bool // ranges are of YCQL's hashes
	counts  bool

	text, sampleText string // each ends in the markers of two bounds
	values           []any
}

// ErrNoRanges is returned for a cluster whose ranges cannot be named.
var ErrNoRanges = errors.New("the cluster is not known to be YCQL, or Cassandra with the Murmur3 partitioner")

// NewScan takes a SELECT with a qualified table and no marker after its WHERE clause.
func (s *Session) NewScan(parsed *cql.Statement, table *schema.Entry, values []any, options Options) (*Scan, error) {
	t, name := s.Cluster.Topology, table.Table
	hashed := t.Kind() == server.YCQL
	if !hashed && !t.HasRing() {
		return nil, ErrNoRanges
	}
	var columns []string
	for _, column := range name.PartitionKey {
		columns = append(columns, cql.QuoteName(column.Name))
	}
	key := "(" + strings.Join(columns, ", ") + ")"
	bounds := "token" + key + " > ? AND token" + key + " <= ?"
	if hashed {
		bounds = "partition_hash" + key + " >= ? AND partition_hash" + key + " <= ?"
	}
	keyword, end := " AND ", parsed.WhereSpan.End
	if len(parsed.Where) == 0 {
		keyword = " WHERE "
	}
	return &Scan{
		session: s, parsed: parsed, hashed: hashed, counts: countsRows(parsed), values: slices.Clip(values),
		text:       parsed.Rewrite([]cql.Edit{{Span: cql.Span{Start: end, End: end}, Text: keyword + bounds + " "}}),
		sampleText: "SELECT token" + key + " FROM " + cql.QuoteName(name.Keyspace) + "." + cql.QuoteName(name.Name) + " WHERE " + bounds,
		routed:     s.Cluster.routes(s.Guard.Settings()),
		route: topology.Route{
			Table: t.Table(name.Keyspace, name.Name, table.Replication), AnyReplica: options.Consistency == one,
			Local: options.Consistency == localOne || options.Consistency == localQuorum,
		},
		options: Options{
			Consistency: options.Consistency, Payload: options.Payload,
			ScanPage: true, ManualPaging: true, ResultMetadata: true,
		},
	}, nil
}

func countsRows(s *cql.Statement) bool {
	return len(s.Selectors) == 1 && s.Selectors[0].Function == "count" && s.Selectors[0].Star && !s.JSON && !s.Distinct
}

// Space returns the positions that the table's partitions can have.
func (s *Scan) Space() ranges.Span {
	if s.hashed {
		return ranges.Hashes
	}
	return ranges.Tokens
}

// Layout implements ranges.Source.
func (s *Scan) Layout() ranges.Layout {
	t := s.session.Cluster.Topology
	layout := ranges.Layout{Space: s.Space(), PerNode: s.session.Guard.Settings().Scans.PerNode}
	for _, r := range t.Ranges(s.route.Table) {
		layout.Ends = append(layout.Ends, r.Last)
	}
	picker := t.Pick(s.route)
	layout.Nodes = len(beside(picker.Next(), t.Nodes(), nil))
	return layout
}

func (s *Scan) routeTo(position int64) topology.Route {
	to := s.route
	to.Position, to.Known = position, s.routed
	return to
}

// Nodes implements ranges.Source.
func (s *Scan) Nodes(position int64, avoid *topology.Node) []*topology.Node {
	t := s.session.Cluster.Topology
	picker := t.Pick(s.routeTo(position))
	best := picker.Next()
	if best != nil && best == avoid {
		if best = picker.Next(); best == nil {
			best = avoid
		}
	}
	switch replicas := picker.Replicas(); {
	case !slices.Contains(replicas, best):
		return beside(best, t.Nodes(), avoid)
	case s.hashed && !s.route.AnyReplica:
		return []*topology.Node{best} // any other would forward to the leader
	default:
		return beside(best, replicas, avoid)
	}
}

// beside returns best with the healthy nodes of its data centre.
func beside(best *topology.Node, nodes []*topology.Node, avoid *topology.Node) []*topology.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *topology.Node) bool {
		return n != best && (best == nil || n == avoid || !n.Healthy() || n.Host.DataCenter() != best.Host.DataCenter())
	})
}

// rangeCall keeps a range's attempts from the caller's observer and retry policy.
type rangeCall struct {
	Call
	caller Caller
	last   Attempt
}

func (c *rangeCall) Nodes() Nodes {
	if c.caller == nil {
		return nil
	}
	return c.caller.Nodes()
}

func (c *rangeCall) Attempted(attempt Attempt)        { c.last = attempt }
func (c *rangeCall) HasRetryPolicy() bool             { return false }
func (c *rangeCall) Retry(int, uint16, error) Verdict { return Verdict{} }

func (s *Scan) newCall(ctx context.Context, text string, values []any, request ranges.Request) *rangeCall {
	bounds := []any{request.First - 1, request.Last}
	if s.hashed {
		bounds = []any{int32(request.First), int32(request.Last)}
	}
	c := &rangeCall{caller: s.caller}
	c.Options, c.Caller, c.Statements = s.options, c, []Statement{{Text: text, Values: append(values, bounds...)}}
	c.Context, c.PageSize, c.PageState = ctx, request.PageSize, request.State
	c.route = s.routeTo(request.First)
	c.route.Prefer = request.Node
	return c
}

func (s *Scan) execute(c *rangeCall) Fetched {
	reply, rows := s.session.Execute(&c.Call), 0
	if reply.Err == nil {
		rows = reply.Page.NumRows()
	}
	c.Finish(rows, reply.Err)
	return Fetched{reply, c.last}
}

// Fetch implements ranges.Source.
func (s *Scan) Fetch(ctx context.Context, request ranges.Request) ranges.Page[Fetched] {
	c := s.newCall(ctx, s.text, s.values, request)
	if s.counts {
		c.Idempotence = Denied // a count that timed out is better narrowed than repeated
	}
	fetched := s.execute(c)
	page := ranges.Page[Fetched]{Data: fetched, Err: fetched.Err, Transient: fetched.Class.Transient()}
	if page.Err != nil {
		return page
	}
	page.Rows, page.Bytes = int64(fetched.Page.NumRows()), fetched.Range.Bytes
	if state := fetched.Page.PageState(); len(state) > 0 {
		page.State = state
	}
	if s.counts {
		page.Rows = 0
		page.Err = eachInteger(fetched.Reply, func(count int64) { page.Rows += count })
	}
	return page
}

var errNoPosition = errors.New("cqlguard: the server does not show where a page ended")

// Sample implements ranges.Source.
func (s *Scan) Sample(ctx context.Context, request ranges.Request) (sample ranges.Sample, err error) {
	product := s.session.Cluster.Topology.Product()
	if product == server.Unknown && request.State != nil {
		return sample, errNoPosition // the state belongs to another statement
	}
	fetched := s.execute(s.newCall(ctx, s.sampleText, nil, request))
	if fetched.Err != nil {
		return sample, fetched.Err
	}
	state := fetched.Page.PageState()
	sample.More = len(state) > 0
	err = eachInteger(fetched.Reply, func(token int64) {
		if sample.Rows, sample.Last = sample.Rows+1, token; s.hashed {
			sample.Last = token>>48 + 1<<15 // YCQL's token is the hash, centred and shifted
		}
	})
	// A role that sees the key masked is given the token of the mask, but the page state has the real key.
	if product == server.Cassandra {
		token, known := route.PageStateToken(state)
		switch {
		case !sample.More:
			sample.Last = request.Last
		case known:
			sample.Last = token
		default:
			return sample, errNoPosition
		}
	}
	if err == nil && sample.Rows > 0 && (sample.Last < request.First || sample.Last > request.Last) {
		err = errors.New("cqlguard: the server sent a row from outside the range")
	}
	return sample, err
}

func eachInteger(reply Reply, each func(int64)) error {
	var n int64
	return readRows(reply, func(scan func(...any)) {
		scan(&n)
		each(n)
	})
}

// callersValues returns the encoded values without those of lifted literals.
func (b *bound) callersValues() (values dml.Values) {
	for i, value := range b.values {
		if !b.plan.lifts(i) {
			values = append(values, value)
		}
	}
	return values
}
