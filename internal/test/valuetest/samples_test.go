package valuetest

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	"gopkg.in/inf.v0"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

// sample is a Go value with the CQL literal that means the same. The literal is
// empty if the column cannot hold the value.
type sample struct {
	value   any
	literal string
	// unordered is set if a Go map makes the order of the bytes vary.
	unordered bool
}

func means(value any, literal string) sample { return sample{value: value, literal: literal} }

// form is one Go type for a CQL type, with a source of its values.
type form struct {
	goType reflect.Type
	draw   func() sample
}

// valueType is a CQL type, with a source of the Go types that can stand for it.
type valueType struct {
	name    string
	samples []sample // of a scalar
	// pick chooses a Go type. Only the outermost set or map gets several elements, since the server sorts no other.
	pick func(r *rand.Rand, outermost bool) form
}

type (
	myInt     int
	myInt8    int8
	myInt16   int16
	myInt32   int32
	myInt64   int64
	myUint    uint
	myUint8   uint8
	myUint16  uint16
	myUint32  uint32
	myUint64  uint64
	myString  string
	myBytes   []byte
	myBool    bool
	myFloat32 float32
	myFloat64 float64
	myUUID    [16]byte
)

func oneOf[T any](r *rand.Rand, choices []T) T { return choices[r.IntN(len(choices))] }

// integers has every integer type at the edges of a column of so many bits; zero is a varint.
func integers(bits uint) (samples []sample) {
	power := func(n uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), n) }
	edge := power(max(bits, 8) - 1)
	if bits == 0 {
		edge = power(63)
	}
	numbers := []*big.Int{big.NewInt(5), big.NewInt(-1), edge, new(big.Int).Neg(edge), new(big.Int).Lsh(edge, 1)}
	for _, n := range numbers[2:] {
		numbers = append(numbers, new(big.Int).Sub(n, big.NewInt(1)))
	}
	for _, n := range numbers {
		signed, unsigned := n.String(), n.String()
		if bits > 0 && (n.Cmp(edge) >= 0 || n.Cmp(new(big.Int).Neg(edge)) < 0) {
			signed, unsigned = "", ""
			if n.Sign() > 0 && n.BitLen() == int(bits) { // an unsigned type keeps its bits, and so round-trips
				unsigned = new(big.Int).Sub(n, power(bits)).String()
			}
		}
		samples = append(samples, means(*n, signed), means(n.String(), signed))
		for _, zero := range []any{
			0, int8(0), int16(0), int32(0), int64(0), myInt(0), myInt8(0), myInt16(0), myInt32(0), myInt64(0),
			uint(0), uint8(0), uint16(0), uint32(0), uint64(0), myUint(0), myUint8(0), myUint16(0), myUint32(0), myUint64(0),
		} {
			v := reflect.New(reflect.TypeOf(zero)).Elem()
			switch {
			case v.CanInt() && n.IsInt64() && !v.OverflowInt(n.Int64()):
				v.SetInt(n.Int64())
				samples = append(samples, means(v.Interface(), signed))
			case v.CanUint() && n.IsUint64() && !v.OverflowUint(n.Uint64()):
				v.SetUint(n.Uint64())
				samples = append(samples, means(v.Interface(), unsigned))
			}
		}
	}
	return samples
}

func texts(text, literal string) []sample {
	return []sample{means(text, literal), means(myString(text), literal), means([]byte(text), literal), means(myBytes(text), literal)}
}

func uuids(text string) []sample {
	id, _ := gocql.ParseUUID(text)
	return []sample{
		means(id, text), means([16]byte(id), text), means(myUUID(id), text), means(id.Bytes(), text), means(text, text),
		means(id.Bytes()[:15], ""), means(text[1:], ""),
	}
}

