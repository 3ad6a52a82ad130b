package scan

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2/maybe"

	"github.com/cqlguard/cqlguard/internal/ranges"
)

const (
	checkpointVersion  = 1
	maxCheckpointBytes = 64 << 20
)

// checkpoint is a stored format. It names ranges and not nodes, so that it
// outlives a change of topology or of workers.
type checkpoint struct {
	Version int           `json:"version"`
	Table   string        `json:"table"`
	TableID string        `json:"table_id"`
	Query   string        `json:"query"` // a digest, since values may be secret
	Rows    int64         `json:"rows"`
	Left    []ranges.Part `json:"left"`
	Sum     string        `json:"sum"`
}

func digest(parts ...any) string {
	text, _ := json.Marshal(parts) // of strings, numbers and parts, which cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (c *checkpoint) sum() string {
	return digest(c.Version, c.Table, c.TableID, c.Query, c.Rows, c.Left)
}

func (q *query) digest() string { return digest(q.identity, q.Shard, q.Shards) }

func (q *query) save(left []ranges.Part, rows int64) error {
	c := checkpoint{Version: checkpointVersion, Table: q.name(), TableID: q.table.ID, Query: q.digest(), Rows: rows, Left: append([]ranges.Part{}, left...)}
	if q.source.Space() == ranges.Hashes && q.purpose != countRows {
		// YCQL's page state holds the time of its read, which the server soon refuses.
		for i := range c.Left {
			c.Left[i].State = nil
		}
	}
	c.Sum = c.sum()
	text, err := json.MarshalIndent(c, "", "\t")
	if err == nil {
		err = maybe.WriteFile(q.Checkpoint, append(text, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("scan: writing the checkpoint: %w", err)
	}
	return nil
}

// load returns what is left to read, and the rows so far.
func (q *query) load() ([]ranges.Part, int64, error) {
	info, err := os.Stat(q.Checkpoint)
	if errors.Is(err, fs.ErrNotExist) {
		return q.whole, 0, nil
	}
	var text []byte
	if err == nil && info.Mode().IsRegular() && info.Size() <= maxCheckpointBytes {
		text, err = os.ReadFile(q.Checkpoint)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("scan: reading the checkpoint: %w", err)
	}
	c, problem := parseCheckpoint(text)
	switch {
	case problem != "":
	case c.Table != q.name():
		problem = "it is of the table " + c.Table
	case c.Query != q.digest():
		problem = "it is of another scan: the columns, predicate, values or shard differ"
	case c.TableID != q.table.ID:
		problem = "it is of another table of that name, on another cluster or since dropped"
	default:
		return slices.Clip(c.Left), c.Rows, nil
	}
	return nil, 0, fmt.Errorf("scan: %w %s: %s; remove it to start again", ErrCheckpoint, q.Checkpoint, problem)
}

func parseCheckpoint(text []byte) (c checkpoint, problem string) {
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &c)
	switch {
	case c.Version > checkpointVersion:
		problem = fmt.Sprintf("its version is %d, and this release reads up to %d", c.Version, checkpointVersion)
	case err != nil || c.Version < 1:
		problem = "it is damaged, or not a checkpoint"
	case c.Sum != c.sum():
		problem = "it is damaged, as its checksum does not match"
	}
	return c, problem
}
