// Package adapter makes a gocql session a [transport.Link]. It holds all that
// cqlguard assumes about how that driver works, and nothing that a user sees.
package adapter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Driver describes the wrapped driver.
var Driver = &transport.Driver{
	Name:             driverName,
	ErrNoConnections: gocql.ErrNoConnections,
	ErrSessionClosed: gocql.ErrSessionClosed,
	ErrTooManyStmts:  gocql.ErrTooManyStmts,
	ErrUseStmt:       gocql.ErrUseStmt,
	ErrTimeout:       gocql.ErrTimeoutNoResponse,
	Unsent:           []error{gocql.ErrNoConnections, gocql.ErrNoStreams, gocql.ErrSessionClosed},
	Unanswered:       []error{gocql.ErrTimeoutNoResponse, gocql.ErrConnectionClosed, gocql.ErrTooManyTimeouts},
	PreparedBlocks:   preparedBlocks,
}

// Link is one driver session. Its exported fields are set before Open.
type Link struct {
	Topology *topology.Topology
	// Shared is set for the one session whose hosts are the topology's nodes.
	Shared bool
	// Custom is the caller's own host policy, or nil.
	Custom *CustomPolicy
	// ReadyWithOneHost lets Open return as soon as one host is connected.
	ReadyWithOneHost bool

	session *gocql.Session
	hosts   sync.Map // address to *gocql.HostInfo
	hostUp  atomic.Bool
}

// Open connects. The config's host policy should be the link's Policy.
func (l *Link) Open(cfg *gocql.ClusterConfig) (err error) {
	if !fieldsFound {
		return errOtherDriver
	}
	defer fault.Recover(&err)
	l.session, err = cfg.CreateSession()
	return err
}

// Session returns the driver's session, once it is open.
func (l *Link) Session() *gocql.Session { return l.session }

// Close implements transport.Link.
func (l *Link) Close() { l.session.Close() }

func (l *Link) host(node *topology.Node) *gocql.HostInfo {
	if l.Shared {
		return node.Host.(*gocql.HostInfo)
	}
	host, _ := l.hosts.Load(node.Address)
	info, _ := host.(*gocql.HostInfo)
	return info
}

// Send implements transport.Link.
func (l *Link) Send(ctx context.Context, node *topology.Node, r *transport.Request) transport.Reply {
	a := &attempt{Context: ctx, host: l.host(node), request: r}
	page, err := a.run(l.session)
	if page != nil {
		page.Node = node
	}
	switch {
	case err == nil:
		return transport.Reply{Page: page}
	case a.description != nil:
		a.description.Node = node
		return transport.Reply{Description: a.description}
	case a.callerFailed:
		return transport.Reply{Err: err, Class: fault.Permanent}
	}
	reply := Driver.Classify(ctx, err, l.Topology.Kind())
	reply.Page, reply.Unprepared = page, a.stoppedEarly()
	return reply
}

// attempt is one request at one host. It is also the request's context, which is
// how the choice of host reaches the link's policy.
type attempt struct {
	context.Context
	host    *gocql.HostInfo
	picked  bool
	request *transport.Request

	binders     []binder
	oneBinder   [1]binder
	values      []any // for all the binders
	fewValues   [4]any
	description *transport.Description // the answer to Describe
	// callerFailed is set if a value or a callback of the caller's gave an error, so nothing was sent.
	callerFailed bool
}

func (a *attempt) run(session *gocql.Session) (page *transport.Page, err error) {
	defer fault.Recover(&err)
	if !a.request.Batch {
		return pageOf(a.query(session).Iter())
	}
	// Only this call gives a batch's rows. Without destinations, it scans only a row that has [applied] alone.
	applied, iter, err := session.ExecuteBatchCAS(a.batch(session))
	if errors.Is(err, gocql.ErrNotFound) && !a.callerFailed {
		return new(transport.Page), nil // it ran, and had no condition
	}
	if err != nil {
		return nil, err
	}
	return pageOfBatch(iter, applied)
}

type attemptKey struct{}

// Value implements context.Context. Once the host is picked, a request that the
// caller's code makes with this context is not taken for this one.
func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) && !a.picked {
		return a
	}
	return a.Context.Value(key)
}

func (a *attempt) nextHost() gocql.SelectedHost {
	if a.picked {
		return nil
	}
	a.picked = true
	return Selected(a.host)
}