func scalarTypes() []valueType {
	const day = int64(24 * time.Hour / time.Millisecond)
	noon, tooLate := time.Date(1965, 3, 10, 12, 0, 0, 0, time.UTC), time.Unix(math.MaxInt64/1000+1, 0)
	timeUUID := uuids("5b6962dd-3f90-11e5-8000-0123456789ab")
	return []valueType{
		scalar("tinyint", integers(8)...), scalar("smallint", integers(16)...), scalar("int", integers(32)...),
		scalar("bigint", integers(64)...), scalar("varint", integers(0)...),
		scalar("ascii", slices.Concat(texts("plain", "'plain'"), texts("é", ""))...),
		scalar("text", slices.Concat(texts("é'\x00", "'é''\x00'"), texts("", "''"), texts("\xff", ""))...),
		scalar("blob", slices.Concat(texts("\x00\xff", "0x00ff"), texts("", "0x"), texts(strings.Repeat("a", 200), "0x"+strings.Repeat("61", 200)))...),
		scalar("boolean", means(true, "true"), means(false, "false"), means(myBool(true), "true")),
		scalar("float", means(float32(0.1), "0.1"), means(float32(math.MaxFloat32), "3.4028235e38"), means(myFloat32(math.Inf(-1)), "-Infinity"),
			means(myFloat32(math.SmallestNonzeroFloat32), "1.4e-45"), means(0.1, "")),
		scalar("double", means(0.1, "0.1"), means(math.Copysign(0, -1), "-0.0"), means(math.Inf(1), "Infinity"), means(myFloat64(math.MaxFloat64), "1.7976931348623157e308")),
		scalar("decimal", means(*inf.NewDec(-12800, 2), "-128.00"), means(*inf.NewDec(1, -30), "1e30"), means(*inf.NewDec(math.MinInt64, 0), "-9223372036854775808")),
		scalar("uuid", slices.Concat(timeUUID, uuids("ffffffff-ffff-4fff-bfff-ffffffffffff"))...), scalar("timeuuid", timeUUID...),
		scalar("inet", means(net.IPv4(10, 0, 0, 1), "'10.0.0.1'"), means(net.IP{10, 0, 0, 2}, "'10.0.0.2'"), means(net.IPv6loopback, "'::1'"),
			means("2001:db8::1", "'2001:db8::1'"), means(net.IP{1, 2, 3}, ""), means("10.0.0", "")),
		scalar("time", means(24*time.Hour-1, "'23:59:59.999999999'"), means(int64(0), "'00:00:00'"), means(myInt64(time.Second), "'00:00:01'")),
		scalar("timestamp", means(noon, "'1965-03-10 12:00:00Z'"), means(time.Unix(-1, 999_999_999), "-1"), means(tooLate, ""),
			means(time.UnixMilli(math.MaxInt64).UTC(), "9223372036854775807"), means(int64(math.MinInt64), "-9223372036854775808"), means(myInt64(7), "7")),
		scalar("date", means(noon, "'1965-03-10'"), means(noon.Add(12*time.Hour), "'1965-03-11'"), means("1965-03-09", "'1965-03-09'"),
			means(time.Date(2024, 1, 1, 0, 30, 0, 0, time.FixedZone("", 3600)), "'2023-12-31'"), means(int64(-1), "'1969-12-31'"),
			means(math.MinInt32*day, "0"), means(math.MaxInt32*day, "4294967295"), means(math.MinInt32*day-1, ""), means((math.MaxInt32+1)*day, ""),
			means(time.Date(6_000_000, 1, 1, 0, 0, 0, 0, time.UTC), ""), means(tooLate, "")),
		scalar("duration", means(90*time.Second, "90s"), means(myInt64(90*time.Second), "90s"), means(myInt64(-1), "-1ns"), means("1h30m", "1h30m"),
			means(int64(math.MaxInt64), "9223372036854775807ns"), means(gocql.Duration{Months: 1, Days: 2, Nanoseconds: 3}, "1mo2d3ns"),
			means(gocql.Duration{Months: 1, Days: -1}, "")),
	}
}

