package fault

import (
	"context"
	"math/rand/v2"
	"time"
)

// BackOff waits for between half of limit and all of it, so that callers who
// failed together do not return together. It fails if ctx ends first.
func BackOff(ctx context.Context, limit time.Duration) error {
	select {
	case <-time.After(limit/2 + rand.N(limit/2+1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
