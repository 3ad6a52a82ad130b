package ranges

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/internal/socket"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// rows are those numbered from first, up to but without end.
type rows struct{ first, end int }

// model is a table whose rows are numbered in order, on nodes that take time to
// read them. Its page state is the number of the last row, and like Cassandra's
// it replaces the lower bound.
type model struct {
	layout    Layout
	nodes     []*topology.Node
	positions []int64
	pageBytes func(rows) int
	latency   time.Duration
	perRow    time.Duration // on one of a node's cores
	slowNode  time.Duration // added to each request at the first node
	fails     func(Request) bool

	mu        sync.Mutex
	cores     map[*topology.Node]*[2]time.Time // when each is next free
	open      map[*topology.Node]int
	sent      map[*topology.Node]int
	misplaced bool
	usage
}

// usage is what a model's clients have cost.
type usage struct {
	requests, fetched int // the rows, and only for requests that succeeded
	largestPage       int // that was asked for
	mostOpen          int // range requests at one node
	mostBytes         int64
}

var errModel = errors.New("the model failed")

const maxAge = time.Second

func newModel(space Span, nodes, perNode int, ends, positions []int64) *model {
	slices.Sort(ends)
	slices.Sort(positions)
	m := &model{
		layout: Layout{space, ends, nodes, perNode, 32 << 20}, positions: positions,
		pageBytes: func(r rows) int { return 50 * (r.end - r.first) },
		cores:     map[*topology.Node]*[2]time.Time{}, open: map[*topology.Node]int{}, sent: map[*topology.Node]int{},
	}
	for i := range nodes {
		node := &topology.Node{Address: fmt.Sprint("node ", i), Load: new(socket.Load)}
		m.nodes, m.cores[node] = append(m.nodes, node), new([2]time.Time)
	}
	return m
}

// evenModel has rows spread at random over three nodes of 16 ranges each, 20 ms away.
func evenModel(count int) *model {
	random := rand.New(rand.NewPCG(1, 2))
	ends, positions := make([]int64, 48), make([]int64, count)
	for i := range ends {
		span, _ := Tokens.Shard(i, len(ends))
		ends[i] = span.Last
	}
	for i := range positions {
		positions[i] = int64(random.Uint64())
	}
	m := newModel(Tokens, 3, 8, ends, positions)
	m.latency = 20 * time.Millisecond
	return m
}

func (m *model) Layout() Layout { return m.layout }

func (m *model) Nodes(position int64, _ *topology.Node) []*topology.Node {
	i, _ := slices.BinarySearch(m.layout.Ends, position)
	return m.nodes[i%len(m.nodes):][:1]
}

func stateAfter(row int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(row)) }

func lastRow(state []byte) int { return int(binary.BigEndian.Uint64(state)) }

func (m *model) read(r Request) (read rows, state []byte) {
	read.first, _ = slices.BinarySearch(m.positions, r.First)
	if r.State != nil {
		last := lastRow(r.State)
		read.first = last + 1
		m.misplaced = m.misplaced || m.positions[last] > r.Last || m.positions[last] < r.First
	}
	m.misplaced = m.misplaced || r.First > r.Last || r.First < m.layout.Space.First || r.Last > m.layout.Space.Last
	for read.end = read.first; read.end < len(m.positions) && m.positions[read.end] <= r.Last; {
		read.end++
		if read.end-read.first == r.PageSize {
			return read, stateAfter(read.end - 1)
		}
	}
	return read, nil
}

// serve answers a request after the time that the network and the node take.
func (m *model) serve(r Request) Page[rows] {
	m.mu.Lock()
	read, state := m.read(r)
	count := read.end - read.first
	m.requests++
	m.largestPage = max(m.largestPage, r.PageSize)
	node := m.Nodes(r.First, nil)[0]
	if count > 0 {
		node = m.Nodes(m.positions[read.first], nil)[0]
	}
	cores := m.cores[node]
	slices.SortFunc(cores[:], time.Time.Compare)
	// A request costs as much as a few rows besides its own.
	done := time.Now().Add(max(time.Until(cores[0]), 0) + time.Duration(count+5)*m.perRow)
	cores[0] = done
	m.mu.Unlock()
	if node == m.nodes[0] {
		done = done.Add(m.slowNode)
	}
	time.Sleep(time.Until(done) + m.latency)
	return Page[rows]{Data: read, Rows: int64(count), Bytes: m.pageBytes(read), State: state}
}

func (m *model) Fetch(_ context.Context, r Request) Page[rows] {
	m.mu.Lock()
	m.open[r.Node]++
	m.sent[r.Node]++
	m.mostOpen = max(m.mostOpen, m.open[r.Node])
	m.mostBytes = max(m.mostBytes, heldBytes())
	m.mu.Unlock()
	page := m.serve(r)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.open[r.Node]--
	if m.fails != nil && m.fails(r) {
		return Page[rows]{Err: errModel, Transient: true}
	}
	m.fetched += int(page.Rows)
	return page
}

