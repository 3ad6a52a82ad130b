// Package breaker holds the circuit breakers of nodes and tables, and the retry
// budget. A request that succeeds while all is well takes no lock here.
package breaker

import (
	"errors"
	"sync/atomic"

	"github.com/sony/gobreaker/v2"

	"github.com/cqlguard/cqlguard/guard"
)

// State is closed, half-open or open, numbered in that order.
type State = gobreaker.State

// Closed is the state in which requests pass.
const Closed = gobreaker.StateClosed

// Outcome is what a request says about the thing that a breaker guards.
type Outcome uint8

// The outcomes.
const (
	Neutral Outcome = iota // nothing
	Success
	Failure
)

var (
	errNeutral = errors.New("neutral")
	errFailure = errors.New("failure")
	asError    = [...]error{Neutral: errNeutral, Success: nil, Failure: errFailure}
)

// Breaker is a gobreaker that hears only of failures and probes, since each
// request that it hears of takes its mutex twice. It is safe for concurrent use.
type Breaker struct {
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}]
	successes tally
	tripping  atomic.Bool // the next failure opens it, whatever the counts

	state, announced atomic.Int32
	hasOpened        atomic.Bool
}

// New returns a closed breaker that, once open, closes after that many good probes.
func New(settings guard.Breaker, probes uint32) *Breaker {
	b := new(Breaker)
	b.successes.init(settings.Window)
	b.machine = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: probes, Timeout: settings.Cooldown, Interval: settings.Window, BucketPeriod: b.successes.period,
		IsExcluded: func(err error) bool { return errors.Is(err, errNeutral) },
		ReadyToTrip: func(counts gobreaker.Counts) bool {
			failures := int(counts.TotalFailures)
			requests := failures + b.successes.sum()
			return b.tripping.Load() || requests >= settings.MinRequests && float64(failures) >= settings.FailureRatio*float64(requests)
		},
		OnStateChange: func(_ string, _, to State) {
			b.successes.clear()
			b.hasOpened.Store(true)
			b.state.Store(int32(to))
		},
	})
	return b
}

// State returns the state as of the last request.
func (b *Breaker) State() State { return State(b.state.Load()) }

// HasOpened reports whether the breaker has ever been open.
func (b *Breaker) HasOpened() bool { return b.hasOpened.Load() }

// Change returns the state last announced and the present one. Of the callers
// that follow a change, one sees them differ.
func (b *Breaker) Change() (from, to State) {
	now := b.state.Load()
	if b.announced.Load() == now {
		return State(now), State(now)
	}
	return State(b.announced.Swap(now)), State(now)
}

// Pass is a breaker's leave for one request. The zero Pass counts nothing.
type Pass struct {
	breaker *Breaker
	probe   func(error)
}

// Allow reports whether a request may go. If so, Done must be called on its pass.
func (b *Breaker) Allow() (Pass, bool) {
	if b.State() == Closed {
		return Pass{breaker: b}, true
	}
	probe, err := b.machine.Allow()
	return Pass{probe: probe}, err == nil
}

// Done tells how the request went.
func (p Pass) Done(outcome Outcome) {
	if p.probe != nil {
		p.probe(asError[outcome])
	} else if p.breaker != nil {
		p.breaker.count(outcome)
	}
}

// count ignores the stragglers that end after the breaker has opened.
func (b *Breaker) count(outcome Outcome) {
	switch {
	case b.State() != Closed:
	case outcome == Success:
		b.successes.add()
	case outcome == Failure:
		if done, err := b.machine.Allow(); err == nil {
			done(errFailure)
		}
	}
}

func (b *Breaker) trip() {
	b.tripping.Store(true)
	defer b.tripping.Store(false)
	b.count(Failure)
}
