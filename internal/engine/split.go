package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// Piece is set on each of the driver's pages that together make one for the caller.
type Piece struct {
	// Rows and State are those of the whole page.
	Rows  int
	State []byte
	Last  bool
	// Count, if set, replaces the value of the page's only cell.
	Count []byte
}

// splittable reports whether the call reads a whole table, in a way that ranges give exactly.
func (c *Call) splittable() bool {
	if c.Batch || c.ManualPaging || len(c.bound) != 1 {
		return false
	}
	b := &c.bound[0]
	s := b.plan.shape
	return s.reads && len(s.parts) == 1 && mergesExactly(s.parts[0], s.kind, c.settings.Scans) &&
		c.step != verbatim && b.plan.unlifted == "" && (b.values != nil || b.plan.markers == 0 && len(c.Statements[0].Values) == 0) &&
		c.Prefetch > 0 && c.Tracer == nil && c.Consistency != serial && c.Consistency != localSerial &&
		!c.settings.Disabled(guard.ScanSplitting) && c.session.Cluster.Topology.Product() != server.Unknown && !s.usesServerClock
}

func mergesExactly(s *dml.Statement, kind server.Kind, policy guard.Scans) bool {
	switch {
	case s.Partition != nil, s.Schema == nil, s.Schema.Transactional && !policy.Transactional:
		return false
	case s.Limit != nil, s.PerPartitionLimit != nil, s.Offset != nil, s.GroupBy != nil, s.OrderBy != nil, s.Conditional, s.Conditions != nil:
		return false
	case kind == server.YCQL && len(s.Schema.Indexes) > 0:
		return false // it may read an index that covers the columns, in the index's order
	case kind == server.YCQL && s.DependsOnPaging() && !countsRows(s.Statement):
		return false
	}
	for _, r := range s.Where {
		if r.Op == cql.OtherOp || r.Function != "" || slices.ContainsFunc(r.Columns, func(name string) bool { return narrows(s.Schema, name) }) {
			return false
		}
	}
	return countsRows(s.Statement) || !slices.ContainsFunc(s.Selectors, mayAggregate)
}

// narrows reports whether the server might use a column for more than to filter rows.
func narrows(table *schema.Table, name string) bool {
	column := table.Columns[name]
	return column == nil || column.Kind == schema.PartitionKey || slices.ContainsFunc(table.Indexes, func(index schema.Index) bool {
		return len(index.Columns) == 0 || slices.Contains(index.Columns, name)
	})
}

// mayAggregate takes any function that it does not know for an aggregate.
func mayAggregate(s cql.Selector) bool {
	return slices.ContainsFunc(s.Calls, func(name string) bool {
		return !slices.Contains([]string{"token", "partition_hash", "ttl", "writetime", "maxwritetime", "cast", "tojson", "to_json"}, name)
	})
}

// newScan returns a splittable call as ranges, or nil.
func (c *Call) newScan() *Scan {
	b := &c.bound[0]
	parsed, err := cql.Parse(b.plan.plain)
	if err != nil {
		return nil
	}
	var values []any
	for _, value := range b.callersValues() {
		values = append(values, value)
	}
	scan, err := c.session.NewScan(parsed, b.plan.shape.entries[0], values, c.Options)
	if err != nil {
		return nil
	}
	scan.caller = c.Caller
	return scan
}

// A range's values are already encoded, so it can be sent only as it was described.
var errRangeUnprepared = errors.New("cqlguard: the statement for a range is not prepared")

func isEncoded(value any) bool {
	_, encoded := value.(dml.Value)
	return encoded
}

// split decides, page by page, whether a scan goes on as the caller's own query
// or as ranges. Either can take over from the other at any page state.
type split struct {
	scan   *Scan
	reader *ranges.Reader[Fetched]
	pieces []Reply // the rest of the present page
	layout string  // of the reader's first page

	// version is that of the table when the call last began to read ahead, or last took a page of its own.
	version uint64

	rows int64
	// worked and waited are decaying sums of the caller's time on pages and between them.
	worked, waited time.Duration
	handedOver     time.Time
	// pause is how many of its own pages the call reads before it tries ranges
	// again. It doubles, so that what keeps failing costs little.
	pause, nextPause int
}

