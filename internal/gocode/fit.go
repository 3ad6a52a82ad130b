package gocode

import (
	"go/types"
	"slices"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// These lists join what any driver or facade takes in either direction, so they err towards fitting.
var (
	integerColumns = []cql.TypeKind{cql.TinyInt, cql.SmallInt, cql.Int, cql.BigInt, cql.Counter, cql.VarInt}
	timeColumns    = []cql.TypeKind{cql.Time, cql.Timestamp, cql.Date, cql.Duration}
	bytesColumns   = []cql.TypeKind{cql.ASCII, cql.Text, cql.Blob, cql.UUID, cql.TimeUUID, cql.Inet}
	stringColumns  = slices.Concat(bytesColumns, integerColumns, []cql.TypeKind{cql.Date, cql.Duration})

	structColumns = map[string][]cql.TypeKind{
		"time.Time":           {cql.Timestamp, cql.Date, cql.TimeUUID, cql.UUID},
		"math/big.Int":        integerColumns,
		"gopkg.in/inf.v0.Dec": {cql.Decimal},
		"net/netip.Addr":      {cql.Inet},
	}
)

// Fits reports whether a value of a Go type, or of what it points to, might be
// bound to or scanned from a CQL type. It is false only if no driver can.
func Fits(t types.Type, column cql.Type) bool {
	// A pointer type can point to itself.
	for range 8 {
		pointer, ok := t.Underlying().(*types.Pointer)
		if !ok || isOpaque(t) {
			break
		}
		t = pointer.Elem()
	}
	if isOpaque(t) || column.Kind == cql.Custom || column.Kind == cql.JSONB {
		return true
	}
	switch underlying := t.Underlying().(type) {
	case *types.Basic:
		return basicFits(underlying, column.Kind)
	case *types.Slice:
		return sequenceFits(underlying.Elem(), column)
	case *types.Array:
		return sequenceFits(underlying.Elem(), column)
	case *types.Map:
		return mapFits(underlying, column)
	case *types.Struct:
		return structFits(t, column.Kind)
	}
	return false
}

// isOpaque is true of nil, of interfaces and type parameters, and of types that encode themselves.
func isOpaque(t types.Type) bool {
	if basic, ok := t.(*types.Basic); ok {
		return basic.Kind() == types.UntypedNil || basic.Kind() == types.Invalid
	}
	return types.IsInterface(t) || slices.ContainsFunc([]string{"MarshalCQL", "UnmarshalCQL", "MarshalUDT", "UnmarshalUDT"}, func(name string) bool {
		method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
		return method != nil
	})
}

func basicFits(t *types.Basic, column cql.TypeKind) bool {
	t = types.Default(t).(*types.Basic)
	switch {
	case t.Info()&types.IsString != 0:
		return slices.Contains(stringColumns, column)
	case t.Info()&types.IsInteger != 0:
		return slices.Contains(integerColumns, column) || t.Kind() == types.Int64 && slices.Contains(timeColumns, column)
	case t.Kind() == types.Float32:
		return column == cql.Float32
	case t.Kind() == types.Float64:
		return column == cql.Double
	}
	return t.Kind() == types.Bool && column == cql.Bool
}

func sequenceFits(element types.Type, column cql.Type) bool {
	basic, _ := element.Underlying().(*types.Basic)
	isBytes := basic != nil && basic.Kind() == types.Byte
	switch column.Kind {
	case cql.Vector:
		return isBytes || Fits(element, column.Args[0]) // older drivers pass a vector's bytes
	case cql.List, cql.SetOf:
		return Fits(element, column.Args[0])
	case cql.Tuple:
		return true
	}
	return isBytes && slices.Contains(bytesColumns, column.Kind)
}

func mapFits(t *types.Map, column cql.Type) bool {
	switch column.Kind {
	case cql.Map:
		return Fits(t.Key(), column.Args[0]) && Fits(t.Elem(), column.Args[1])
	case cql.List, cql.SetOf:
		return Fits(t.Key(), column.Args[0])
	}
	return column.Kind == cql.UDT
}

func structFits(t types.Type, column cql.TypeKind) bool {
	if column == cql.UDT || column == cql.Tuple || driverType(t) == "unsetColumn" {
		return true
	}
	if columns, known := structColumns[typeName(t)]; known {
		return slices.Contains(columns, column)
	}
	// A type that is declared as one of those above has its unexported fields.
	fields := t.Underlying().(*types.Struct)
	if fields.NumFields() > 0 && !fields.Field(0).Exported() && named(t) != nil && fields.Field(0).Pkg() != named(t).Pkg() {
		return true
	}
	return column == cql.Duration
}
