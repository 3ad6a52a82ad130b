package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const defaultPort = 9042

// parseHosts reads a value of CQLGUARD_HOSTS. A port given once applies to all hosts.
func parseHosts(ctx context.Context, list string) (endpoint, error) {
	var e endpoint
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		host := strings.Trim(entry, "[]")
		if h, p, err := net.SplitHostPort(entry); err == nil {
			port, err := strconv.ParseUint(p, 10, 16)
			if err != nil || port == 0 {
				return endpoint{}, fmt.Errorf("%q has an invalid port", entry)
			}
			if e.Port != 0 && e.Port != int(port) {
				return endpoint{}, fmt.Errorf("all hosts must use the same port, found %d and %d", e.Port, port)
			}
			host, e.Port = h, int(port)
		}
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return endpoint{}, err
		}
		// Like gocql, prefer a name's IPv4 address.
		i := max(0, slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Unmap().Is4() }))
		e.Hosts = append(e.Hosts, addrs[i].Unmap().String())
	}
	if len(e.Hosts) == 0 {
		return endpoint{}, errors.New("no host is named")
	}
	if e.Port == 0 {
		e.Port = defaultPort
	}
	return e, nil
}