func scalar(name string, samples ...sample) valueType {
	return valueType{name: name, samples: samples, pick: func(r *rand.Rand, _ bool) form {
		goType := reflect.TypeOf(oneOf(r, samples).value)
		// What the server refuses at the top it may not look at further down, so only samples that fit are nested.
		fitting := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return reflect.TypeOf(s.value) != goType || s.literal == "" })
		if len(fitting) == 0 {
			fitting = samples[:1]
		}
		return form{reflect.TypeOf(fitting[0].value), func() sample { return oneOf(r, fitting) }}
	}}
}

func pointerTo(s sample) sample {
	pointer := reflect.New(reflect.TypeOf(s.value))
	pointer.Elem().Set(reflect.ValueOf(s.value))
	s.value = pointer.Interface()
	return s
}

// element picks a form for a value within another: as it is, behind a pointer or in an interface.
func (t valueType) element(r *rand.Rand, nullable bool) form {
	f := t.pick(r, false)
	switch r.IntN(4) {
	case 0:
		return form{reflect.TypeFor[any](), t.element(r, nullable).draw}
	case 1:
		return form{reflect.PointerTo(f.goType), func() sample {
			if nullable && r.IntN(2) == 0 {
				return means(reflect.Zero(reflect.PointerTo(f.goType)).Interface(), "null")
			}
			return pointerTo(f.draw())
		}}
	}
	return f
}

// filled is a slice, array or struct with one value of each form. Labels, if any, precede the literals.
func filled(goType reflect.Type, brackets string, labels []string, forms ...form) form {
	return form{goType, func() sample {
		v, at := reflect.New(goType).Elem(), reflect.Value.Index
		switch goType.Kind() {
		case reflect.Slice:
			v.Set(reflect.MakeSlice(goType, len(forms), len(forms)))
		case reflect.Struct:
			at = reflect.Value.Field
		}
		var literals []string
		for i, f := range forms {
			s := f.draw()
			at(v, i).Set(reflect.ValueOf(s.value))
			if labels != nil && at(v, i).IsZero() && strings.Contains(string(goType.Field(i).Tag), "omitempty") {
				s.literal = "null"
			}
			if labels != nil {
				s.literal = labels[i] + ": " + s.literal
			}
			literals = append(literals, s.literal)
		}
		return means(v.Interface(), brackets[:1]+strings.Join(literals, ", ")+brackets[1:])
	}}
}

func sequence(r *rand.Rand, element form, length int, brackets string) form {
	goType := oneOf(r, []reflect.Type{reflect.SliceOf(element.goType), reflect.SliceOf(element.goType), reflect.ArrayOf(length, element.goType)})
	return filled(goType, brackets, nil, slices.Repeat([]form{element}, length)...)
}

// hashable makes a form fit to be the key of a Go map.
func hashable(f form) form {
	if kind := f.goType.Kind(); f.goType.Comparable() && kind != reflect.Interface && kind != reflect.Struct && kind != reflect.Array {
		return f
	}
	return form{reflect.TypeFor[any](), func() sample { return pointerTo(f.draw()) }}
}

// keyed is a Go map. Each key gets the same value, so keys that the server takes for one do no harm.
func keyed(key, value form, length int) form {
	goType := reflect.MapOf(key.goType, value.goType)
	return form{goType, func() sample {
		v, shared := reflect.MakeMap(goType), value.draw()
		var literals []string
		for range length {
			k := key.draw()
			v.SetMapIndex(reflect.ValueOf(k.value), reflect.ValueOf(shared.value))
			literals = append(literals, strings.TrimSuffix(k.literal+": "+shared.literal, ": "))
		}
		return sample{v.Interface(), "{" + strings.Join(literals, ", ") + "}", v.Len() > 1}
	}}
}

func keyCount(r *rand.Rand, outermost bool) int {
	if outermost {
		return 1 + r.IntN(3)
	}
	return 1
}

func listOf(t valueType) valueType {
	return valueType{name: "frozen<list<" + t.name + ">>", pick: func(r *rand.Rand, _ bool) form {
		return sequence(r, t.element(r, false), r.IntN(4), "[]")
	}}
}

