package plan

import (
	"cmp"
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/topology"
)

// A call waits for the server to prepare a text that gocql would prepare too. What
// gocql would not need is loaded in the background, and later calls benefit.
// Without a deadline to protect, a call gives that a small share of the driver's
// timeout, so that a job which runs a statement once still gets its findings and ranges.

const (
	timeoutShare = 20
	// assumedTimeout stands in for a driver's timeout of zero.
	assumedTimeout = 10 * time.Second
)

// metadataWait bounds how long one call waits for what gocql would not need. Most
// plans are made without waiting, so its timer starts only when it is needed.
type metadataWait struct {
	parent  context.Context
	limit   time.Duration // negative for none
	bounded context.Context
	cancel  context.CancelFunc
	// preparedAt is the node that the call has waited for to prepare a text, if any.
	preparedAt *topology.Node
}

func (pl *Planner) newWait(ctx context.Context, complete bool) metadataWait {
	w, timeout := metadataWait{parent: ctx}, pl.cluster.Timeout
	switch _, hasDeadline := ctx.Deadline(); {
	case complete:
		w.limit = cmp.Or(timeout, -1)
	case !hasDeadline:
		w.limit = cmp.Or(timeout, assumedTimeout) / timeoutShare
	}
	return w
}

// optional ends when the call should go on without what it is waiting for.
func (w *metadataWait) optional() context.Context {
	if w.limit < 0 {
		return w.parent
	}
	if w.bounded == nil {
		w.bounded, w.cancel = context.WithTimeout(w.parent, w.limit)
	}
	return w.bounded
}

func (w *metadataWait) end() {
	if w.cancel != nil {
		w.cancel()
	}
}