func (m *model) Sample(_ context.Context, r Request) (Sample, error) {
	page := m.serve(r)
	if page.Rows == 0 {
		return Sample{}, nil
	}
	positions := slices.Compact(slices.Clone(m.positions[page.Data.first:page.Data.end]))
	return Sample{int(page.Rows), len(positions), positions[len(positions)-1], page.State != nil}, nil
}

func (m *model) Locate(_ context.Context, r Request) (int64, bool) {
	return m.positions[lastRow(r.State)], true
}

// call notes a request of the application's own.
func (m *model) call(position int64) {
	m.Nodes(position, nil)[0].Load.LastCall.Store(time.Now().UnixNano())
}

func (m *model) used() usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

func heldBytes() int64 {
	process.Lock()
	defer process.Unlock()
	return process.bytes
}

// settle waits for all requests to end, and checks that nothing is still held.
func (m *model) settle() error {
	time.Sleep(time.Hour)
	synctest.Wait()
	if m.misplaced || len(process.open) > 0 || heldBytes() != 0 {
		return fmt.Errorf("misplaced bounds: %v; still held: %v and %d bytes", m.misplaced, process.open, heldBytes())
	}
	return nil
}

func (m *model) checkEachRowOnce(pages []rows) error {
	pages = slices.DeleteFunc(pages, func(r rows) bool { return r.first == r.end })
	slices.SortFunc(pages, func(a, b rows) int { return cmp.Compare(a.first, b.first) })
	next := 0
	for _, page := range append(pages, rows{first: len(m.positions)}) {
		if page.first != next {
			return fmt.Errorf("row %d stands where %d should", page.first, next)
		}
		next = page.end
	}
	return nil
}

func (m *model) job(parts []Part, pageSize int) Job[rows] {
	return Job[rows]{
		Source: m, Parts: parts, PageSize: pageSize, Attempts: 50, Backoff: time.Millisecond, Target: time.Second,
		Handle: func(context.Context, Span, Page[rows]) error { return nil },
	}
}

// run reads the whole table in any order, and checks that it met each row once.
func (m *model) run(pageSize int, work time.Duration) error {
	var mu sync.Mutex
	var pages []rows
	job := m.job([]Part{{Span: m.layout.Space}}, pageSize)
	job.Handle = func(_ context.Context, _ Span, page Page[rows]) error {
		time.Sleep(work * time.Duration(page.Rows))
		mu.Lock()
		defer mu.Unlock()
		pages = append(pages, page.Data)
		return nil
	}
	if err := NewRun(job).Do(context.Background()); err != nil {
		return err
	}
	return m.checkEachRowOnce(pages)
}

// query is a caller's SELECT of the whole table, which goes on as a Reader when its account allows.
type query struct {
	*model
	pageSize int
	plain    bool // it never reads ahead, as on gocql

	account *Account
	reader  *Reader[rows]
	state   []byte
	given   int
	err     error
}

func (m *model) query(pageSize int) *query { return &query{model: m, pageSize: pageSize} }

// next takes a page, and reports whether another follows.
func (q *query) next() bool {
	if q.account == nil {
		count, bytes := q.accept(q.ownPage())
		q.account = NewAccount(q.pageSize, count, bytes, maxAge)
		return q.state != nil
	}
	q.account.Asked()
	if q.reader == nil && !q.plain && q.account.Wanted() {
		q.reader = NewReader(context.Background(), q.model, q.state, q.account)
	}
	var pieces []Page[rows]
	if q.reader != nil {
		pieces = q.reader.Next()
	}
	if pieces == nil {
		q.close()
		pieces = q.ownPage()
	}
	q.account.HandedOver(q.accept(pieces))
	return q.state != nil
}

func (q *query) ownPage() []Page[rows] {
	if len(q.positions) > 0 {
		q.call(q.positions[min(q.given, len(q.positions)-1)])
	}
	page := q.serve(Request{Part: Part{q.layout.Space, q.state}, PageSize: q.pageSize})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.fetched += int(page.Rows)
	return []Page[rows]{page}
}

// accept checks that a page follows the last, and that its state resumes after it.
func (q *query) accept(pieces []Page[rows]) (count, bytes int) {
	for _, piece := range pieces {
		if piece.Rows > 0 && piece.Data.first != q.given+count {
			q.err = fmt.Errorf("row %d stands where %d should", piece.Data.first, q.given+count)
		}
		count += int(piece.Rows)
		bytes += piece.Bytes
		q.state = piece.State
	}
	q.given += count
	if count > q.pageSize || q.state != nil && lastRow(q.state) != q.given-1 {
		q.err = fmt.Errorf("a page of %d rows ends at row %d with the state %x", count, q.given-1, q.state)
	}
	return count, bytes
}

func (q *query) close() {
	if q.reader != nil {
		q.reader.Close()
		q.reader = nil
	}
}

func (q *query) finish() error {
	q.close()
	if q.err == nil && q.given != len(q.positions) {
		return fmt.Errorf("read %d rows of %d", q.given, len(q.positions))
	}
	return q.err
}

// readAll reads to the end, and spends work on each row.
func (q *query) readAll(work time.Duration) error {
	for before := 0; q.next(); before = q.given {
		time.Sleep(work * time.Duration(q.given-before))
	}
	return q.finish()
}
