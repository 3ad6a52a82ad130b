package ranges

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/topology"
)

// Source is one query over one table. It must be safe for concurrent use.
type Source[P any] interface {
	Layout() Layout
	// Nodes returns the nodes that suit a position equally well, leaving out
	// avoid if any other will do. It may return none.
	Nodes(position int64, avoid *topology.Node) []*topology.Node
	// Fetch reads one page of the query.
	Fetch(context.Context, Request) Page[P]
	// Sample reads the positions of one page of rows, whatever the query's predicates.
	Sample(context.Context, Request) (Sample, error)
	// Locate returns a position at which a part with a page state can be ended:
	// that of the state or of the next row. It reports false if it cannot tell.
	Locate(context.Context, Request) (int64, bool)
}

// Layout is how a table lies on its cluster, and how much of both scans may use.
type Layout struct {
	Space   Span
	Ends    []int64 // the last position of each range of the ring or tablet, ascending
	Nodes   int     // that can serve it
	PerNode int     // how many range requests a node may have from this process
	Bytes   int64   // how much memory the pages of all its scans may take
}

func (l Layout) parallelism() int { return max(l.Nodes, 1) * l.PerNode }

// Part is what is left to read of a span.
type Part struct {
	Span
	// State is the server's page state, or empty at the start. It must not lie
	// past Last, or Cassandra would go round the ring.
	State []byte `json:"state,omitempty"`
}

// Request asks for the next page of a part.
type Request struct {
	Part
	PageSize int
	Node     *topology.Node // nil leaves the choice open
}

// Page is the answer to a Request.
type Page[P any] struct {
	Data  P
	Rows  int64 // those it holds, or that it counted
	Bytes int
	State []byte // empty at the end of the span

	Err       error
	Transient bool // the request may succeed later, elsewhere or over a narrower span

	took    time.Duration
	arrived time.Time
}

// Sample is where a page of rows lies.
type Sample struct {
	Rows       int
	Partitions int   // among those rows
	Last       int64 // the position of the last row
	More       bool
}

// SampleSize returns the rows of a sample. A thousand tell a table's density within
// a few percent. The server reads them whole, so they are never more than a page.
func SampleSize(pageSize int) int {
	const enough = 1000
	if pageSize <= 0 {
		return enough
	}
	return min(pageSize, enough)
}

// Density returns the rows per position that a sample from the start of a span shows. It is never zero.
func (s Sample) Density(of Span) float64 {
	if s.More && s.Rows > 0 {
		of.Last = s.Last
	}
	return float64(s.Rows+1) / of.Width()
}

// Doubtful reports whether the sample has seen little but the start of a partition,
// which may be of any size.
func (s Sample) Doubtful() bool { return s.More && s.Partitions <= 2 }

// Width returns the width that holds so many rows, by a sample from the start of a span.
func (s Sample) Width(of Span, rows float64) float64 {
	width := rows / s.Density(of)
	if s.Doubtful() {
		return min(width, max(Span{of.First, s.Last}.Width(), of.Width()/64))
	}
	return width
}
