package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/telemetry"
)

// observed is a call's telemetry.
type observed struct {
	operation *telemetry.Operation  // nil if there is no provider
	failure   atomic.Pointer[Reply] // of the last attempt that failed
}

func recorder(source *telemetry.Source, g *check.Guard) *telemetry.Recorder {
	if source == nil || g.Settings().Disabled(guard.Telemetry) {
		return nil
	}
	return source.Recorder()
}

// ObserveFindings passes a new guard's findings on to source.
func ObserveFindings(g *check.Guard, source *telemetry.Source) {
	recorder(source, g) // the gauges show a session from now, not from its first call
	g.Observe = func(ctx context.Context, f guard.Finding) {
		if r := recorder(source, g); r != nil {
			r.Finding(ctx, f)
		}
	}
}

// beginObservation puts the call's span into its context. The span starts once
// the call is analysed, so that a sampler sees its name, but is dated from before.
func (c *Call) beginObservation(r *telemetry.Recorder, start time.Time, analysed bool) {
	c.observed.operation = r.Start(c.Context, telemetry.Request{
		Statement: c.shown(), Start: start, Consistency: c.Consistency, PageSize: c.PageSize, ScanPage: c.ScanPage,
		Idempotent: analysed && c.replayable(), Reads: c.selects(),
	})
	c.Context = c.observed.operation
}

// MayBeAbandoned is called when Finish is left to a reader who might never get to it.
func (c *Call) MayBeAbandoned() {
	if o := c.observed.operation; o != nil {
		telemetry.EndIfAbandoned(o, c)
	}
}

func (c *Call) endObservation(rows int, err error) {
	o := c.observed.operation
	if o == nil {
		return
	}
	for _, r := range c.Rewrites {
		o.Rewrote(r.Column, r.Outcome, r.Reason)
	}
	if c.ScanPage && errors.Is(err, context.Canceled) {
		err = nil // the scan no longer wants the page
	}
	var failure telemetry.Failure
	if last := c.observed.failure.Load(); last != nil && errors.Is(err, last.Err) {
		failure = failureOf(*last)
	} else if err != nil {
		failure = failureOf(c.failed(err))
	}
	o.End(rows, failure)
}

// Observe makes a scan that has no call of its own one operation. Its ranges are
// read in the context returned, and end is called once.
func (s *Scan) Observe(ctx context.Context, pageSize int) (_ context.Context, end func(rows int64, err error)) {
	c := &Call{session: s.session}
	if r := recorder(s.session.telemetry, s.session.Guard); r != nil {
		target := telemetry.Target{Operation: s.parsed.Kind.String(), Keyspace: s.parsed.Table.Keyspace, Table: s.parsed.Table.Name}
		c.observed.operation = r.Start(ctx, telemetry.Request{
			Statement: telemetry.Describe(target, s.parsed.Redacted(), true), Start: time.Now(),
			Consistency: s.options.Consistency, PageSize: pageSize, Idempotent: true, Reads: true,
		})
		ctx = c.observed.operation
	}
	return ctx, func(rows int64, err error) {
		if s.counts {
			rows = min(rows, 1)
		}
		c.endObservation(int(rows), err)
	}
}

// failureOf leaves out an error's text, in which servers and drivers quote values.
func failureOf(reply Reply) telemetry.Failure {
	if server, ok := errors.AsType[serverError](reply.Err); ok {
		return telemetry.Failure{Type: strconv.Itoa(server.Code()), FromServer: true}
	}
	switch {
	case errors.Is(reply.Err, context.Canceled):
		return telemetry.Failure{Type: "context.Canceled"}
	case errors.Is(reply.Err, context.DeadlineExceeded):
		return telemetry.Failure{Type: "context.DeadlineExceeded"}
	case errors.Is(reply.Err, errStalled):
		return telemetry.Failure{Type: "stalled"}
	case reply.Class == fault.Unreachable:
		return telemetry.Failure{Type: "unreachable"}
	case reply.Class == fault.Broken:
		return telemetry.Failure{Type: "no_response"}
	}
	return telemetry.Failure{Type: fmt.Sprintf("%T", reply.Err)}
}

type serverError interface {
	error
	Code() int
	Message() string
}

func (d *delivery) observe(a Attempt, reply Reply) {
	o := d.call.observed.operation
	if o == nil {
		return
	}
	route := telemetry.Unrouted
	if d.picker.Holds(a.Node) {
		route = telemetry.ToReplica
	} else if d.picker.Routed() {
		route = telemetry.ToStranger
	}
	o.Attempted(telemetry.Node{Address: a.Node.Address, DataCenter: a.Node.Host.DataCenter(), ID: a.Node.Host.HostID()}, route, a.End, a.Rows)
	if reply.Err != nil {
		d.call.observed.failure.Store(&Reply{Err: reply.Err, Class: reply.Class})
	}
}

func (c *Call) observeRetry(failed Attempt, reply Reply) {
	if o := c.observed.operation; o != nil {
		o.Retried(failed.Number, failed.Node.Address, failureOf(reply))
	}
}

func (c *Call) observeRival() {
	if o := c.observed.operation; o != nil {
		o.Speculated()
	}
}
