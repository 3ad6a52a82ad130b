package driver

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/codec"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/engine"
)

// The driver has no method for the size of a page's rows, which is that of Iter.framer.buf.
var framerField, bufferField = func() (framer, buffer reflect.StructField) {
	var changedDriver error
	defer engine.Recover(&changedDriver)
	framer, _ = reflect.TypeFor[gocql.Iter]().FieldByName("framer")
	buffer, _ = framer.Type.Elem().FieldByName("buf")
	return framer, buffer
}()

// pageBytes returns the size of a page's unread rows, or zero if that cannot be told.
func pageBytes(page *gocql.Iter) (size int) {
	var changedDriver error
	defer engine.Recover(&changedDriver)
	return reflect.ValueOf(page).Elem().Field(framerField.Index[0]).Elem().Field(bufferField.Index[0]).Len()
}

// needsMeasuring reports whether the page is large enough to break a rule about what is read.
func (iter *Iter) needsMeasuring() bool {
	if iter.page.NumRows() == 0 || !iter.rows.Active() {
		return false
	}
	size := pageBytes(&iter.page)
	return size == 0 || iter.rows.MayFire(size, slices.ContainsFunc(iter.Columns(), hasParts))
}

func hasParts(column ColumnInfo) bool {
	_, native := column.TypeInfo.(NativeType)
	return !native
}

// gauge stands between the driver and a row's destinations, since only an
// Unmarshaler gets to see a cell's encoded bytes.
type gauge struct {
	rows   *check.Rows
	size   int
	dest   []any
	probes []probe
}

type probe struct {
	gauge  *gauge
	column *ColumnInfo
	dest   any
}

func (p *probe) UnmarshalCQL(info TypeInfo, data []byte) error {
	if p.gauge.size += len(data); p.gauge.rows.Wants(len(data)) {
		p.gauge.rows.Cell(p.column.Name, codec.Type(info), data)
	}
	return codec.Unmarshal(info, data, p.dest)
}

var gauges = sync.Pool{New: func() any { return new(gauge) }}

// scanMeasured scans a row and applies the rules about what is read.
func (iter *Iter) scanMeasured(dest []any, from Scanner) error {
	columns := iter.Columns()
	if len(dest) != len(columns) || slices.ContainsFunc(dest, hidesSize) {
		return iter.scanThroughProbes(dest, from)
	}
	if err := iter.decode(dest, from); err != nil {
		return err
	}
	total := 0
	for i := range dest {
		size := 0
		switch value := dest[i].(type) {
		case *string:
			size = len(*value)
		case *[]byte:
			size = len(*value)
		}
		if total += size; iter.rows.Wants(size) {
			iter.rows.Scalar(columns[i].Name, size)
		}
	}
	iter.rows.Row(total)
	return nil
}

// hidesSize is false for a destination that is always small, or as long as its cell.
func hidesSize(dest any) bool {
	switch dest.(type) {
	case nil, *string, *[]byte, *int, *int64, *int32, *int16, *int8, *bool, *float64, *float32, *time.Time, *UUID:
		return false
	}
	return true
}

func (iter *Iter) scanThroughProbes(dest []any, from Scanner) error {
	g := gauges.Get().(*gauge)
	g.rows, g.size, g.dest = &iter.rows, 0, append(g.dest[:0], dest...)
	if cap(g.probes) < len(dest) {
		g.probes = make([]probe, len(dest))
	}
	g.probes = g.probes[:len(dest)]
	columns := iter.Columns()
	for i, next := 0, 0; i < len(columns) && next < len(dest); i++ {
		// A tuple takes a destination for each element, unless it is skipped.
		width := 1
		if tuple, ok := columns[i].TypeInfo.(TupleTypeInfo); ok && dest[next] != nil {
			width = len(tuple.Elems)
		}
		for end := min(next+width, len(dest)); next < end; next++ {
			if dest[next] != nil {
				g.probes[next] = probe{g, &columns[i], dest[next]}
				g.dest[next] = &g.probes[next]
			}
		}
	}
	err := iter.decode(g.dest, from)
	g.rows.Row(g.size)
	g.rows = nil
	clear(g.probes)
	clear(g.dest)
	gauges.Put(g)
	return err
}
