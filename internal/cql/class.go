package cql

import (
	"encoding/hex"
	"strconv"
	"strings"
)

const (
	classPrefix = "org.apache.cassandra.db.marshal."
	// maxClassDepth bounds the nesting of a class's parameters.
	maxClassDepth = 128
)

var classKinds = map[string]TypeKind{
	"AsciiType": ASCII, "LongType": BigInt, "BytesType": Blob, "BooleanType": Bool, "CounterColumnType": Counter,
	"SimpleDateType": Date, "DecimalType": Decimal, "DoubleType": Double, "DurationType": Duration, "FloatType": Float32,
	"InetAddressType": Inet, "Int32Type": Int, "ShortType": SmallInt, "UTF8Type": Text, "TimeType": Time,
	"TimestampType": Timestamp, "TimeUUIDType": TimeUUID, "ByteType": TinyInt, "UUIDType": UUID, "IntegerType": VarInt,
	"ListType": List, "SetType": SetOf, "MapType": Map, "TupleType": Tuple, "UserType": UDT, "VectorType": Vector,
}

// ParseVectorClass parses the Java class by which the protocol describes a vector, such as
//
//	org.apache.cassandra.db.marshal.VectorType(org.apache.cassandra.db.marshal.FloatType , 3)
//
// It reports false for any other class, and for a vector of a type that it does not know.
func ParseVectorClass(class string) (Type, bool) {
	if !strings.HasPrefix(class, classPrefix+"VectorType(") {
		return Type{}, false
	}
	return parseClass(class, 0)
}

func parseClass(class string, depth int) (Type, bool) {
	name, parameters := splitClass(class)
	if depth > maxClassDepth {
		return Type{}, false
	}
	if name == "FrozenType" && len(parameters) == 1 {
		return parseClass(parameters[0], depth+1)
	}
	t, ok := Type{Kind: classKinds[name]}, false
	switch t.Kind {
	case Custom:
	case List, SetOf:
		ok = len(parameters) == 1
	case Map:
		ok = len(parameters) == 2
	case Tuple:
		ok = len(parameters) > 0
	case Vector:
		if len(parameters) == 2 {
			dimension, err := strconv.ParseInt(parameters[1], 10, 32)
			t.Dimension, parameters = int(dimension), parameters[:1]
			ok = err == nil && dimension > 0
		}
	case UDT:
		parameters, ok = t.takeClassNames(parameters)
	default:
		ok = len(parameters) == 0
	}
	for i := 0; ok && i < len(parameters); i++ {
		var arg Type
		arg, ok = parseClass(parameters[i], depth+1)
		t.Args = append(t.Args, arg)
	}
	return t, ok
}

// takeClassNames reads the parameters of a UDT, which are its keyspace, its name
// and a name:class for each field, with names in hex. It returns the classes.
func (t *Type) takeClassNames(parameters []string) ([]string, bool) {
	if len(parameters) < 3 {
		return nil, false
	}
	var names, classes []string
	for _, parameter := range parameters[1:] {
		encoded, class, _ := strings.Cut(parameter, ":")
		name, err := hex.DecodeString(encoded)
		if err != nil {
			return nil, false
		}
		names, classes = append(names, string(name)), append(classes, class)
	}
	t.Name, t.Fields = names[0], names[1:]
	return classes[1:], true
}

// splitClass splits Name(a, b) at its outermost commas. The name is empty if the parentheses do not match.
func splitClass(class string) (name string, parameters []string) {
	name, rest, hasParameters := strings.Cut(strings.TrimPrefix(class, classPrefix), "(")
	if !hasParameters {
		return name, nil
	}
	start, depth := 0, 0
	for i, c := range []byte(rest) {
		switch {
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case c == ',' && depth == 0:
			parameters, start = append(parameters, strings.TrimSpace(rest[start:i])), i+1
		case c == ')' && i == len(rest)-1:
			return name, append(parameters, strings.TrimSpace(rest[start:i]))
		}
	}
	return "", nil
}

// Class is the reverse of ParseVectorClass, but leaves out the keyspace of a UDT.
func (t Type) Class() string {
	class := classPrefix
	for name, kind := range classKinds {
		if kind == t.Kind {
			class += name
		}
	}
	var parameters []string
	if t.Kind == UDT {
		parameters = []string{"", hex.EncodeToString([]byte(t.Name))}
	}
	for i, arg := range t.Args {
		parameter := arg.Class()
		if t.Kind == UDT {
			parameter = hex.EncodeToString([]byte(t.Fields[i])) + ":" + parameter
		}
		parameters = append(parameters, parameter)
	}
	if t.Kind == Vector {
		parameters = append(parameters, strconv.Itoa(t.Dimension))
	}
	if len(parameters) == 0 {
		return class
	}
	return class + "(" + strings.Join(parameters, ",") + ")"
}
