package standin

import (
	"encoding/binary"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
)

// reader takes fields off a frame's body. Past the end it gives zeros and sets short.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.short = nil, true
		return make([]byte, 8)
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte       { return r.take(1)[0] }
func (r *reader) uint16() uint16   { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) int() int         { return int(int32(binary.BigEndian.Uint32(r.take(4)))) }
func (r *reader) string() string   { return string(r.take(int(r.uint16()))) }
func (r *reader) longText() string { return string(r.take(r.int())) }

func (r *reader) value() dml.Value {
	size := r.int()
	if size < 0 {
		return dml.Value{Unset: size == -2}
	}
	return dml.Value{Bytes: r.take(size)}
}

// body is a response's body under construction.
type body []byte

func (b body) uint16(n int) body    { return binary.BigEndian.AppendUint16(b, uint16(n)) }
func (b body) int(n int) body       { return binary.BigEndian.AppendUint32(b, uint32(n)) }
func (b body) string(s string) body { return append(b.uint16(len(s)), s...) }

func (b body) bytes(value []byte) body {
	if value == nil {
		return b.int(-1)
	}
	return append(b.int(len(value)), value...)
}

// The kinds of RESULT.
const (
	resultVoid = iota + 1
	resultRows
	resultKeyspace
	resultPrepared
	resultSchemaChange
)

// The flags of result metadata.
const (
	hasMorePages = 0x02
	noMetadata   = 0x04
)

func void() body { return body{}.int(resultVoid) }

// spec describes a marker or a result column.
type spec struct {
	table *table
	column
}

func (b body) specs(specs []spec) body {
	for _, s := range specs {
		b = b.string(s.table.keyspace).string(s.table.name).string(s.name).option(s.typ, s.table.keyspace)
	}
	return b
}

func (b body) option(t cql.Type, keyspace string) body {
	b = b.uint16(typeInfo[t.Kind].id)
	if t.Kind == cql.UDT {
		b = b.string(keyspace).string(t.Name).uint16(len(t.Args))
	}
	for i, arg := range t.Args {
		if t.Kind == cql.UDT {
			b = b.string(t.Fields[i])
		}
		b = b.option(arg, keyspace)
	}
	return b
}

func (call *call) rows(specs []spec, rows [][][]byte, pageState []byte) body {
	flags := 0
	if pageState != nil {
		flags |= hasMorePages
	}
	if call.skipMetadata {
		flags |= noMetadata
	}
	b := body{}.int(resultRows).int(flags).int(len(specs))
	if pageState != nil {
		b = b.bytes(pageState)
	}
	if !call.skipMetadata {
		b = b.specs(specs)
	}
	b = b.int(len(rows))
	for _, row := range rows {
		for _, value := range row {
			b = b.bytes(value)
		}
	}
	return b
}

func (p *prepared) result(version byte) body {
	b := body{}.int(resultPrepared).string(p.id).int(0).int(len(p.markers))
	if version >= 4 {
		indexes := p.keyIndexes()
		b = b.int(len(indexes))
		for _, i := range indexes {
			b = b.uint16(i)
		}
	}
	b = b.specs(p.markers)
	// YCQL describes no result for conditional writes, nor always for index reads.
	if p.Kind != cql.Select || len(p.plans) == 0 || p.plans[0].served != p.plans[0].table {
		return b.int(noMetadata).int(0)
	}
	return b.int(0).int(len(p.plans[0].results)).specs(p.plans[0].results)
}

// typeInfo holds the types that YCQL has. A size of 0 varies.
var typeInfo = map[cql.TypeKind]struct{ id, size int }{
	cql.ASCII: {0x0D, 0}, cql.Text: {0x0D, 0}, cql.Blob: {0x03, 0}, cql.JSONB: {0x80, 0},
	cql.TinyInt: {0x14, 1}, cql.SmallInt: {0x13, 2}, cql.Int: {0x09, 4},
	cql.BigInt: {0x02, 8}, cql.Counter: {0x05, 8}, cql.VarInt: {0x0E, 0},
	cql.Float32: {0x08, 4}, cql.Double: {0x07, 8}, cql.Decimal: {0x06, 0},
	cql.Date: {0x11, 4}, cql.Time: {0x12, 8}, cql.Timestamp: {0x0B, 8},
	cql.UUID: {0x0C, 16}, cql.TimeUUID: {0x0F, 16}, cql.Bool: {0x04, 1}, cql.Inet: {0x10, 0},
	cql.List: {0x20, 0}, cql.Map: {0x21, 0}, cql.SetOf: {0x22, 0}, cql.UDT: {0x30, 0},
}
