package batch

import (
	"cmp"
	"context"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/schema"
	"github.com/cqlguard/cqlguard/internal/server"
)

// hasUniqueIndex reports whether a write's table has a unique index. A write to
// such a table can succeed or fail by what was written to any other row before it.
func (w *Writer) hasUniqueIndex(ctx context.Context, wr *write) bool {
	cluster := w.session.Cluster
	if cluster.Topology.Kind() != server.YCQL {
		return false
	}
	cached, _ := w.tables.Load(wr.Path[0])
	entry, _ := cached.(*schema.Entry)
	if entry == nil || !entry.Current(ctx) {
		parsed, err := cql.Parse(wr.Text)
		if err != nil {
			return true
		}
		entry = cluster.Schema.Cached(cmp.Or(parsed.Table.Keyspace, w.session.Keyspace), parsed.Table.Name)
		w.tables.Store(wr.Path[0], entry)
	}
	// If the table is not known, assume that it has one.
	return entry == nil || entry.Table == nil || entry.Table.HasUniqueIndex
}
