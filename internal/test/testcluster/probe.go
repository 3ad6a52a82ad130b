package testcluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"
)

// The little of native protocol version 4 that a readiness probe needs.
const (
	protocolVersion = 4

	opError        = 0x00
	opStartup      = 0x01
	opQuery        = 0x07
	opAuthResponse = 0x0F

	consistencyOne = 1
	consistencyAll = 5

	startupOptions = "\x00\x01" + "\x00\x0bCQL_VERSION" + "\x00\x053.0.0"
)

// probe opens a CQL connection to a node. If the cluster is whole, it also logs in,
// which takes a quorum, and runs a query that takes every node.
func probe(ctx context.Context, e endpoint, node int, whole bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := dial(ctx, e, node)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	if err := request(conn, opStartup, []byte(startupOptions)); err != nil || !whole {
		return err
	}
	if e.CAFile != "" {
		if err := request(conn, opAuthResponse, longString("\x00"+Username+"\x00"+Password)); err != nil {
			return err
		}
	}
	query, consistency := "SELECT key FROM system.local", byte(consistencyOne)
	if len(e.Hosts) > 1 {
		// This keyspace has three replicas from the start.
		query = "SELECT status FROM system_distributed.view_build_status WHERE keyspace_name = 'k' AND view_name = 'v'"
		consistency = consistencyAll
	}
	const noFlags = 0
	return request(conn, opQuery, append(longString(query), 0, consistency, noFlags))
}

func dial(ctx context.Context, e endpoint, node int) (net.Conn, error) {
	addr := net.JoinHostPort(e.Hosts[node], strconv.Itoa(e.Port))
	if e.CAFile == "" {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	ca, err := os.ReadFile(e.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots}}
	return dialer.DialContext(ctx, "tcp", addr)
}

// request sends a frame and reads the answer, of which only an error matters.
func request(conn net.Conn, opcode byte, body []byte) error {
	frame := binary.BigEndian.AppendUint32([]byte{protocolVersion, 0, 0, 0, opcode}, uint32(len(body)))
	if _, err := conn.Write(append(frame, body...)); err != nil {
		return err
	}
	var header [9]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, int64(binary.BigEndian.Uint32(header[5:]))))
	if err == nil && header[4] == opError {
		const codeAndLength = 6
		return fmt.Errorf("the server answered %q", answer[min(codeAndLength, len(answer)):])
	}
	return err
}

func longString(s string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(s))), s...)
}
