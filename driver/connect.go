package driver

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/socket"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Logger stands in for gocql's variable: sessions created after it is set log
// to it, unless their config names a logger.
var Logger = gocql.Logger

// TimeoutLimit stands in for gocql's variable, which takes its value when a session is created.
var TimeoutLimit int64

var (
	unsetLogger = Logger
	forwarded   struct {
		sync.Mutex
		timeoutLimit int64
	}
)

func forwardTimeoutLimit() {
	forwarded.Lock()
	defer forwarded.Unlock()
	if forwarded.timeoutLimit != TimeoutLimit {
		forwarded.timeoutLimit, gocql.TimeoutLimit = TimeoutLimit, TimeoutLimit
	}
}

func (cfg *ClusterConfig) logger() StdLogger {
	if cfg.Logger == nil && Logger != unsetLogger {
		return Logger
	}
	return cfg.Logger
}

var wrapped = engine.Driver{
	Name:             driverName,
	ErrNoConnections: ErrNoConnections,
	ErrSessionClosed: ErrSessionClosed,
	ErrTooManyStmts:  ErrTooManyStmts,
	ErrUseStmt:       ErrUseStmt,
	Prepares:         prepares,
	Raw:              scanRaw,
}

// prepares reports whether the driver would prepare a text, by its own rule.
func prepares(text string) bool {
	text = strings.TrimRightFunc(strings.TrimSpace(text), func(r rune) bool { return r == ';' || unicode.IsSpace(r) })
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return false
	}
	switch first := strings.ToLower(text[:end]); first {
	case "select", "insert", "update", "delete":
		return true
	default:
		last := strings.ToLower(text[strings.LastIndexFunc(text, unicode.IsSpace)+1:])
		return slices.Contains(strings.Fields(preparedBlocks[first]), last)
	}
}

// connector opens the driver sessions of one set of connections.
type connector struct {
	cfg      ClusterConfig
	tuning   engine.Tuning
	policy   hostPlan
	metadata metadataCache
	spare    spareSession
}

// clusterSpec copies all that the caller could change later, since more driver
// sessions may be opened with it.
func (cfg *ClusterConfig) clusterSpec(tuning engine.Tuning) engine.Spec {
	c := &connector{cfg: *cfg, tuning: tuning, policy: planHosts(cfg.PoolConfig.HostSelectionPolicy)}
	c.cfg.Hosts = slices.Clone(cfg.Hosts)
	c.cfg.Logger = cfg.logger()
	c.cfg.Authenticator, _ = byValue(cfg.Authenticator).(Authenticator)
	c.cfg.SslOpts = snapshotTLS(cfg.SslOpts)
	return engine.Spec{
		Driver: &wrapped, Connector: c, Tuning: tuning,
		Contacts: cfg.contacts(), Locality: c.policy.locality, RoundRobin: c.policy.roundRobin, Timeout: cfg.Timeout,
		SkipsWriteDelay: c.flushesAdaptively(),
	}
}

// flushesAdaptively is false for a WriteTimeout above Timeout, since the wait for
// a reply starts when a write returns, which an adaptive one does early.
func (c *connector) flushesAdaptively() bool {
	unchanged := c.cfg.WriteCoalesceWaitTime == gocql.NewCluster().WriteCoalesceWaitTime
	return c.tuning.Flushing && unchanged && c.cfg.WriteTimeout <= c.cfg.Timeout
}

// Connect opens the shared session if keyspace is empty.
func (c *connector) Connect(cluster *engine.Cluster, keyspace string) (engine.Link, error) {
	l := &link{connector: c, cluster: cluster, shared: keyspace == ""}
	err := l.open(c.driverConfig(l, keyspace))
	if err == nil {
		return l, nil
	}
	if fallback := c.spare.linkTo(keyspace); fallback != nil {
		return fallback, nil
	}
	return nil, err
}

const (
	preparedStatements = 10_000
	reconnectInterval  = time.Second
)

