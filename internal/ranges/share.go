package ranges

import (
	"context"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/topology"
)

// process is what all scans in the process hold together.
var process = struct {
	sync.Mutex
	open  map[string]int // requests in flight, by the node's address
	bytes int64          // of pages that are held or expected
}{open: map[string]int{}}

// yieldTime is how long a scan holds back after another request of the application.
const yieldTime = 10 * time.Second

// share is one scan's use of what the process allows. Its owner's mutex guards it.
//
// Nothing ever waits in a queue here. A scan always gets the one request that a
// plain query would have, and is refused further ones while there is no room.
type share struct {
	perNode  int
	maxBytes int64
	yields   bool
	began    time.Time

	yieldUntil time.Time
	inFlight   int
	sent       map[*topology.Node]int
	largest    int64 // the bytes of the largest page so far
}

func newShare(layout Layout) share {
	return share{perNode: layout.PerNode, maxBytes: layout.Bytes, yields: true, began: time.Now(), sent: map[*topology.Node]int{}}
}

// permit lets one request go to a node, with room set aside for its page.
type permit struct {
	node  *topology.Node
	bytes int64
}

// claim returns a permit for the least busy of nodes. It reports false if that has
// limit requests or the memory is full, unless the scan needs it to make progress.
func (s *share) claim(nodes []*topology.Node, limit int, needed bool) (permit, bool) {
	process.Lock()
	defer process.Unlock()
	p := permit{node: s.leastBusy(nodes), bytes: s.largest}
	full := process.open[address(p.node)] >= limit || p.bytes > 0 && process.bytes+p.bytes > s.maxBytes
	if full && !needed {
		return permit{}, false
	}
	process.open[address(p.node)]++
	process.bytes += p.bytes
	s.sent[p.node]++
	s.inFlight++
	return p, true
}

// limit returns how many range requests a node may have. Beside other requests
// that is one, which leaves them the driver's second connection to the node.
func (s *share) limit(nodes []*topology.Node) int {
	for _, node := range nodes {
		last := time.Unix(0, node.Load.LastCall.Load())
		if until := last.Add(yieldTime); last.After(s.began) && until.After(s.yieldUntil) {
			s.yieldUntil = until
		}
	}
	if s.yields && time.Now().Before(s.yieldUntil) {
		return 1
	}
	return s.perNode
}

// leastBusy is called with process locked. It returns nil if there are no nodes.
func (s *share) leastBusy(nodes []*topology.Node) (best *topology.Node) {
	for _, node := range nodes {
		open, least := process.open[node.Address], process.open[address(best)]
		if best == nil || open < least || open == least && s.sent[node] < s.sent[best] {
			best = node
		}
	}
	return best
}

// answered ends a permit's request, and holds the bytes of its page until they
// are freed. It reports false if they took the process over its bound.
func (s *share) answered(p permit, bytes int) (fits bool) {
	s.inFlight--
	s.largest = max(s.largest, int64(bytes))
	process.Lock()
	defer process.Unlock()
	process.open[address(p.node)]--
	if process.open[address(p.node)] == 0 {
		delete(process.open, address(p.node))
	}
	process.bytes += int64(bytes) - p.bytes
	return int64(bytes) <= p.bytes || process.bytes <= s.maxBytes
}

// free gives back the bytes of a page.
func free(bytes int) {
	process.Lock()
	defer process.Unlock()
	process.bytes -= int64(bytes)
}

func address(node *topology.Node) string {
	if node == nil {
		return ""
	}
	return node.Address
}

// fetch reads a page, and notes how long that took.
func fetch[P any](ctx context.Context, source Source[P], request Request) Page[P] {
	start := time.Now()
	page := source.Fetch(ctx, request)
	page.arrived = time.Now()
	page.took = page.arrived.Sub(start)
	return page
}
