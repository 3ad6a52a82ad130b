package adapter

import (
	"context"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/schema"
)

// Opcodes of the native protocol.
const (
	opReady = 0x02 // also the answer to REGISTER, with which a control connection asks for events
	opEvent = 0x0C
)

// eventWatcher tells the schema cache of events as their frames arrive. The
// driver holds events back for a second, and passes on only those of keyspaces.
type eventWatcher struct {
	cache *schema.Cache
	next  gocql.FrameHeaderObserver // the caller's, or nil
}

// WatchEvents returns an observer that tells cache of events, and passes every frame on to next, which may be nil.
func WatchEvents(cache *schema.Cache, next gocql.FrameHeaderObserver) gocql.FrameHeaderObserver {
	cache.ExpectEvents()
	return eventWatcher{cache, next}
}

func (w eventWatcher) ObserveFrameHeader(ctx context.Context, header gocql.ObservedFrameHeader) {
	switch header.Opcode {
	case opEvent:
		w.cache.NoteEvent()
	case opReady:
		w.cache.NoteReconnect()
	}
	if w.next != nil {
		w.next.ObserveFrameHeader(ctx, header)
	}
}
