// Package identity decides whether two configurations may share connections.
// It errs one way only: what it cannot prove equal is different.
package identity

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"sync/atomic"
)

// Identity is a snapshot of the settings that belong to connections. It holds
// secrets, and only ever gives out the names of fields.
type Identity struct {
	names []string
	ends  []int // where each field ends in data
	data  []byte
	roots *x509.CertPool
	// pinned keeps compared addresses from being reused by other objects.
	pinned     []any
	sawAddress bool
}

// Add records a field. Plain data is compared by content, pointers by address,
// and a function equals nothing.
func (id *Identity) Add(name string, value any) {
	if id.data == nil {
		id.data, id.names, id.ends = make([]byte, 0, 512), make([]string, 0, 40), make([]int, 0, 40)
	}
	id.writeAny(value)
	if id.sawAddress {
		id.pinned, id.sawAddress = append(id.pinned, value), false
	}
	id.end(name)
}

// AddOpaque records a field that supplies credentials through its methods.
// Neither its content nor its address says what they will return, so unless it
// is nil it equals nothing.
func (id *Identity) AddOpaque(name string, value any) {
	if value == nil {
		id.number(0)
	} else {
		id.number(unequal.Add(1))
	}
	id.end(name)
}

func (id *Identity) end(name string) {
	id.names, id.ends = append(id.names, name), append(id.ends, len(id.data))
}

var unequal atomic.Uint64

func (id *Identity) number(n uint64) { id.data = binary.AppendUvarint(id.data, n) }

func (id *Identity) text(s string) {
	id.number(uint64(len(s)))
	id.data = append(id.data, s...)
}

func (id *Identity) writeAny(value any) {
	if value == nil {
		id.number(0)
		return
	}
	id.writeDynamic(reflect.ValueOf(value))
}

func (id *Identity) writeDynamic(v reflect.Value) {
	// Names are not unique among types, but their descriptors' addresses are.
	id.number(uint64(reflect.ValueOf(v.Type()).Pointer()))
	id.write(v)
}

func (id *Identity) write(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.IsZero():
		id.number(0)
		return
	case kind == reflect.Interface:
		id.writeDynamic(v.Elem())
		return
	}
	id.number(1)
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
	case v.CanInt():
		id.number(uint64(v.Int()))
	case v.CanUint():
		id.number(v.Uint())
	case v.CanFloat():
		id.number(math.Float64bits(v.Float()))
	case kind == reflect.String:
		id.text(v.String())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		id.text(string(v.Bytes()))
	case kind == reflect.Slice || kind == reflect.Array:
		id.number(uint64(v.Len()))
		for i := range v.Len() {
			id.write(v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			id.write(v.Field(i))
		}
	case kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Chan:
		id.number(uint64(v.Pointer()))
		id.sawAddress = true
	default:
		id.number(unequal.Add(1))
	}
}

// Digest is equal for equal identities, and reveals nothing of them.
func (id *Identity) Digest() [sha256.Size]byte { return sha256.Sum256(id.data) }

// Equal reports whether connections made for one serve the other.
func (id *Identity) Equal(other *Identity) bool {
	return slices.Equal(id.data, other.data) && id.roots.Equal(other.roots)
}

// Differences names the fields that are not provably equal.
func (id *Identity) Differences(other *Identity) []string {
	var names []string
	for i, name := range id.names {
		j := slices.Index(other.names, name)
		if j < 0 || !slices.Equal(id.field(i), other.field(j)) || name == tlsField && !id.roots.Equal(other.roots) {
			names = append(names, name)
		}
	}
	return names
}

func (id *Identity) field(i int) []byte {
	if i == 0 {
		return id.data[:id.ends[0]]
	}
	return id.data[id.ends[i-1]:id.ends[i]]
}
