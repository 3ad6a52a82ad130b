package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/telemetry"
	"github.com/cqlguard/cqlguard/internal/transport"
)

func recorder(source *telemetry.Source, g *check.Guard) *telemetry.Recorder {
	if source == nil || g.Settings().Disabled(guard.Telemetry) {
		return nil
	}
	return source.Recorder()
}

// Recorder returns where the session's spans and metrics go, or nil.
func (s *Session) Recorder() *telemetry.Recorder { return recorder(s.telemetry, s.Guard) }

// ObserveFindings passes a new guard's findings on to source.
func ObserveFindings(g *check.Guard, source *telemetry.Source) {
	recorder(source, g) // the gauges show a session from now, not from its first call
	g.Observe = func(ctx context.Context, f guard.Finding) {
		if r := recorder(source, g); r != nil {
			r.Finding(ctx, f)
		}
	}
}

// beginSpan puts a span into the context of an operation that was to have that many
// statements. It starts after binding, so that a sampler sees its name, but is dated from before.
func (o *Operation) beginSpan(start time.Time, statements int) {
	r := o.session.Recorder()
	if r == nil {
		return
	}
	whole := len(o.Bound) == statements
	o.span = r.Start(o.Context, telemetry.Request{
		Statement: o.shown(whole), Start: start, Consistency: uint16(o.Consistency), PageSize: o.PageSize,
		ScanPage: o.Traffic == guard.RangeScans, Idempotent: whole && o.Replayable(), Reads: o.Selects(),
	})
	o.Context = o.span
}

// MayBeAbandoned is called when Finish is left to a reader who might never get to it.
func (c *Call) MayBeAbandoned() {
	if c.span != nil {
		telemetry.EndIfAbandoned(c.span, c)
	}
}

// endSpan takes the last reply, which has the class of err if that came from a request.
func (o *Operation) endSpan(rows int, err error, last transport.Reply) {
	if o.span == nil {
		return
	}
	for _, r := range o.Rewrites {
		o.span.Rewrote(r.Column, r.Outcome, r.Reason)
	}
	var failure telemetry.Failure
	switch {
	case err == nil:
	case errors.Is(err, last.Err):
		failure = deliver.FailureOf(last)
	default:
		failure = deliver.FailureOf(o.session.Cluster.Driver.Refuse(err))
	}
	o.span.End(rows, failure)
}
