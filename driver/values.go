package driver

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/driver/internal/codec"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// PanicError is returned where gocql would panic, most often on a value that does not fit its column.
type PanicError = engine.PanicError

// NamedValue binds a value to a marker by name. If the first value of a query is named, all must be.
func NamedValue(name string, value any) any {
	return &engine.NamedValue{Name: name, Value: value}
}

// driverValues returns the caller's values as the driver takes them.
func driverValues(values []any) []any {
	converted, copied := values, false
	for i, value := range values {
		if named, ok := value.(*engine.NamedValue); ok {
			if !copied {
				converted, copied = slices.Clone(values), true
			}
			converted[i] = gocql.NamedValue(named.Name, named.Value)
		}
	}
	return converted
}

var errDescribed = errors.New("described")

// describe prepares a statement. The driver calls a binding once it has done so,
// and an error from that stops it there.
func (l *link) describe(ctx context.Context, node *topology.Node, m engine.Message) engine.Reply {
	var description *engine.Description
	m.Describe, m.Statements = false, []engine.Outgoing{{Text: m.Statements[0].Text, Original: &engine.Statement{
		Binder: bindFunc(func(info *QueryInfo) ([]any, error) {
			description = describe(info)
			return nil, errDescribed
		}),
	}}}
	reply := l.Send(ctx, node, &m)
	if description != nil {
		return engine.Reply{Description: description}
	}
	return reply
}

func describe(info *QueryInfo) *engine.Description {
	d := &engine.Description{Codec: &encoder{info: *info}, KeyMarkers: info.PKeyColumns}
	for _, arg := range info.Args {
		d.Markers = append(d.Markers, engine.Marker{Name: arg.Name, Type: codec.Type(arg.TypeInfo)})
		d.Keyspace, d.Table = arg.Keyspace, arg.Table
	}
	return d
}

// encoder encodes values for the markers of one prepared statement.
type encoder struct {
	info QueryInfo
	// parcels keep their driver queries, as making one is a fifth of a request's garbage.
	parcels sync.Pool
}

func (c *encoder) Encode(room *[]byte, marker int, value any) (dml.Value, error) {
	if pair, ok := value.(*change); ok {
		value = pair.value
	}
	return codec.Append(room, c.info.Args[marker].TypeInfo, value)
}

// bindFunc is a caller's callback from Session.Bind or Batch.Bind.
type bindFunc func(*QueryInfo) ([]any, error)

func (f bindFunc) Values(d *engine.Description) ([]any, error) {
	info := d.Codec.(*encoder).info
	return f(&info)
}
