package testcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
)

// loopbackHosts returns an address for each node.
func loopbackHosts(nodes int) ([]string, error) {
	var hosts, aliases []string
	var cause error
	for node := range nodes {
		host := fmt.Sprint("127.0.0.", node+1)
		hosts = append(hosts, host)
		if err := canListen(host, 0); err != nil {
			aliases, cause = append(aliases, "sudo ifconfig lo0 alias "+host+" up"), err
		}
	}
	if cause != nil {
		return nil, fmt.Errorf("each node needs a loopback address: %w; on macOS, run:\n%s", cause, strings.Join(aliases, "\n"))
	}
	return hosts, nil
}

// freePorts returns two ports that are free on all hosts. They lie below the
// ephemeral range, or an outgoing connection could take one while a node starts.
func freePorts(hosts []string) (cql, storage int, err error) {
	const lowest, pairs, attempts = 20000, 5000, 100
	for range attempts {
		cql = lowest + 2*rand.IntN(pairs)
		storage = cql + 1
		err = canListenOnAll(hosts, cql, storage)
		if err == nil {
			return cql, storage, nil
		}
	}
	return 0, 0, fmt.Errorf("no free port: %w", err)
}

func canListenOnAll(hosts []string, ports ...int) error {
	for _, host := range hosts {
		for _, port := range ports {
			if err := canListen(host, port); err != nil {
				return err
			}
		}
	}
	return nil
}

func canListen(host string, port int) error {
	l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return err
	}
	return l.Close()
}