// next returns the next page, or the next piece of one.
func (s *split) next(c *Call) (reply Reply) {
	asked := time.Now()
	// Rows that were read ahead would not show what the process has written since.
	if version := c.tableVersion(); version != s.version {
		s.version = version
		if s.reader != nil {
			s.stop()
		}
		s.pause = max(s.pause, 1)
	}
	if s.reader == nil && c.pages.fetching == nil && s.wanted() {
		s.start(c)
	}
	if len(s.pieces) == 0 && s.reader != nil && !s.fill(c) {
		s.stop()
	}
	if len(s.pieces) > 0 {
		reply, s.pieces = s.pieces[0], s.pieces[1:]
	} else {
		reply, s.pause = c.nextWhole(), max(s.pause-1, 0)
	}
	now := time.Now()
	s.worked, s.waited, s.handedOver = s.worked/2+asked.Sub(s.handedOver), s.waited/2+now.Sub(asked), now
	if reply.Page != nil {
		s.rows += int64(reply.Page.NumRows())
	}
	return reply
}

// tableVersion grows with the process's writes to the table that the call reads.
func (c *Call) tableVersion() uint64 {
	s := c.bound[0].plan.shape
	if s.parts[0].Schema.View {
		return changes.Table{}.Version() // its base table is not known
	}
	return s.changes[0].Version()
}

// wanted reports whether the caller spends more time waiting for rows than on them.
func (s *split) wanted() bool { return s.pause == 0 && s.waited > s.worked }

func (s *split) start(c *Call) {
	if s.scan == nil {
		s.scan = c.newScan()
	}
	if s.scan != nil && c.schemaHolds() {
		s.reader = ranges.NewReader(c.Context, s.scan, ranges.Resume{
			State: c.pages.state, Rows: s.rows, PageSize: c.PageSize,
			Bytes: int64(c.settings.Scans.ReadAhead), MaxAge: c.settings.Scans.MaxAge,
		})
	}
	if s.reader == nil {
		s.stop()
	}
}

func (s *split) stop() {
	if s.reader != nil {
		s.reader.Close()
	}
	s.nextPause = max(2*s.nextPause, 2)
	s.reader, s.layout, s.pause = nil, "", s.nextPause
}

func (c *Call) schemaHolds() bool {
	ctx, cancel := c.session.Cluster.limit(c.Context)
	defer cancel()
	return c.bound[0].plan.shape.current(ctx)
}

// fill takes the next page from the reader, unless anything about it is in doubt.
func (s *split) fill(c *Call) bool {
	pages := s.reader.Next()
	if pages == nil || c.session.Closed() || !c.schemaHolds() {
		return false
	}
	whole := Piece{State: pages[len(pages)-1].State}
	for _, page := range pages {
		// After ALTER TABLE, pages with the old columns could follow ones with the new.
		if s.layout == "" {
			s.layout = page.Data.Range.Layout
		}
		if page.Data.Range.Layout != s.layout || page.Rows > 0 && page.Bytes == 0 {
			return false
		}
		whole.Rows += int(page.Rows)
	}
	for i, page := range pages {
		piece, reply := whole, page.Data.Reply
		piece.Last, reply.Piece = i == len(pages)-1, &piece
		s.pieces = append(s.pieces, reply)
	}
	// The caller's observer hears of pages as they are handed over, and so never of rows that were not.
	attempt := pages[0].Data.Attempt
	attempt.Number, attempt.LaterPage, attempt.Rows = 1, true, whole.Rows
	c.observeSplit(attempt)
	return true
}

func (c *Call) observeSplit(attempt Attempt) {
	if c.Caller != nil {
		c.Caller.Attempted(attempt)
	}
}