func (c *connector) driverConfig(l *link, keyspace string) *gocql.ClusterConfig {
	cfg, d := &c.cfg, gocql.NewCluster(c.entryPoints(l.cluster)...)
	adaptive := c.flushesAdaptively()
	if d.WriteCoalesceWaitTime = cfg.WriteCoalesceWaitTime; adaptive {
		d.WriteCoalesceWaitTime = 0
	}
	fastReconnect := c.tuning.FastReconnect && cfg.ReconnectInterval == d.ReconnectInterval
	if fastReconnect {
		d.ReconnectInterval = reconnectInterval
	} else {
		d.ReconnectInterval = cfg.ReconnectInterval
	}
	if cfg.MaxPreparedStmts == d.MaxPreparedStmts {
		d.MaxPreparedStmts = preparedStatements
	} else {
		d.MaxPreparedStmts = cfg.MaxPreparedStmts
	}
	// gocql would panic in a goroutine without these two.
	if cfg.ConvictionPolicy != nil {
		d.ConvictionPolicy = cfg.ConvictionPolicy
	}
	if cfg.ReconnectionPolicy != nil {
		d.ReconnectionPolicy = cfg.ReconnectionPolicy
	}
	if _, simple := d.ConvictionPolicy.(*SimpleConvictionPolicy); simple && fastReconnect && l.shared && c.policy.custom == nil {
		d.ConvictionPolicy = lenient{}
	}
	// With a HostDialer gocql ignores SslOpts, so one is never introduced.
	sockets := dialer{cfg: cfg, topology: l.cluster.Topology, adaptive: adaptive}
	if d.Dialer = sockets; cfg.HostDialer != nil {
		d.HostDialer = sockets
	}
	d.Keyspace, d.PoolConfig.HostSelectionPolicy = keyspace, (*linkPolicy)(l)

	d.CQLVersion, d.ProtoVersion, d.Port, d.NumConns = cfg.CQLVersion, cfg.ProtoVersion, cfg.Port, cfg.NumConns
	d.Timeout, d.ConnectTimeout, d.WriteTimeout = cfg.Timeout, cfg.ConnectTimeout, cfg.WriteTimeout
	d.Compressor, d.Authenticator, d.AuthProvider, d.SslOpts = cfg.Compressor, cfg.Authenticator, cfg.AuthProvider, cfg.SslOpts
	d.MaxWaitSchemaAgreement, d.MaxRoutingKeyInfo, d.Events = cfg.MaxWaitSchemaAgreement, cfg.MaxRoutingKeyInfo, cfg.Events
	d.HostFilter, d.AddressTranslator = cfg.HostFilter, cfg.AddressTranslator
	d.IgnorePeerAddr, d.DisableInitialHostLookup = cfg.IgnorePeerAddr, cfg.DisableInitialHostLookup
	d.ConnectObserver, d.FrameHeaderObserver, d.StreamObserver = cfg.ConnectObserver, cfg.FrameHeaderObserver, cfg.StreamObserver
	d.Logger = cfg.Logger
	if !l.shared {
		d.Events.DisableSchemaEvents = true
	} else if !cfg.Events.DisableSchemaEvents {
		d.FrameHeaderObserver = watchEvents(l.cluster.Schema, cfg.FrameHeaderObserver)
	}
	return d
}

// entryPoints prefers the connected nodes to the seeds, which may be long gone,
// or name another cluster, when a further session is needed.
func (c *connector) entryPoints(cluster *engine.Cluster) []string {
	var connected []string
	for _, node := range cluster.Topology.Nodes() {
		if node.Connected() {
			connected = append(connected, node.Address)
		}
	}
	if len(connected) == 0 || c.cfg.DisableInitialHostLookup {
		return c.cfg.Hosts
	}
	return connected
}

// lenient leaves a host that cannot be dialled to the engine, which avoids it and
// dials it every second. If the driver marks a host down just as a dial succeeds,
// it ends up with no pool for that host and never dials it again.
type lenient struct{}

func (lenient) AddFailure(error, *HostInfo) bool { return false }
func (lenient) Reset(*HostInfo)                  {}

// dialer wraps the sockets of the caller's dialer, or of gocql's default one.
type dialer struct {
	cfg      *ClusterConfig
	topology *topology.Topology
	adaptive bool
}

func (d dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	inner := d.cfg.Dialer
	if inner == nil {
		inner = &net.Dialer{Timeout: d.cfg.ConnectTimeout, KeepAlive: max(d.cfg.SocketKeepalive, 0)}
	}
	conn, err := inner.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return socket.Wrap(conn, d.topology.Load(address), d.adaptive), nil
}

func (d dialer) DialHost(ctx context.Context, host *HostInfo) (*DialedHost, error) {
	dialed, err := d.cfg.HostDialer.DialHost(ctx, host)
	if err != nil || dialed == nil {
		return nil, cmp.Or(err, ErrNoConnectionsStarted)
	}
	conn := socket.Wrap(dialed.Conn, d.topology.Load(host.ConnectAddressAndPort()), d.adaptive && !dialed.DisableCoalesce)
	return &DialedHost{Conn: conn, DisableCoalesce: dialed.DisableCoalesce}, nil
}
