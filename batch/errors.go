package batch

import (
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/bulk"
)

// Errors of [Writer.Write] and [Writer.Submit], for errors.Is.
var (
	// ErrClosed refuses a write after Close has begun.
	ErrClosed = errors.New("batch: the writer is closed")
	// ErrTooManyFailures refuses writes while the list of failures is full, so that none goes unreported.
	ErrTooManyFailures = errors.New("batch: too many writes have failed; Flush returns them and makes room")
	// ErrNotWrite refuses anything but one INSERT, UPDATE or DELETE.
	ErrNotWrite = bulk.ErrNotWrite
	// ErrConditional refuses a statement with IF or RETURNS STATUS AS ROW.
	ErrConditional = bulk.ErrConditional
	// ErrUnanalysed refuses a statement that the server may accept, but whose
	// rows or values cannot be worked out ahead. Run it as a query.
	ErrUnanalysed = bulk.ErrUnanalysed
)

// ErrSchemaChanged fails a queued write whose table now has another key, or
// other types for its values. The write can be made again: it was not applied,
// unless it is idempotent and its WriteError has MaybeApplied set.
var ErrSchemaChanged = bulk.ErrSchemaChanged

// ValueError refuses a value that does not fit its marker.
type ValueError struct {
	// Marker is the server's name for the marker, most often that of its column.
	Marker string
	// Err is the cause, most often the driver's own error.
	Err error
}

func (e *ValueError) Error() string {
	return fmt.Sprintf("cqlguard: the value for %s: %v", e.Marker, e.Err)
}

// Unwrap returns Err.
func (e *ValueError) Unwrap() error { return e.Err }

// WriteError is the failure of one accepted write.
type WriteError struct {
	// Number counts the writes that the Writer has accepted, from 1.
	Number    uint64
	Statement string
	// MaybeApplied is false only if the write certainly had no effect.
	MaybeApplied bool
	// Err is the cause, most often the driver's own error.
	Err error
}

func (e *WriteError) Error() string {
	if e.MaybeApplied {
		return fmt.Sprintf("write %d failed, and may have been applied: %v", e.Number, e.Err)
	}
	return fmt.Sprintf("write %d failed: %v", e.Number, e.Err)
}

// Unwrap returns Err.
func (e *WriteError) Unwrap() error { return e.Err }

// Error is what Flush and Close return if writes have failed since the last such error.
type Error struct {
	// Failed counts those writes.
	Failed int
	// Writes lists them in the order of their numbers. If there are thousands, it
	// leaves out some that Submit's callback has reported.
	Writes []*WriteError
}

func (e *Error) Error() string {
	if e.Failed == 1 {
		return "batch: " + e.Writes[0].Error()
	}
	return fmt.Sprintf("batch: %v (and %d more)", e.Writes[0], e.Failed-1)
}

// Unwrap lets errors.Is and errors.As see each of Writes.
func (e *Error) Unwrap() []error {
	errs := make([]error, len(e.Writes))
	for i, failure := range e.Writes {
		errs[i] = failure
	}
	return errs
}
