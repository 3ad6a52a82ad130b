package socket

import (
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// A frame above maxGathered gains nothing from company.
	maxGathered = 64 << 10
	// A writer cannot be cancelled, so it waits for a full socket only for callerWait,
	// and leaves the rest behind. Beyond maxPending such bytes, it has to wait.
	callerWait = 50 * time.Millisecond
	maxPending = 32 << 20
	// Up to quietLoad requests in flight on a node, gathering gains nothing.
	quietLoad = 4
	// From busyLoad on, the node has enough to do while a write waits for company,
	// and the more it has, the longer.
	busyLoad       = 16
	waitPerRequest = 15 * time.Microsecond
	maxWait        = time.Millisecond
)

// flusher writes at once while its node is quiet, and otherwise gathers frames
// so that both ends spend one system call on many.
type flusher struct {
	net.Conn
	load *Load

	mu       sync.Mutex
	drained  sync.Cond // signalled when a write to Conn ends
	pending  []byte
	writing  bool
	deadline time.Time
	err      error

	// Only the reading goroutine uses these.
	readDeadline, appliedReadDeadline time.Time

	wake   chan struct{}
	closed chan struct{}
}

func newFlusher(conn net.Conn, load *Load) *flusher {
	f := &flusher{Conn: conn, load: load, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	f.drained.L = &f.mu
	go f.run()
	return f
}

func (f *flusher) Write(frame []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.err == nil && f.backlog() && len(f.pending)+len(frame) > maxPending {
		f.drained.Wait()
	}
	if f.err != nil {
		return 0, f.err
	}
	if !f.backlog() && (f.load.InFlight.Load() <= quietLoad || len(frame) > maxGathered) {
		_, resumable := f.Conn.(*net.TCPConn) // a timeout breaks TLS for good
		return f.send(frame, resumable)
	}
	if len(f.pending) == 0 {
		f.signal()
	}
	f.pending = append(f.pending, frame...)
	return len(frame), nil
}

func (f *flusher) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *flusher) backlog() bool { return f.writing || len(f.pending) > 0 }

// send is called with mu held, and releases it while it writes. If the wait is
// brief, what the socket does not soon take is left to run.
func (f *flusher) send(data []byte, brief bool) (n int, err error) {
	f.writing = true
	deadline := f.deadline
	f.mu.Unlock()
	if brief {
		deadline = time.Now().Add(callerWait)
	}
	err = f.Conn.SetWriteDeadline(deadline)
	if err == nil {
		n, err = f.Conn.Write(data)
	}
	var rest []byte
	if brief && errors.Is(err, os.ErrDeadlineExceeded) {
		rest, n, err = data[n:], len(data), nil
	}
	if err != nil {
		// The writers of gathered frames have left; the reader's failure tells them.
		_ = f.Conn.Close()
	}
	f.mu.Lock()
	if f.err == nil {
		f.err = err
	}
	if len(rest) > 0 {
		f.pending = slices.Concat(rest, f.pending)
		f.signal()
	}
	f.writing = false
	f.drained.Broadcast()
	return n, err
}

func (f *flusher) run() {
	var spare []byte
	for {
		select {
		case <-f.closed:
			return
		case <-f.wake:
		}
		if load := f.load.InFlight.Load(); load >= busyLoad {
			time.Sleep(min(time.Duration(load)*waitPerRequest, maxWait))
		} else {
			runtime.Gosched()
		}
		f.mu.Lock()
		for f.writing {
			f.drained.Wait()
		}
		if f.err == nil && len(f.pending) > 0 {
			spare, f.pending = f.pending, spare[:0]
			_, _ = f.send(spare, false) // kept in f.err
		}
		if cap(spare) > 4*maxGathered {
			spare = nil
		}
		f.mu.Unlock()
	}
}

// SetWriteDeadline takes effect with the next write to the socket.
func (f *flusher) SetWriteDeadline(deadline time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = deadline
	return nil
}

// SetReadDeadline takes effect with the next read from the socket. The driver
// sets and clears it around each frame, most of which it has already buffered.
func (f *flusher) SetReadDeadline(deadline time.Time) error {
	f.readDeadline = deadline
	return nil
}

func (f *flusher) Read(buffer []byte) (int, error) {
	if !f.readDeadline.Equal(f.appliedReadDeadline) {
		if err := f.Conn.SetReadDeadline(f.readDeadline); err != nil {
			return 0, err
		}
		f.appliedReadDeadline = f.readDeadline
	}
	return f.Conn.Read(buffer)
}

func (f *flusher) SetDeadline(deadline time.Time) error {
	_ = f.SetWriteDeadline(deadline)
	return f.SetReadDeadline(deadline)
}

// Close is called once, by counted.
func (f *flusher) Close() error {
	f.mu.Lock()
	if f.err == nil {
		f.err = net.ErrClosed
	}
	f.drained.Broadcast()
	f.mu.Unlock()
	close(f.closed)
	return f.Conn.Close()
}
