package driver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// link is one driver session. The engine chooses nodes, retries and turns
// pages, so each Send is a single attempt at a single node.
type link struct {
	connector *connector
	cluster   *engine.Cluster
	session   *gocql.Session
	shared    bool     // the session whose hosts are the cluster's nodes
	hosts     sync.Map // of the others: address to *HostInfo
}

func (l *link) open(cfg *gocql.ClusterConfig) (err error) {
	defer engine.Recover(&err)
	l.session, err = cfg.CreateSession()
	return err
}

func (l *link) Close() {
	l.session.Close()
	if l.shared {
		l.connector.spare.close()
	}
}

func (l *link) host(node *topology.Node) *HostInfo {
	if l.shared {
		return node.Host.(*HostInfo)
	}
	host, _ := l.hosts.Load(node.Address)
	info, _ := host.(*HostInfo)
	return info
}

// Send implements engine.Link.
func (l *link) Send(ctx context.Context, node *topology.Node, m *engine.Message) (reply engine.Reply) {
	if m.Describe {
		return l.describe(ctx, node, *m)
	}
	p := l.takeParcel(m)
	page, err := l.send(&pinned{Context: ctx, host: l.host(node), abort: m.Abort}, m, p)
	if page != nil {
		reply.Page = page
	}
	reply.Err = err
	if p.refused {
		reply.Class = fault.Permanent
	} else if err != nil {
		l.classify(ctx, &reply)
		reply.Unprepared = p.stoppedEarly() && (m.Batch || prepares(m.Statements[0].Text))
	}
	if m.ScanPage && err == nil {
		reply.Range = rangePage(page)
	}
	p.release()
	return reply
}

func (l *link) send(ctx context.Context, m *engine.Message, p *parcel) (page *gocql.Iter, err error) {
	defer engine.Recover(&err)
	if m.Batch {
		return l.sendBatch(p.asBatch(ctx, l, m), m)
	}
	page = p.asQuery(ctx, l, m).Iter()
	return page, pageError(page)
}

// pageError closes a copy, as Close is the only way to the error and discards the rows.
func pageError(page *gocql.Iter) error {
	spare := *page
	return spare.Close()
}

func (l *link) sendBatch(b *gocql.Batch, m *engine.Message) (*gocql.Iter, error) {
	conditional, ok := m.Attachment.(*conditionalBatch)
	if !ok {
		return nil, l.session.ExecuteBatch(b)
	}
	page, err := conditional.send(l.session, b)
	if errors.Is(err, ErrNotFound) {
		return nil, nil // it ran, and had no condition
	}
	return page, err
}

func (l *link) classify(ctx context.Context, reply *engine.Reply) {
	var server RequestError
	var network net.Error
	switch err := reply.Err; {
	case errors.As(err, &server):
		reply.FromServer, reply.Code = true, server.Code()
		reply.Class = fault.Classify(server.Code(), server.Message(), l.cluster.Topology.Kind())
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		reply.Class = fault.Cancelled
	case errors.Is(err, ErrNoConnections), errors.Is(err, ErrNoStreams), errors.Is(err, ErrSessionClosed):
		reply.Class = fault.Unreachable
	case errors.Is(err, ErrTimeoutNoResponse), errors.Is(err, ErrConnectionClosed), errors.Is(err, ErrTooManyTimeouts),
		errors.Is(err, context.Canceled), // a PREPARE ends with its connection's context
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe), errors.As(err, &network),
		strings.HasPrefix(err.Error(), "unable to read frame body"), strings.HasPrefix(err.Error(), "gocql: heartbeat failed"):
		reply.Class = fault.Broken
	default:
		reply.Class = fault.Permanent
	}
}

// pinned carries the engine's choice of node to linkPolicy.Pick.
type pinned struct {
	context.Context
	host  *HostInfo
	taken bool
	abort <-chan struct{} // see engine.Message
}

func (p *pinned) Done() <-chan struct{} {
	if p.abort != nil {
		return p.abort
	}
	return p.Context.Done()
}

func (p *pinned) Err() error {
	select {
	case <-p.abort:
		return cmp.Or(p.Context.Err(), context.Canceled)
	default:
		return p.Context.Err()
	}
}

type pinnedKey struct{}

func (p *pinned) Value(key any) any {
	if key == (pinnedKey{}) && !p.taken {
		return p
	}
	return p.Context.Value(key)
}

func (p *pinned) next() SelectedHost {
	if p.taken {
		return nil
	}
	p.taken = true
	return (*chosenHost)(p.host)
}

type chosenHost HostInfo

func (h *chosenHost) Info() *HostInfo { return (*HostInfo)(h) }
func (h *chosenHost) Mark(error)      {}
