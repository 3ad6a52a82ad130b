package batch

import (
	"context"
	"time"

	"github.com/cqlguard/cqlguard/internal/bulk"
	"github.com/cqlguard/cqlguard/internal/fault"
)

// The bounds of the pause before a retry.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
)

// sender sends batches for as long as some are due.
func (w *Writer) sender(b *batch) {
	for ; b != nil; b = w.finish(b) {
		d := delivery{Writer: w, lane: b.lane}
		d.send(b.writes, b.stamp)
	}
}

// delivery is the attempts at one batch and its parts.
type delivery struct {
	*Writer
	lane         *lane
	failingSince time.Time // of the first transient failure
}

// send returns when each write is acknowledged or has its failure.
//
// A later attempt has a timestamp just above the last. So it hides what that one
// may have written, which matters for lists, and stays below every newer write.
func (d *delivery) send(writes []*write, stamp int64) {
	for pause, retry := firstPause, false; ; pause, retry, stamp = min(2*pause, longestPause), true, stamp+1 {
		o := d.attempt(writes, stamp, retry)
		if o.Err == nil {
			return
		}
		replayable := !o.MaybeApplied || d.lane.idempotent && (!o.MayOvertake || d.config.WriteOnce)
		if replayable && o.Divisible && len(writes) > 1 {
			d.send(writes[:len(writes)/2], stamp+1)
			d.send(writes[len(writes)/2:], stamp+1)
			return
		}
		if !replayable || !o.Class.Transient() || !d.wait(pause) {
			if d.sending.Err() != nil {
				o.Err = context.Cause(d.sending)
			}
			for _, wr := range writes {
				wr.failure = &WriteError{Number: wr.number, Statement: wr.Text, MaybeApplied: wr.maybeApplied, Err: o.Err}
			}
			return
		}
	}
}

func (d *delivery) attempt(writes []*write, stamp int64, retry bool) bulk.Outcome {
	err := d.sending.Err()
	if err == nil && d.limiter != nil {
		err = d.limiter.WaitN(d.sending, len(writes))
	}
	if err != nil {
		return bulk.Outcome{Err: err, Class: fault.Cancelled}
	}
	captured := make([]*bulk.Write, len(writes))
	for i, wr := range writes {
		captured[i] = &wr.Write
	}
	d.mu.Lock()
	halvings := d.window.halvings
	d.mu.Unlock()

	o := bulk.Send(d.sending, d.session, captured, stamp)
	for _, wr := range writes {
		wr.stamp, wr.maybeApplied = max(wr.stamp, stamp), wr.maybeApplied || o.MaybeApplied
	}
	d.record(o, halvings, retry)
	return o
}

func (d *delivery) record(o bulk.Outcome, halvings int, retry bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stats.Requests++
	if retry {
		d.stats.Retries++
	}
	switch l := d.lane; {
	case o.Err == nil:
		d.window.succeeded()
		l.lastFailure = time.Time{}
	case o.Class.Transient():
		now := time.Now()
		if now.Sub(l.lastFailure) > d.config.RetryFor {
			l.failingSince = now
		}
		l.lastFailure = now
		if d.failingSince.IsZero() {
			d.failingSince = now
		}
		if !o.Divisible && (o.Class == fault.Overloaded || o.Class == fault.Unclear || o.Class == fault.Broken) {
			d.window.congested(halvings)
		}
	}
}

// wait pauses before a retry, and reports false if there is to be none. Once a
// lane has only failed for RetryFor, its batches get one attempt each, so that a
// full buffer does not wait that long for every one of them.
func (d *delivery) wait(pause time.Duration) bool {
	d.mu.Lock()
	failing := time.Since(d.failingSince)
	if !d.lane.lastFailure.IsZero() {
		failing = max(failing, time.Since(d.lane.failingSince))
	}
	d.mu.Unlock()
	return failing < d.config.RetryFor && fault.BackOff(d.sending, min(pause, d.config.RetryFor-failing)) == nil
}
