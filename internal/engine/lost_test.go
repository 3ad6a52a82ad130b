package engine_test

import (
	"testing"

	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

func TestAKeyspaceLinkWithoutConnectionsDoesNotCondemnTheSharedOnes(t *testing.T) {
	fakelink.Run(t, fakelink.Config{}, func(t *testing.T, c *fakelink.Cluster) {
		c.Script(fakelink.Execute, func(r *fakelink.Request) transport.Reply {
			if r.Keyspace == "" {
				t.Error("it was sent on the shared link")
			}
			return transport.Reply{Err: fakelink.ErrNoConnections}
		})
		_ = c.Exec("SELECT v FROM t BYPASS CACHE")
		if !c.Session.Cluster.Alive() {
			t.Error("the shared connections are whole, but count as lost")
		}
	})
}
