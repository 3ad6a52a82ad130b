package testcluster

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestJoinNamedCluster(t *testing.T) {
	for _, tc := range []struct {
		value, hosts string
		port         int
		err          string
	}{
		{value: "127.0.0.1", hosts: "127.0.0.1", port: 9042},
		{value: " 127.0.0.1:9142,\t127.0.0.2,\r\n", hosts: "127.0.0.1 127.0.0.2", port: 9142},
		{value: "localhost:1", hosts: "127.0.0.1", port: 1},
		{value: "::1,[::1],[::1]:7", hosts: "::1 ::1 ::1", port: 7},
		{value: "127.0.0.1:1,127.0.0.2:2", err: "same port"},
		{value: "127.0.0.1:70000", err: "invalid port"},
		{value: ",", err: "no host"},
	} {
		t.Run(tc.value, func(t *testing.T) {
			t.Setenv(HostsEnv, tc.value)
			c, err := Join(t.Context(), Options{})
			if tc.err != "" {
				wantError(t, err, tc.err)
				return
			}
			check(t, err)
			if hosts := strings.Join(c.Hosts(), " "); hosts != tc.hosts || c.Port() != tc.port {
				t.Errorf("got %s on port %d, want %s on port %d", hosts, c.Port(), tc.hosts, tc.port)
			}
			check(t, c.Close())
		})
	}
}

func TestInvalidOptions(t *testing.T) {
	_, err := Start(t.Context(), Options{Nodes: 2})
	wantError(t, err, "1 or 3 nodes")
	_, err = Join(t.Context(), Options{Secure: true})
	wantError(t, err, "use Start")
}

func TestSetupFailuresNameTheCause(t *testing.T) {
	const java17 = `[ "$1" = -version ] && echo 'openjdk version "17.0.2"' && exit; echo out of luck; exit 3`
	const maven = `/bin/mkdir lib`
	for name, tc := range map[string]struct {
		standIns map[string]string
		want     string
	}{
		"no Java":     {nil, "openjdk-17"},
		"other Java":  {map[string]string{"java": `echo 'openjdk version "21.0.1"'`}, `is openjdk version "21.0.1"`},
		"no Maven":    {map[string]string{"java": java17}, "install maven"},
		"Maven fails": {map[string]string{"java": java17, "mvn": maven + "; echo offline; exit 1"}, "offline"},
		"node fails":  {map[string]string{"java": java17, "mvn": maven}, "status 3; its log ends:\nout of luck"},
	} {
		t.Run(name, func(t *testing.T) {
			isolateCache(t)
			bin := t.TempDir()
			for program, script := range tc.standIns {
				check(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			}
			t.Setenv("PATH", bin)
			t.Setenv("JAVA_HOME", "")
			t.Setenv(VersionEnv, "")
			_, err := Join(t.Context(), Options{})
			wantError(t, err, tc.want)
			_, err = Start(t.Context(), Options{})
			wantError(t, err, tc.want)
		})
	}
}

func TestNodesOwnEqualSharesOfTheRing(t *testing.T) {
	type owned struct {
		token int64
		node  int
	}
	var all []owned
	for node, tokens := range spreadTokens(3) {
		for _, token := range tokens {
			all = append(all, owned{token, node})
		}
	}
	slices.SortFunc(all, func(a, b owned) int { return cmp.Compare(a.token, b.token) })
	all = slices.CompactFunc(all, func(a, b owned) bool { return a.token == b.token })
	if len(all) != 3*tokensPerNode {
		t.Fatalf("got %d distinct tokens", len(all))
	}
	var shares [3]float64
	previous := all[len(all)-1].token
	for _, o := range all {
		shares[o.node] += float64(uint64(o.token-previous)) / math.MaxUint64
		previous = o.token
	}
	for node, share := range shares {
		if math.Abs(share-1.0/3) > 0.001 {
			t.Errorf("node %d owns %.4f of the ring", node, share)
		}
	}
}
