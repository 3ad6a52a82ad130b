package faulttest

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

type mode int32

const (
	forward   mode = iota
	delay          // each chunk is held for lag
	blackHole      // nothing is passed on, so sockets fill up
	refuse
	trickle // trickleBytes are passed on every trickleLag
)

const (
	lag          = 3 * time.Second
	trickleLag   = 25 * time.Millisecond
	trickleBytes = 4 << 10
)

// proxy is a dialer whose connections pass through TCP relays on loopback.
type proxy struct {
	port   int      // the nodes', since gocql takes a relay's for that of its first host
	modes  sync.Map // host to mode
	relays sync.Map // *relay to host
}

type relay struct {
	client, server *net.TCPConn
	closed         atomic.Bool
}

func (p *proxy) set(host string, m mode) { p.modes.Store(host, m) }

func (p *proxy) mode(host string) mode {
	stored, _ := p.modes.Load(host)
	m, _ := stored.(mode)
	return m
}

// reset ends the connections to a host with RST.
func (p *proxy) reset(host string) {
	for r, to := range p.relays.Range {
		if to == host {
			_ = r.(*relay).client.SetLinger(0)
			p.close(r.(*relay))
		}
	}
}

func (p *proxy) close(r *relay) {
	r.closed.Store(true)
	_, _ = r.client.Close(), r.server.Close()
	p.relays.Delete(r)
}

func (p *proxy) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	if p.mode(host) == refuse {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	server, err := new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, strconv.Itoa(p.port)))
	if err != nil {
		return nil, err
	}
	near, far, err := pair(ctx, host)
	if err != nil {
		_ = server.Close()
		return nil, err
	}
	r := &relay{client: far.(*net.TCPConn), server: server.(*net.TCPConn)}
	p.relays.Store(r, host)
	go p.copy(r, host, r.server, r.client)
	go p.copy(r, host, r.client, r.server)
	return near, nil
}

// pair listens on the node's own address, since gocql takes a host's from its socket.
func pair(ctx context.Context, host string) (near, far net.Conn, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	near, err = new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err == nil {
		far, err = listener.Accept()
	}
	return near, far, err
}

func (p *proxy) copy(r *relay, host string, to, from net.Conn) {
	defer p.close(r)
	buffer := make([]byte, 64<<10)
	for {
		room := buffer
		if p.mode(host) == trickle {
			room = buffer[:trickleBytes]
			time.Sleep(trickleLag)
		}
		n, err := from.Read(room)
		for due := time.Now().Add(lag); !r.closed.Load(); time.Sleep(10 * time.Millisecond) {
			if m := p.mode(host); m != blackHole && (m != delay || time.Now().After(due)) {
				break
			}
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
