package cql

import (
	"bytes"
	"strings"
	"testing"
)

// qualified puts the package before each class, whose name is marked by a dot.
func qualified(class string) string { return strings.ReplaceAll(class, ".", classPrefix) }

var vectorClasses = map[string]string{
	".VectorType(.FloatType , 3)":                                      "vector<float, 3>",
	".VectorType(.VectorType(.Int32Type , 2) , 4)":                     "vector<vector<int, 2>, 4>",
	".VectorType(.FrozenType(.MapType(.UTF8Type,.SimpleDateType)), 1)": "vector<frozen<map<text, date>>, 1>",
	".VectorType(.TupleType(.ByteType,.ListType(.UUIDType)) , 2)":      "vector<tuple<tinyint, frozen<list<uuid>>>, 2>",
	".VectorType(.UserType(shop,7879,78:.Int32Type,79:.LongType) , 2)": `vector<frozen<"xy">, 2>`,

	".FloatType": "", ".VectorType(.FloatType)": "", ".VectorType(.FloatType , 0)": "", ".VectorType(.FloatType , 3": "",
	".VectorType(.FloatType , 3))": "", ".VectorType(.EmptyType , 3)": "", ".VectorType(.UserType(shop,zz,78:.Int32Type) , 2)": "",
	strings.Repeat(".VectorType(", 200) + ".FloatType" + strings.Repeat(",1)", 200): "",
}

func TestParseVectorClass(t *testing.T) {
	for class, want := range vectorClasses {
		got, ok := ParseVectorClass(qualified(class))
		if ok != (want != "") || ok && got.String() != want {
			t.Errorf("%.80s = %v, %t; want %q", class, got, ok, want)
		}
	}
}

func FuzzParseVectorClass(f *testing.F) {
	for class := range vectorClasses {
		f.Add(qualified(class))
	}
	f.Fuzz(func(t *testing.T, class string) {
		parsed, ok := ParseVectorClass(class)
		if !ok {
			return
		}
		if again, ok := ParseVectorClass(parsed.Class()); !ok || !again.Equal(parsed) {
			t.Errorf("%v came back as %v, %t", parsed, again, ok)
		}
	})
}

func TestVectorElementsCarryTheirLength(t *testing.T) {
	for size, prefix := range map[int][]byte{0: {0}, 127: {0x7f}, 128: {0x80, 0x80}, 16383: {0xbf, 0xff}, 16384: {0xc0, 0x40, 0}} {
		element := bytes.Repeat([]byte{7}, size)
		data := AppendVectorElement(nil, element, 0)
		if !bytes.Equal(data, append(prefix, element...)) {
			t.Errorf("%d bytes start with %.4x, want %x", size, data, prefix)
		}
		if got, rest, ok := NextVectorElement(append(data, 9), 0); !ok || !bytes.Equal(got, element) || len(rest) != 1 {
			t.Errorf("%d bytes came back as %d and %d more, %t", size, len(got), len(rest), ok)
		}
		if _, _, ok := NextVectorElement(data[:len(data)-1], 0); ok {
			t.Errorf("%d bytes were read from fewer", size)
		}
	}
}
