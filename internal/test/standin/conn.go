package standin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
)

const (
	opError     = 0x00
	opStartup   = 0x01
	opReady     = 0x02
	opOptions   = 0x05
	opSupported = 0x06
	opQuery     = 0x07
	opResult    = 0x08
	opPrepare   = 0x09
	opExecute   = 0x0A
	opRegister  = 0x0B
	opBatch     = 0x0D

	maxMessage = 254 << 20
)

// conn is one client's connection to one node.
type conn struct {
	cluster  *Cluster
	node     *node
	socket   net.Conn
	keyspace string // guarded by cluster.mu
}

type header struct {
	version, flags, opcode byte
	stream                 uint16
}

// call is a decoded QUERY, PREPARE, EXECUTE or BATCH.
type call struct {
	header
	node         *node
	conn         *conn
	entries      []entry
	consistency  uint16
	skipMetadata bool
	pageSize     int
	pageState    []byte
}

type entry struct {
	*prepared
	values dml.Values
	byID   bool
}

func (c *conn) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	in := bufio.NewReader(c.socket)
	for {
		r := reader{data: make([]byte, 9)}
		if _, err := io.ReadFull(in, r.data); err != nil {
			return
		}
		h := header{version: r.byte(), flags: r.byte(), stream: r.uint16(), opcode: r.byte()}
		size := r.int()
		if h.version < 3 || h.version > 4 || size < 0 || size > maxMessage {
			c.fail(h, protocolError("Protocol version or frame size not supported. Supported versions are between 3 and 4."))
			return
		}
		r.data = make([]byte, size)
		if _, err := io.ReadFull(in, r.data); err != nil {
			return
		}
		switch h.opcode {
		case opOptions:
			c.reply(h, opSupported, body{}.uint16(1).string("CQL_VERSION").uint16(1).string("3.4.2"))
		case opStartup, opRegister:
			c.reply(h, opReady, nil)
		default:
			c.cluster.running.Go(func() { c.handle(ctx, h, &r) })
		}
	}
}

func (c *conn) handle(ctx context.Context, h header, r *reader) {
	call, err := c.decode(h, r)
	if err != nil {
		c.fail(h, err)
		return
	}
	fault := c.cluster.record(call)
	if fault.Delay > 0 && !await(ctx, time.After(fault.Delay)) || fault.Hold != nil && !await(ctx, fault.Hold) {
		return
	}
	if fault.StaleAfter > 0 && fault.StaleAfter < len(call.entries) {
		c.fail(h, c.cluster.applyUntilStale(call, fault.StaleAfter))
		return
	}
	var result body
	if fault.Applied || fault.Err == nil && !fault.Drop && !fault.Disconnect {
		c.cluster.mu.Lock()
		result, err = c.cluster.execute(call)
		c.cluster.mu.Unlock()
	}
	switch {
	case fault.Drop:
	case fault.Disconnect:
		_ = c.socket.Close()
	case fault.Err != nil:
		c.fail(h, fault.Err)
	case err != nil:
		c.fail(h, err)
	default:
		c.reply(h, opResult, result)
	}
}

func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// reply needs no lock, since a net.Conn does not interleave writes. A failed write ends the read loop too.
func (c *conn) reply(h header, opcode byte, b body) {
	frame := append(body{0x80 | h.version, 0}.uint16(int(h.stream)), opcode).int(len(b))
	_, _ = c.socket.Write(append(frame, b...))
}

func (c *conn) fail(h header, err error) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = &Error{Message: err.Error()}
	}
	b := body{}.int(e.Code).string(e.Message[:min(len(e.Message), 4096)])
	if e == ErrUnavailable {
		b = b.uint16(1).int(1).int(0) // at ONE, one replica was needed and none was alive
	}
	if e.unpreparedID != "" {
		b = b.string(e.unpreparedID)
	}
	c.reply(h, opError, b)
}

