// Package engine is the one path that every query, batch and page takes,
// whatever the driver:
//
//	plan -> bind -> route -> guard -> split or rewrite -> attempt -> observe
//
// [Session.Execute] reads as that list. Whenever a step is unsure, the caller's
// own statement is sent instead.
package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Driver is what the engine must know of a wrapped driver.
type Driver struct {
	Name string
	// The driver's own errors, which callers compare with ==.
	ErrNoConnections, ErrSessionClosed, ErrTooManyStmts, ErrUseStmt error
	// Prepares reports whether the driver prepares a query with this text. If
	// it does not, it drops the query's values.
	Prepares func(text string) bool
	// Raw returns a destination for Page.Scan that takes a column's bytes.
	Raw func(into *[]byte) any
}

// Connector opens driver sessions.
type Connector interface {
	// Connect opens the shared session if keyspace is empty. That one tells the
	// cluster's topology about hosts.
	Connect(cluster *Cluster, keyspace string) (Link, error)
}

// Link is an open driver session.
type Link interface {
	// Send makes one attempt at one node, and fetches one page.
	Send(ctx context.Context, node *topology.Node, m *Message) Reply
	Close()
}

// Message is one request as it goes to the driver. Its fields override those of Options.
type Message struct {
	*Options
	Statements     []Outgoing
	Consistency    uint16
	PageState      []byte
	ResultMetadata bool
	// Describe prepares the statement without running it.
	Describe bool
	// Renew lifts the rule of Description.Guarded.
	Renew bool
	// Abort, if set, takes the place of the context's Done. Once it is closed, Send
	// returns the context's error, or else context.Canceled.
	Abort <-chan struct{}
}

// Outgoing is one statement of a Message. With a Description it is prepared and
// sent with Values. Without, the driver gets Original's values to do with as it would.
type Outgoing struct {
	Text        string
	Original    *Statement
	Description *Description
	Values      dml.Values
	Names       []string // of Values, if the caller named them
}

// Reply is the outcome of a Message.
type Reply struct {
	Page        Page         // nil if the driver gave none
	Description *Description // the answer to Describe
	Range       *RangePage   // set with Page for a ScanPage
	Piece       *Piece       // set if Page stands for part of the result of a split call

	Err        error
	Class      fault.Class
	FromServer bool
	Code       int  // the protocol's, if FromServer
	Unprepared bool // it failed while preparing, so nothing ran

	elapsed time.Duration // for the page, over all its attempts
}

// The protocol's consistency levels that the engine acts on.
const (
	anyNode     = 0x00
	one         = 0x01
	quorum      = 0x04
	allReplicas = 0x05
	localQuorum = 0x06
	serial      = 0x08
	localSerial = 0x09
	localOne    = 0x0A
)

// Page is one page of rows, as a driver's iterator.
type Page interface {
	Scan(dest ...any) bool
	NumRows() int
	PageState() []byte
	Warnings() []string
	Close() error
}

// Description is what the server says of a prepared statement.
type Description struct {
	Markers []Marker
	Codec   Codec // nil if there are no markers

	// KeyMarkers are the markers that make up the partition key of Keyspace.Table.
	KeyMarkers      []int
	Keyspace, Table string

	edition *edition // nil unless the text is ours alone
}

// Guarded reports whether a Link may prepare the text again only for a Message
// that says Renew. For any other it returns ErrForgotten.
func (d *Description) Guarded() bool { return d.edition != nil }

// Marker is a place for a value.
type Marker struct {
	Name string
	Type cql.Type
}

// Codec encodes a caller's value for a marker, exactly as the driver would.
// It may append the bytes to room, which is not nil.
type Codec interface {
	Encode(room *[]byte, marker int, value any) (dml.Value, error)
}

// Binder is a caller's callback that gives values once a statement is prepared.
type Binder interface {
	Values(*Description) ([]any, error)
}

// NamedValue is a value for a marker of that name.
type NamedValue struct {
	Name  string
	Value any
}

var (
	// ErrStale is how a Link says that the server may have other types than a Description.
	// It never reaches a caller.
	ErrStale = errors.New("cqlguard: the statement's types have changed")
	// ErrForgotten is how it says that a node no longer has a guarded text. Nor does this reach a caller.
	ErrForgotten = errors.New("cqlguard: the node has forgotten the statement")

	// ErrNotConditional stands in for gocql's panic.
	ErrNotConditional = errors.New("cqlguard: the result has no [applied] column, so the statement is not a conditional write")
	// ErrNilBatch stands in for gocql's panic.
	ErrNilBatch = errors.New("cqlguard: the batch is nil")
)

// PanicError is a panic in the driver, or in a Marshaler or Unmarshaler that it called.
type PanicError = fault.PanicError

// Recover is [fault.Recover].
var Recover = fault.Recover
