package transport

import (
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// Description is what the server says of a prepared statement.
type Description struct {
	Markers []Marker
	Encoder Encoder // nil if there are no markers

	// KeyMarkers are the markers that make up the partition key of Keyspace.Table.
	KeyMarkers      []int
	Keyspace, Table string

	// Node is where it was prepared.
	Node *topology.Node
	// Private is nil unless no other client sends this text.
	Private *PrivateText
}

// Marker is a place for a value.
type Marker struct {
	Name string
	Type cql.Type
}

// Encoder encodes a caller's values for the markers of one prepared statement.
type Encoder interface {
	// Encode may append the value's bytes to buffer, which is not nil.
	Encode(buffer *[]byte, marker int, value any) (dml.Value, error)
}

// PrivateText identifies a text that only one set of connections prepares.
//
// A node forgets a prepared text when its table is dropped, and tells only the
// first client that runs it afterwards. For a private text that client is us, so
// its values are never read with other types than they were encoded for. That
// holds only if the driver does not prepare it again unasked: unless the Request
// says PrepareAgain, a Link returns [ErrForgotten] instead.
type PrivateText struct {
	Hash    uint64 // the same for all versions of a statement
	Version uint32 // grows each time that the statement gets a new text
}

// VersionSlots is how many counters of versions there are. Statements share them by their hashes.
const VersionSlots = 1024