func (c *conn) decode(h header, r *reader) (*call, error) {
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	const customPayload = 0x04
	if h.flags&customPayload != 0 {
		for range r.uint16() {
			_, _ = r.string(), r.value()
		}
	}
	call := &call{header: h, node: c.node, conn: c}
	switch h.opcode {
	case opQuery, opPrepare, opExecute:
		e, err := c.statement(r, h.opcode == opExecute)
		if err != nil {
			return nil, err
		}
		if h.opcode != opPrepare {
			e.values = call.parameters(r, e.markers)
		}
		call.entries = []entry{e}
	case opBatch:
		r.byte() // YCQL treats every type of batch alike
		for range r.uint16() {
			e, err := c.statement(r, r.byte() == 1)
			if err != nil {
				return nil, err
			}
			for range r.uint16() {
				e.values = append(e.values, r.value())
			}
			call.entries = append(call.entries, e)
		}
		call.consistency = r.uint16()
	default:
		return nil, protocolError("Unsupported opcode")
	}
	if r.short {
		return nil, protocolError("Truncated CQL message")
	}
	return call, nil
}

func (c *conn) statement(r *reader, byID bool) (entry, error) {
	if !byID {
		p, err := c.cluster.prepare(r.longText(), c.keyspace)
		return entry{prepared: p}, err
	}
	id := r.string()
	p := c.node.prepared[id]
	if p == nil || p.stale() {
		return entry{}, unprepared(id)
	}
	return entry{prepared: p, byID: true}, nil
}

func unprepared(id string) *Error {
	return &Error{Code: 0x2500, Message: "Unprepared query", unpreparedID: id}
}

// parameters reads up to the paging state. YCQL ignores the default timestamp after it.
func (call *call) parameters(r *reader, markers []spec) (values dml.Values) {
	const hasValues, skipMetadata, hasPageSize, hasPageState, hasNames = 0x01, 0x02, 0x04, 0x08, 0x40
	call.consistency = r.uint16()
	flags := r.byte()
	if flags&hasValues != 0 {
		named := map[string]dml.Value{}
		for range r.uint16() {
			if flags&hasNames != 0 {
				name := r.string()
				named[name] = r.value()
			} else {
				values = append(values, r.value())
			}
		}
		for _, marker := range markers {
			if value, ok := named[marker.name]; ok {
				values = append(values, value)
			}
		}
	}
	call.skipMetadata = flags&skipMetadata != 0
	if flags&hasPageSize != 0 {
		call.pageSize = r.int()
	}
	if flags&hasPageState != 0 {
		call.pageState = r.value().Bytes
	}
	return values
}

// applyUntilStale executes the first entries of a batch, and returns YCQL's error for the next.
func (c *Cluster) applyUntilStale(call *call, applied int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	refused := call.entries[applied]
	call.entries = call.entries[:applied]
	if _, err := c.execute(call); err != nil {
		return err
	}
	if !refused.byID {
		return errStaleMetadata
	}
	delete(call.node.prepared, refused.id)
	return unprepared(refused.id)
}

func (c *Cluster) execute(call *call) (body, error) {
	if call.opcode == opPrepare {
		p := call.entries[0].prepared
		call.node.prepared[p.id] = p
		return p.result(call.version), nil
	}
	var statements []bound
	for _, e := range call.entries {
		switch {
		case e.stale(): // the schema changed while a fault held it
			return nil, errStaleMetadata
		case len(e.values) < len(e.markers):
			return nil, qlError(invalidArguments, "Bind variable at position %d not found", len(e.values)+1)
		case call.opcode == opBatch && !slices.Contains([]cql.Kind{cql.Insert, cql.Update, cql.Delete}, e.Kind):
			return nil, qlError(invalidStatement, "batch execution supports INSERT, UPDATE and DELETE statements only currently")
		}
		for _, p := range e.plans {
			statements = append(statements, bound{p, e.values})
		}
	}
	if call.opcode == opBatch {
		return call.batch(statements)
	}
	switch first := call.entries[0]; {
	case !first.Kind.IsDML():
		return c.define(first.prepared, call.conn)
	case len(statements) == 0: // an unknown system table
		return void(), nil
	case first.Kind == cql.Select:
		return c.read(call, statements[0])
	case first.Kind == cql.Transaction:
		return transaction(statements)
	}
	return call.write(statements[0])
}
