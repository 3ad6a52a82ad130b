package deliver

import (
	"context"
	"sync"
	"time"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// speculate starts a further run after each delay, and returns the first reply.
func (d *delivery) speculate(parent context.Context) transport.Reply {
	policy := d.request.Speculation
	ctx, cancel := context.WithCancel(parent)
	var runs sync.WaitGroup
	defer runs.Wait()
	defer cancel()

	replies, running := make(chan transport.Reply), 0
	start := func() {
		own := d.request.Request
		running++
		runs.Go(func() {
			select {
			case replies <- d.run(ctx, &own):
			case <-ctx.Done():
			}
		})
	}
	start()
	ticker := time.NewTicker(max(policy.Delay(), 1))
	defer ticker.Stop()
	for left := policy.Attempts(); ; {
		select {
		case reply := <-replies:
			// A run that found no node left does not count while another still waits.
			running--
			if running == 0 || reply.Class != fault.Unreachable {
				return reply
			}
		case <-ticker.C:
			left--
			if left == 0 {
				ticker.Stop()
			}
			if span := d.request.Span; span != nil {
				span.Speculated()
			}
			start()
		case <-ctx.Done():
			return d.driver.Refuse(ctx.Err())
		}
	}
}
