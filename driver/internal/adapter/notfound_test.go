package adapter_test

import (
	"errors"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/adapter"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/test/standin"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// lookup is a value that its owner failed to find.
type lookup struct{}

func (lookup) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return nil, gocql.ErrNotFound }

func TestABatchWhoseValueFailsWithErrNotFoundFails(t *testing.T) {
	cluster := standin.New(t, standin.Config{Nodes: 1})
	testkit.Must(t, cluster.Exec("CREATE KEYSPACE ks", "CREATE TABLE ks.t (k int PRIMARY KEY)"))
	link := &adapter.Link{Topology: topology.New(topology.Config{Kind: server.YCQL}, nil), Shared: true}
	cfg := gocql.NewCluster(cluster.Hosts...)
	cfg.Port, cfg.PoolConfig.HostSelectionPolicy = cluster.Port, link.Policy()
	testkit.Must(t, link.Open(cfg))
	defer link.Close()
	reply := link.Send(t.Context(), link.Topology.Nodes()[0], &transport.Request{
		Params:     transport.Params{Batch: true, Consistency: transport.One},
		Statements: []transport.Statement{{Text: "INSERT INTO ks.t (k) VALUES (?)", Args: transport.Args{Values: []any{lookup{}}}}},
	})
	if !errors.Is(reply.Err, gocql.ErrNotFound) {
		t.Errorf("nothing was sent, and the error is %v", reply.Err)
	}
}
