package engine

import (
	"context"

	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Options are the caller's settings for one call.
type Options struct {
	Context context.Context // nil is context.Background
	transport.Params

	RoutingKey  []byte
	Speculation deliver.Speculation
	// Prefetch is the share of a page that is left when the next is requested.
	Prefetch     float64
	Idempotence  Idempotence
	ManualPaging bool
	// RingOrder is set if the caller's host policy takes replicas in ring order.
	RingOrder bool
}

// Idempotence is what the caller has said about applying a call twice.
type Idempotence uint8

// What the caller can say.
const (
	Inferred Idempotence = iota // nothing
	Assumed                     // the session's default: yes, unless the statement shows otherwise
	Declared
	Denied
)

// Marked reports whether gocql would call the query idempotent.
func (i Idempotence) Marked() bool { return i == Assumed || i == Declared }
