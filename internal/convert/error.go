// Package convert holds the corrections to gocql's conversions that need no
// driver: scalars that it garbles, and the pairing of a struct's fields with a
// UDT's. What gocql gets right, or refuses with an error, is left to it.
package convert

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// Error refuses a conversion that would lose or garble a value. It never holds the value.
type Error struct {
	// Column is the name of the column or marker. It is empty in an error from Marshal or Unmarshal.
	Column string
	// GoType and CQLType are the two types that do not fit. Within a collection,
	// tuple, UDT or vector they are those of the element. GoType is empty if there is no Go type.
	GoType, CQLType string
	// Reason says what would have gone wrong.
	Reason string
}

func (e *Error) Error() string {
	prefix := "cqlguard: "
	if e.Column != "" {
		prefix += "column " + e.Column + ": "
	}
	if e.GoType == "" {
		return fmt.Sprintf("%scannot convert %s: %s", prefix, e.CQLType, e.Reason)
	}
	return fmt.Sprintf("%scannot convert between %s and %s: %s", prefix, e.GoType, e.CQLType, e.Reason)
}

// Refuse returns an *Error whose reason is formatted as by fmt.Sprintf.
func Refuse(goType reflect.Type, as cql.Type, format string, args ...any) error {
	refusal := &Error{CQLType: as.String(), Reason: fmt.Sprintf(format, args...)}
	if goType != nil {
		refusal.GoType = goType.String()
	}
	return refusal
}

// InColumn adds a column's name to an *Error. It returns any other error as it
// is, since callers compare the driver's errors and their own.
func InColumn(err error, column string) error {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || error(refusal) != err {
		return err
	}
	named := *refusal
	named.Column = column
	return &named
}
