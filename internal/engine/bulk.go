package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
)

// The reasons, besides the server's and the policy's, for which a bulk write is refused or fails.
var (
	ErrNotWrite      = errors.New("cqlguard: a bulk write must be one INSERT, UPDATE or DELETE")
	ErrConditional   = errors.New("cqlguard: a bulk write cannot have IF or RETURNS STATUS, since nobody would see the result; run it as a query")
	ErrUnanalysed    = errors.New("cqlguard: the statement cannot be a bulk write")
	ErrSchemaChanged = errors.New("cqlguard: the table's key or column types changed after the write's values were encoded")
)

var errPrepareTimeout = fmt.Errorf("cqlguard: the statement was not prepared in time: %w", context.DeadlineExceeded)

// ValueError is a value that does not fit its marker.
type ValueError struct {
	Marker string
	Err    error
}

func (e *ValueError) Error() string {
	return fmt.Sprintf("cqlguard: the value for %s: %v", e.Marker, e.Err)
}

func (e *ValueError) Unwrap() error { return e.Err }

// Write is a write that is planned, bound and checked now, and sent later. It
// holds nothing that the caller can change.
type Write struct {
	Footprint
	Text string

	plan        *plan
	values, old dml.Values // as in bound
	// inStaleBatch is set once YCQL has answered its batch with UNPREPARED, which it can do after applying a part.
	inStaleBatch bool

	// Room for a few small values.
	valueRoom [4]dml.Value
	byteRoom  [48]byte
}

var bulkCalls = sync.Pool{New: func() any { return new(bulkCall) }}

// bulkCall is a call that nothing outside the engine sees, and so can be reused.
type bulkCall struct {
	Call
	statements []Statement
}

func (c *bulkCall) recycle() {
	c.Reset()
	c.statements = emptied(c.statements)
	bulkCalls.Put(c)
}

// Capture fills a zero w from a statement and applies the policy to it. With
// nullsAsUnset, a column that is bound to null is left as it is.
func (s *Session) Capture(ctx context.Context, w *Write, text string, values []any, nullsAsUnset bool) error {
	if isNamed(values) {
		return fmt.Errorf("%w: as in any batch, values go by position and not by name", ErrUnanalysed)
	}
	c := bulkCalls.Get().(*bulkCall)
	defer c.recycle()
	c.statements = append(c.statements, Statement{Text: text, Values: values})
	c.Context, c.Statements, c.Batch, c.Consistency = ctx, c.statements, true, s.Defaults().Consistency
	if err := s.analyse(&c.Call); err != nil {
		return err
	}
	b := &c.bound[0]
	if err := s.refusal(b, len(values)); err != nil {
		return err
	}
	if nullsAsUnset {
		unsetNulls(b.plan.shape.parts[0], b.values)
	}
	if err := s.Guard.Statement(ctx, c.request(0)); err != nil {
		return err
	}
	w.Text, w.plan = text, b.plan
	w.values, w.old = cloneValues(w.valueRoom[:0], w.byteRoom[:0], b.values), cloneValues(nil, nil, b.old)
	w.survey(c.settings)
	return nil
}

// refusal says why a statement cannot be sent later, without the caller's values.
func (s *Session) refusal(b *bound, given int) error {
	p, shape := b.plan, b.plan.shape
	switch parsed := shape.parsed; {
	case parsed == nil:
		return s.whyUnparsed(p.plain)
	case parsed.Kind != cql.Insert && parsed.Kind != cql.Update && parsed.Kind != cql.Delete:
		return ErrNotWrite
	case parsed.Conditional || parsed.ReturnsStatus:
		return ErrConditional
	case shape.err != nil:
		return shape.err
	case p.needsKeyspace:
		return fmt.Errorf("%w: it calls a function without naming its keyspace", ErrUnanalysed)
	case given != p.markers:
		return fmt.Errorf("cqlguard: the statement has %d markers, and %d values were given", p.markers, given)
	case b.misfit != nil:
		return b.misfit
	case shape.description == nil && !shape.keep:
		return errPrepareTimeout
	case b.values == nil || !p.prepared && given > 0:
		return fmt.Errorf("%w: the driver cannot encode its values ahead; write a tuple as (?, ?)", ErrUnanalysed)
	}
	return nil
}

// whyUnparsed prefers the server's word, which gives the place of a mistake.
func (s *Session) whyUnparsed(text string) error {
	if verb := cql.FirstWord(text); verb != "insert" && verb != "update" && verb != "delete" {
		return ErrNotWrite
	}
	// The driver would run a text that it does not prepare.
	if s.Cluster.spec.Driver.Prepares(text) {
		if reply := s.Cluster.describe(text); reply.Code == fault.CodeSyntax {
			return reply.Err
		}
	}
	return fmt.Errorf("%w: its syntax is not known, so neither are the rows that it writes", ErrUnanalysed)
}

func unsetNulls(s *dml.Statement, values dml.Values) {
	for i := range s.Writes {
		if w := &s.Writes[i]; w.Op == cql.Set && w.Value.Kind == cql.Marker && values[w.Value.Index].Null() {
			values[w.Value.Index].Unset = true
		}
	}
}

// cloneValues copies into clone and data, as far as they have room.
func cloneValues(clone dml.Values, data []byte, values dml.Values) dml.Values {
	size := 0
	for _, v := range values {
		size += len(v.Bytes)
	}
	if data == nil || size > cap(data) {
		data = make([]byte, 0, size)
	}
	clone = slices.Grow(clone, len(values))[:len(values)]
	for i, v := range values {
		if clone[i].Unset = v.Unset; v.Bytes != nil {
			data = append(data, v.Bytes...)
			clone[i].Bytes = data[len(data)-len(v.Bytes) : len(data) : len(data)]
		}
	}
	return clone
}

// ForgetOld has the write's pairs sent as overwrites.
func (w *Write) ForgetOld() { w.old = nil }

// Bytes is the length of the write in a request.
func (w *Write) Bytes() int {
	size := 24
	if !w.plan.prepared {
		size += len(w.Text)
	}
	for _, v := range w.values {
		size += 4 + len(v.Bytes)
	}
	return size
}

// Memory estimates the bytes that the write keeps alive, apart from itself.
func (w *Write) Memory() int {
	size := w.Bytes() + 32*len(w.values)
	for _, v := range w.old {
		size += 32 + len(v.Bytes)
	}
	// A text with literals is likely to have a plan to itself.
	if p := w.plan; p.literals != nil || p.markers == 0 {
		size += 256 + 3*len(w.Text) + 24*len(p.literals)
		if !p.prepared {
			size += int(p.shape.weight())
		}
	}
	return size
}
