package tablescan

import (
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/ranges"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// split decides, page by page, whether a scan goes on as the caller's own query
// or as ranges. Either can take over from the other at any page state.
type split struct {
	*engine.Call
	scan    *Scan
	reader  *ranges.Reader[Fetched]
	columns transport.Columns // of the reader's first page
	version uint64            // of the table, when the last page was handed over

	rows int64
	// worked and waited are decaying sums of the caller's time on pages and between them.
	worked, waited time.Duration
	handedOver     time.Time
	// pause is how many of its own pages the call reads before it tries ranges
	// again. It doubles, so that what keeps failing costs little.
	pause, nextPause int
}

// First implements engine.Pages.
func (s *split) First() transport.Reply {
	reply := s.Call.First()
	if s.More() {
		s.rows, s.handedOver, s.version = int64(reply.Page.Rows), time.Now(), s.tableVersion()
	}
	return reply
}

// StartNext implements engine.Pages.
func (s *split) StartNext() {
	if s.reader == nil && !s.wanted() {
		s.Call.StartNext()
	}
}

// Next implements engine.Pages.
func (s *split) Next() (reply transport.Reply) {
	asked := time.Now()
	s.dropIfWritten()
	if s.reader == nil && !s.Fetching() && s.wanted() {
		s.start()
	}
	if page := s.nextOfRanges(); page != nil {
		reply = s.Accept(transport.Reply{Page: page}, 0)
	} else {
		reply = s.Call.Next()
		s.pause = max(s.pause-1, 0)
	}
	now := time.Now()
	s.worked, s.waited = s.worked/2+asked.Sub(s.handedOver), s.waited/2+now.Sub(asked)
	s.handedOver = now
	if reply.Page != nil {
		s.rows += int64(reply.Page.Rows)
	}
	return reply
}

// Finish implements engine.Pages.
func (s *split) Finish(rows int, err error) {
	s.Call.Finish(rows, err)
	s.stop()
}

// dropIfWritten gives up what was read ahead, which would not show what the process has written since.
func (s *split) dropIfWritten() {
	version := s.tableVersion()
	if version == s.version {
		return
	}
	if s.reader != nil {
		s.stop()
	}
	s.version, s.pause = version, max(s.pause, 1)
}

// tableVersion grows with the process's writes to the table that the call reads.
func (s *split) tableVersion() uint64 {
	if s.Target().Schema.View {
		return changes.Table{}.Version() // its base table is not known
	}
	return s.Bound[0].Shape.Tables[0].Changes.Version()
}

// wanted reports whether the caller spends more time waiting for rows than on them.
func (s *split) wanted() bool { return s.pause == 0 && s.waited > s.worked }

func (s *split) start() {
	if s.scan == nil {
		s.scan = scanOf(s.Call)
	}
	if limits := s.Settings().Scans; s.scan != nil && s.schemaHolds() {
		s.reader = ranges.NewReader(s.Context, s.scan, ranges.Resume{
			State: s.State(), Rows: s.rows, PageSize: s.PageSize, Bytes: int64(limits.ReadAhead), MaxAge: limits.MaxAge,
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
	s.reader, s.columns, s.pause = nil, nil, s.nextPause
}

func (s *split) schemaHolds() bool {
	ctx, cancel := s.Session().Cluster.WithTimeout(s.Context)
	defer cancel()
	return s.Bound[0].Shape.Current(ctx)
}

// nextOfRanges returns the reader's next page. If anything about it is in doubt, it stops the reader and returns nil.
func (s *split) nextOfRanges() *transport.Page {
	if s.reader == nil {
		return nil
	}
	pieces := s.reader.Next()
	if pieces == nil || s.Session().Closed() || !s.schemaHolds() || !s.sameColumns(pieces) {
		s.stop()
		return nil
	}
	page := join(pieces)
	// The caller's observer hears of pages as they are handed over, and so never of rows that were not.
	attempt := pieces[0].Data.Attempt
	attempt.LaterPage, attempt.Rows = true, page.Rows
	report(s.Call, attempt)
	return page
}

// sameColumns guards against ALTER TABLE, after which pages with the old columns could follow ones with the new.
func (s *split) sameColumns(pieces []ranges.Page[Fetched]) bool {
	if s.columns == nil {
		s.columns = pieces[0].Data.Page.Columns
	}
	return !slices.ContainsFunc(pieces, func(p ranges.Page[Fetched]) bool { return !s.columns.Equal(p.Data.Page.Columns) })
}

// join makes one page of the end of a range and the start of the next.
func join(pieces []ranges.Page[Fetched]) *transport.Page {
	last := pieces[len(pieces)-1].Data.Page
	if len(pieces) == 1 {
		return last
	}
	page, data := *last, make([][]byte, len(pieces))
	page.Rows, page.Warnings = 0, nil
	for i, piece := range pieces {
		data[i] = piece.Data.Page.Data
		page.Rows += piece.Data.Page.Rows
		page.Warnings = append(page.Warnings, piece.Data.Page.Warnings...)
	}
	page.Data = slices.Concat(data...)
	return &page
}

// report tells the caller's observer of an attempt that stands for several requests.
func report(c *engine.Call, attempt deliver.Attempt) {
	if c.Caller != nil {
		attempt.Number = 1
		c.Caller.Attempted(attempt)
	}
}
