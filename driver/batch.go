package driver

import (
	"context"
	"slices"

	"github.com/cqlguard/cqlguard/driver/internal/adapter"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Batch is a list of writes that is sent as one request, never split, merged or
// reordered. The zero value is an empty logged batch. It is not safe for
// concurrent use while it is being changed.
type Batch struct {
	Type          BatchType
	Entries       []BatchEntry
	Cons          Consistency
	CustomPayload map[string][]byte

	request
	observer BatchObserver
}

// BatchEntry is one statement of a Batch.
type BatchEntry struct {
	Stmt       string
	Args       []any
	Idempotent bool
	binder     adapter.BindFunc
}

// NewBatch returns a batch without a session's defaults.
func NewBatch(typ BatchType) *Batch {
	return &Batch{Type: typ, request: request{history: new(history)}}
}

// NewBatch returns a batch with the session's defaults.
func (s *Session) NewBatch(typ BatchType) *Batch {
	defaults := s.core.Defaults()
	return &Batch{Type: typ, Cons: Consistency(defaults.Consistency), observer: s.batchObserver, request: request{
		session: s, retryPolicy: s.retryPolicy, history: new(history),
		options: engine.Options{Params: transport.Params{
			SerialConsistency: defaults.SerialConsistency, DefaultTimestamp: defaults.DefaultTimestamp, Tracer: defaults.Tracer,
		}},
	}}
}

// Query adds a statement.
func (b *Batch) Query(stmt string, args ...any) {
	b.Entries = append(b.Entries, BatchEntry{Stmt: stmt, Args: args})
}

// Bind adds a statement whose values come from bind once it is prepared.
func (b *Batch) Bind(stmt string, bind func(q *QueryInfo) ([]any, error)) {
	b.Entries = append(b.Entries, BatchEntry{Stmt: stmt, binder: bind})
}

// Size returns the number of entries.
func (b *Batch) Size() int { return len(b.Entries) }

// WithContext returns a copy of the batch whose waits all end with ctx.
func (b *Batch) WithContext(ctx context.Context) *Batch {
	bounded := *b
	bounded.options.Context = ctx
	return &bounded
}

// GetConsistency returns Cons.
func (b *Batch) GetConsistency() Consistency { return b.Cons }

// SetConsistency sets Cons.
func (b *Batch) SetConsistency(c Consistency) { b.Cons = c }

// SerialConsistency sets the consistency of a conditional batch's first phase.
func (b *Batch) SerialConsistency(cons SerialConsistency) *Batch {
	b.options.SerialConsistency = transport.Consistency(cons)
	return b
}

// Trace has the server trace the batch and tells trace its id.
func (b *Batch) Trace(trace Tracer) *Batch {
	b.options.Tracer = trace
	return b
}

// Observer overrides the session's observer, which hears of each attempt.
func (b *Batch) Observer(observer BatchObserver) *Batch {
	b.observer = observer
	return b
}

// RetryPolicy overrides the session's retry policy. After an unclear result it
// is consulted only if every entry is idempotent, by its mark or by inference.
func (b *Batch) RetryPolicy(r RetryPolicy) *Batch {
	b.retryPolicy = r
	return b
}

// SpeculativeExecutionPolicy lets a batch whose entries are all marked idempotent run on several hosts at once.
func (b *Batch) SpeculativeExecutionPolicy(sp SpeculativeExecutionPolicy) *Batch {
	b.options.Speculation = sp
	return b
}

// DefaultTimestamp says whether the client, rather than the server, stamps the writes.
func (b *Batch) DefaultTimestamp(enable bool) *Batch {
	b.options.DefaultTimestamp = enable
	return b
}

// WithTimestamp stamps the writes, in microseconds.
func (b *Batch) WithTimestamp(timestamp int64) *Batch {
	b.options.DefaultTimestamp, b.options.Timestamp = true, timestamp
	return b
}

// IsIdempotent reports whether every entry is marked idempotent.
func (b *Batch) IsIdempotent() bool {
	for _, entry := range b.Entries {
		if !entry.Idempotent {
			return false
		}
	}
	return true
}

// GetRoutingKey returns the first partition key that is known, or nil. It may have to prepare statements.
func (b *Batch) GetRoutingKey() ([]byte, error) {
	key, err := b.partition()
	return dml.AppendKey(nil, key.Parts), err
}

func (b *Batch) partition() (plan.Partition, error) { return b.locate(b.appendStatements(nil)) }

func (b *Batch) appendStatements(statements []plan.Statement) []plan.Statement {
	statements = slices.Grow(statements, len(b.Entries))
	for _, entry := range b.Entries {
		args := transport.Args{Values: entry.Args, Binder: binderOf(entry.binder)}
		statements = append(statements, plan.Statement{Text: entry.Stmt, Args: args, Idempotent: entry.Idempotent})
	}
	return statements
}

func (b *Batch) retrying(attempts int, consistency Consistency) RetryableQuery {
	shown := *b
	shown.history, shown.Cons = historyOf(attempts), consistency
	return &shown
}
