package registry

import "github.com/cqlguard/cqlguard/internal/telemetry"

// readGauges feeds the gauges, which cover the whole process.
func readGauges() telemetry.Gauges {
	c := telemetry.Gauges{Sessions: map[string]int64{}, Connections: map[string]int64{}, Breakers: map[telemetry.Breaker]int64{}}
	for _, set := range Snapshot() {
		for _, session := range set.Sessions {
			c.Sessions[session.Keyspace]++
		}
		for _, node := range set.Cluster.Topology.Nodes() {
			c.Connections[node.Address] += int64(node.Load.Sockets.Load())
		}
		for name, state := range set.Cluster.Sender.Breakers() {
			c.Breakers[name] = max(c.Breakers[name], int64(state))
		}
	}
	return c
}
