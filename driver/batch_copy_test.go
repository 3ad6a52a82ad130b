package driver

import (
	"testing"

	"github.com/gocql/gocql"
)

// Whether a batch and its copy append over each other depends on the room that Entries has left.
func TestACopyOfABatchSharesEntriesAsOnTheDriver(t *testing.T) {
	for size := range 150 {
		ours, theirs := new(Batch), new(gocql.Batch)
		for range size {
			ours.Query("common")
			theirs.Query("common")
		}
		ourCopy, theirCopy := ours.WithContext(t.Context()), theirs.WithContext(t.Context())
		ourCopy.Query("the copy's")
		theirCopy.Query("the copy's")
		ours.Query("the original's")
		theirs.Query("the original's")
		if got, want := ourCopy.Entries[size].Stmt, theirCopy.Entries[size].Stmt; got != want {
			t.Errorf("after %d entries the copy holds %s, want %s", size, got, want)
		}
	}
}
