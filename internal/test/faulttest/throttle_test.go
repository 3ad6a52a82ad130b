package faulttest

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// throttledValue marks the requests that a throttle counts.
const throttledValue = "a throttled value"

// throttle is a dialer that answers the first marked request with Overloaded, in the server's place.
type throttle struct{ marked atomic.Int64 }

// relayedConn is one end of a pipe, with the addresses that gocql reads from a socket.
type relayedConn struct {
	net.Conn
	server net.Conn
}

func (c relayedConn) RemoteAddr() net.Addr { return c.server.RemoteAddr() }

func (d *throttle) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	server, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go relayFrames(server, far, func(frame []byte) (net.Conn, []byte) { return far, frame })
	go relayFrames(far, server, func(frame []byte) (net.Conn, []byte) {
		if bytes.Contains(frame, []byte(throttledValue)) && d.marked.Add(1) == 1 {
			return far, overloaded(frame)
		}
		return server, frame
	})
	return relayedConn{near, server}, nil
}

// relayFrames writes each frame where route says, and closes both sides when one ends.
func relayFrames(from, other net.Conn, route func(frame []byte) (net.Conn, []byte)) {
	defer from.Close()
	defer other.Close()
	for {
		const headerSize = 9
		var frame bytes.Buffer
		if _, err := io.CopyN(&frame, from, headerSize); err != nil {
			return
		}
		if _, err := io.CopyN(&frame, from, int64(binary.BigEndian.Uint32(frame.Bytes()[5:]))); err != nil {
			return
		}
		to, data := route(frame.Bytes())
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

// overloaded returns the ERROR frame for a request, with an empty message.
func overloaded(request []byte) []byte {
	const isResponse, opError, bodySize = 0x80, 0x00, 6
	frame := []byte{request[0] | isResponse, 0, request[2], request[3], opError, 0, 0, 0, bodySize}
	return append(binary.BigEndian.AppendUint32(frame, driver.ErrCodeOverloaded), 0, 0)
}

func TestTheCallersRetryPolicyResendsAnInsertWithNowAfterOverloaded(t *testing.T) {
	keyspace := testkit.Keyspace(t, 1, "CREATE TABLE events (k int, id timeuuid, v text, PRIMARY KEY (k, id))")
	insert := "INSERT INTO " + keyspace + ".events (k, id, v) VALUES (1, now(), ?)"
	cluster, dialer := testcluster.Shared(t), new(throttle)
	ours := connect(t, cluster.Hosts(), cluster.Port(), retrying, func(cfg *driver.ClusterConfig) { cfg.Dialer = dialer })
	cfg := plainConfig(cluster.Hosts(), cluster.Port())
	cfg.Dialer, cfg.RetryPolicy, cfg.Events.DisableSchemaEvents = dialer, &gocql.SimpleRetryPolicy{NumRetries: 2}, true
	theirs := testkit.Open(t, cfg.CreateSession)

	forms := map[string]func() error{
		"gocql":   theirs.Query(insert, throttledValue).Exec,
		"a query": ours.Query(insert, throttledValue).Exec,
		"a batch": func() error {
			b := ours.NewBatch(driver.UnloggedBatch)
			b.Query(insert, throttledValue)
			return ours.ExecuteBatch(b)
		},
	}
	for name, send := range forms {
		err := send()
		if sent := dialer.marked.Swap(0); sent != 2 || err != nil {
			t.Errorf("%s: sent %d times, want 2; the error is a %T", name, sent, err)
		}
	}
	var rows int
	must(t, theirs.Query("SELECT count(*) FROM "+keyspace+".events WHERE k = 1").Scan(&rows))
	testkit.Equal(t, "rows", rows, len(forms))
}
