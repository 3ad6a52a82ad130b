package codec

import (
	"slices"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/cql"
)

var typeKinds = map[gocql.Type]cql.TypeKind{
	gocql.TypeAscii: cql.ASCII, gocql.TypeBigInt: cql.BigInt, gocql.TypeBlob: cql.Blob, gocql.TypeBoolean: cql.Bool, gocql.TypeCounter: cql.Counter,
	gocql.TypeDecimal: cql.Decimal, gocql.TypeDouble: cql.Double, gocql.TypeFloat: cql.Float32, gocql.TypeInt: cql.Int, gocql.TypeText: cql.Text,
	gocql.TypeTimestamp: cql.Timestamp, gocql.TypeUUID: cql.UUID, gocql.TypeVarchar: cql.Text, gocql.TypeVarint: cql.VarInt,
	gocql.TypeTimeUUID: cql.TimeUUID, gocql.TypeInet: cql.Inet, gocql.TypeDate: cql.Date, gocql.TypeTime: cql.Time, gocql.TypeSmallInt: cql.SmallInt,
	gocql.TypeTinyInt: cql.TinyInt, gocql.TypeDuration: cql.Duration, gocql.TypeList: cql.List, gocql.TypeMap: cql.Map, gocql.TypeSet: cql.SetOf,
	gocql.TypeUDT: cql.UDT, gocql.TypeTuple: cql.Tuple, typeJSONB: cql.JSONB,
}

// Type returns info in the terms that the rest of cqlguard uses.
func Type(info gocql.TypeInfo) cql.Type {
	t := cql.Type{Kind: typeKinds[info.Type()]}
	switch info := info.(type) {
	case gocql.CollectionType:
		if info.Key != nil {
			t.Args = append(t.Args, Type(info.Key))
		}
		t.Args = append(t.Args, Type(info.Elem))
	case gocql.TupleTypeInfo:
		for _, element := range info.Elems {
			t.Args = append(t.Args, Type(element))
		}
	case gocql.UDTTypeInfo:
		t.Name = info.Name
		for _, field := range info.Elements {
			t.Fields, t.Args = append(t.Fields, field.Name), append(t.Args, Type(field.Type))
		}
	}
	return t
}

// SameType reports whether a value has the same bytes under both types.
func SameType(a, b gocql.TypeInfo) bool {
	switch a := a.(type) {
	case gocql.CollectionType:
		b, ok := b.(gocql.CollectionType)
		return ok && a.NativeType == b.NativeType && SameType(a.Key, b.Key) && SameType(a.Elem, b.Elem)
	case gocql.TupleTypeInfo:
		b, ok := b.(gocql.TupleTypeInfo)
		return ok && slices.EqualFunc(a.Elems, b.Elems, SameType)
	case gocql.UDTTypeInfo:
		b, ok := b.(gocql.UDTTypeInfo)
		return ok && slices.EqualFunc(a.Elements, b.Elements, func(a, b gocql.UDTField) bool {
			return a.Name == b.Name && SameType(a.Type, b.Type)
		})
	}
	return a == b
}