func vectorOf(t valueType) valueType {
	if testcluster.Is41() { // which has no vectors
		return listOf(t)
	}
	return valueType{name: "vector<" + t.name + ", 2>", pick: func(r *rand.Rand, _ bool) form {
		return sequence(r, t.element(r, false), 2, "[]")
	}}
}

func setOf(t valueType) valueType {
	return valueType{name: "frozen<set<" + t.name + ">>", pick: func(r *rand.Rand, outermost bool) form {
		if r.IntN(2) == 0 {
			return sequence(r, t.element(r, false), keyCount(r, outermost), "{}")
		}
		nothing := form{reflect.TypeFor[struct{}](), func() sample { return means(struct{}{}, "") }}
		return keyed(hashable(t.element(r, false)), nothing, keyCount(r, outermost))
	}}
}

func mapOf(key, value valueType) valueType {
	return valueType{name: "frozen<map<" + key.name + ", " + value.name + ">>", pick: func(r *rand.Rand, outermost bool) form {
		return keyed(hashable(key.element(r, false)), value.element(r, false), keyCount(r, outermost))
	}}
}

func structOf(forms []form, tag func(i int) string) reflect.Type {
	var fields []reflect.StructField
	for i, f := range forms {
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: f.goType, Tag: reflect.StructTag(tag(i))})
	}
	return reflect.StructOf(fields)
}

func tupleOf(first, second valueType) valueType {
	return valueType{name: "tuple<" + first.name + ", " + second.name + ">", pick: func(r *rand.Rand, _ bool) form {
		forms := []form{first.element(r, true), second.element(r, true)}
		goType := oneOf(r, []reflect.Type{reflect.TypeFor[[]any](), reflect.TypeFor[[2]any](), structOf(forms, func(int) string { return "" })})
		return filled(goType, "()", nil, forms...)
	}}
}

// udtOf returns a UDT whose fields are f0, f1 and so on, and its definition. A value fills some of them.
func udtOf(name string, types ...valueType) (valueType, string) {
	var declarations []string
	for i, t := range types {
		declarations = append(declarations, fmt.Sprintf("f%d %s", i, t.name))
	}
	pick := func(r *rand.Rand, _ bool) form {
		var forms []form
		var names []string
		for _, i := range r.Perm(len(types))[:1+r.IntN(3)] {
			forms, names = append(forms, types[i].element(r, true)), append(names, fmt.Sprint("f", i))
		}
		asMap, options := r.IntN(3) == 0, []string{""}
		if !asMap {
			options = append(options, "", ",omitempty")
		}
		asStruct := filled(structOf(forms, func(i int) string {
			return `cql:"` + names[i] + oneOf(r, options) + `"`
		}), "{}", names, forms...)
		if !asMap {
			return asStruct
		}
		return form{reflect.TypeFor[map[string]any](), func() sample {
			s, entries := asStruct.draw(), map[string]any{}
			for i, name := range names {
				entries[name] = reflect.ValueOf(s.value).Field(i).Interface()
			}
			return means(entries, s.literal)
		}}
	}
	return valueType{name: "frozen<" + name + ">", pick: pick}, "CREATE TYPE " + name + " (" + strings.Join(declarations, ", ") + ")"
}

// nested wraps random leaves in so many levels of other types.
func nested(r *rand.Rand, leaves []valueType, depth int) valueType {
	if depth == 0 {
		return oneOf(r, leaves)
	}
	inner, key := nested(r, leaves, depth-1), nested(r, leaves, r.IntN(depth))
	choices := []valueType{listOf(inner), vectorOf(inner), tupleOf(key, inner)}
	if sortable(inner) {
		choices = append(choices, setOf(inner))
	}
	if sortable(key) {
		choices = append(choices, mapOf(key, inner))
	}
	return oneOf(r, choices)
}

// sortable is false for a type that holds a duration, which can be no key.
func sortable(t valueType) bool { return !strings.Contains(t.name, "duration") }
