package engine

import (
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/transport"
	"github.com/cqlguard/cqlguard/internal/weigh"
)

// Replayable implements deliver.Owner. What the caller says of the call decides,
// but a session's default does not outweigh what the statement shows.
func (o *Operation) Replayable() bool {
	if o.Idempotence == Declared || o.Idempotence == Denied {
		return o.Idempotence == Declared
	}
	for i := range o.Bound {
		b := &o.Bound[i]
		marked := b.Original != nil && b.Original.Idempotent
		assumed := o.Idempotence == Assumed && !b.Shape.Unrepeatable
		if !b.Shape.Idempotent && !marked && !assumed {
			return false
		}
	}
	return true
}

// PartlyApplied implements deliver.Owner.
func (o *Operation) PartlyApplied(refusal transport.Reply) bool {
	switch {
	case o.Selects():
		return false
	case refusal.Code == fault.CodeUnavailable:
		return o.writesInSteps()
	case refusal.Code == fault.CodeOverloaded:
		// Services such as Cosmos DB throttle whole requests this way. Cassandra
		// can also answer so after one replica has applied a counter update.
		return o.session.Cluster.Topology.Product() != server.Unknown && (o.writesInSteps() || o.Target().WritesCounters())
	}
	return o.Batch && fault.StaleMetadata(refusal.Code, refusal.Class)
}

// writesInSteps reports whether a write is conditional, or may be to several partitions.
// Cassandra looks for replicas one partition at a time, as it writes them, and for
// a conditional write once more after its proposal has been accepted.
func (o *Operation) writesInSteps() bool {
	var partitions weigh.Partitions
	for i := range o.Bound {
		b := &o.Bound[i]
		parts := b.Shape.Parts
		if b.Shape.Conditional || len(parts) == 0 {
			return true
		}
		if len(o.Bound) == 1 && len(parts) == 1 && parts[0].Kind == cql.Insert {
			return false // it has one partition, even if the server makes up the key
		}
		for _, part := range parts {
			if key, single := dml.Key(nil, weigh.Expand(part, b.Values).Partition, b.Values); !single || len(key) == 0 {
				return true
			}
			partitions.Add(part, b.Values)
		}
	}
	return partitions.Count() != 1
}
