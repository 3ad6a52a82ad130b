package collections

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cqlguard/cqlguard/internal/deliver"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/rewrite"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/topology"
	"github.com/cqlguard/cqlguard/internal/transport"
)

const maxReadsAtOnce = 16

// readOld reads the old values of each row's targets, in at most half the time that the call has.
func (c *call) readOld(rows [][]*target) {
	if rows == nil {
		return
	}
	ctx, limit := c.Context, c.timeout
	if deadline, ok := ctx.Deadline(); ok && (limit <= 0 || time.Until(deadline) < limit) {
		limit = max(time.Until(deadline), 1)
	}
	if limit > 0 {
		bounded, cancel := context.WithTimeout(ctx, limit/2)
		defer cancel()
		ctx = bounded
	}
	read := func(row []*target) error {
		if !c.readRow(ctx, row) {
			for _, t := range row {
				t.reason = rewrite.ReadFailed
			}
		}
		return nil
	}
	var others errgroup.Group
	others.SetLimit(maxReadsAtOnce)
	for _, row := range rows[1:] {
		others.Go(func() error { return read(row) })
	}
	_ = read(rows[0]) // a failure is recorded in the targets
	_ = others.Wait()
}

func (c *call) readRow(ctx context.Context, row []*target) bool {
	columns := make([]string, len(row))
	for i, t := range row {
		columns[i] = t.column
	}
	b := &c.Bound[row[0].entry]
	read, ok := c.prepare(ctx, b, rewrite.Select(sourceOf(b), row[0].part, columns))
	if !ok {
		return false
	}
	// An earlier write may have been acknowledged by any one replica. On YCQL, the leader has them all.
	level := transport.All
	if c.kind == server.YCQL {
		level = transport.Quorum
	} else if c.lacksReplica(&read) {
		return false
	}
	reply := c.Sender.ReadRow(ctx, read, level)
	if deliver.IsStale(reply) {
		read.Shape.Retire()
	}
	if reply.Err != nil || reply.Page.Rows == 0 {
		return reply.Err == nil
	}
	cursor := reply.Page.Cursor()
	cells, err := cursor.Next()
	if err != nil || reply.Page.Columns.Len() != len(row) {
		return false
	}
	for _, t := range row {
		t.old, cells = cells.Cut()
	}
	return true
}

// lacksReplica reports whether a read at ALL would have to wait for a node that is failing.
func (c *call) lacksReplica(read *plan.Bound) bool {
	table, position, known := read.Locate(nil)
	picker := c.topology.Pick(topology.Route{Table: table, Position: position, Known: known})
	return slices.ContainsFunc(picker.Replicas(), func(n *topology.Node) bool { return !n.Healthy() })
}
