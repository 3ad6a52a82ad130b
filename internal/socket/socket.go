// Package socket wraps a driver's connections, below TLS, to count them and to
// flush their writes adaptively.
package socket

import (
	"net"
	"sync"
	"sync/atomic"
)

// Load is what this process has open and outstanding at one node.
type Load struct {
	Sockets  atomic.Int32
	InFlight atomic.Int32
	// LastCall is when the application last sent a request, in Unix nanoseconds.
	// Ranges of scans, which give way to those requests, and metadata do not count.
	LastCall atomic.Int64
	// Heard is set whenever bytes arrive, for whoever watches the node to clear.
	Heard atomic.Bool
}

func (l *Load) read(conn net.Conn, buffer []byte) (int, error) {
	n, err := conn.Read(buffer)
	if n > 0 && !l.Heard.Load() {
		l.Heard.Store(true)
	}
	return n, err
}

// Wrap counts conn in load until it is closed. If adaptive is set, writes are
// gathered while the node is busy.
func Wrap(conn net.Conn, load *Load, adaptive bool) net.Conn {
	if adaptive {
		conn = newFlusher(conn, load)
	}
	load.Sockets.Add(1)
	closeOnce := sync.OnceValue(func() error {
		load.Sockets.Add(-1)
		return conn.Close()
	})
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &countedTCP{tcp, load, closeOnce}
	}
	return &counted{conn, load, closeOnce}
}

type counted struct {
	net.Conn
	load  *Load
	close func() error
}

func (c *counted) Read(buffer []byte) (int, error) { return c.load.read(c.Conn, buffer) }
func (c *counted) Close() error                    { return c.close() }

// countedTCP keeps the vectored write that gocql's own coalescing relies on.
type countedTCP struct {
	*net.TCPConn
	load  *Load
	close func() error
}

func (c *countedTCP) Read(buffer []byte) (int, error) { return c.load.read(c.TCPConn, buffer) }
func (c *countedTCP) Close() error                    { return c.close() }
