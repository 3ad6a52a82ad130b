package testcluster

import (
	"context"
	"fmt"
	"io"
	"time"
)

const (
	pollInterval     = 200 * time.Millisecond
	progressInterval = 5 * time.Second
)

// await polls until done reports true or fails, telling progress what takes the time.
func await(ctx context.Context, progress io.Writer, activity string, done func() (bool, error)) error {
	start := time.Now()
	var nextReport time.Duration
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", activity, context.Cause(ctx))
		case <-time.After(pollInterval):
		}
		if elapsed := time.Since(start); elapsed >= nextReport {
			_, _ = fmt.Fprintf(progress, "%s (%s)\n", activity, elapsed.Truncate(time.Second))
			nextReport = elapsed.Truncate(progressInterval) + progressInterval
		}
	}
}
