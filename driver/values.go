package driver

import (
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// PanicError is returned where gocql would panic, most often on a value that does not fit its column.
type PanicError = guard.PanicError

// NamedValue binds a value to a marker by name. If the first value of a query is named, all must be.
func NamedValue(name string, value any) any {
	return &transport.NamedValue{Name: name, Value: value}
}
