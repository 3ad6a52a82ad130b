package driver

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

func TestCommonDestinationsAreFilledAsTheDriverWould(t *testing.T) {
	cells := [][]byte{nil, {}}
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{1, 2, 3, 4, 8, 9, 16} {
		cells = append(cells, make([]byte, size), bytes.Repeat([]byte{0xff}, size), append([]byte{0x80}, make([]byte, size-1)...))
		for range 20 {
			cell := make([]byte, size)
			_, _ = random.Read(cell) // which never fails
			cells = append(cells, cell)
		}
	}
	types := []Type{
		TypeVarchar, TypeText, TypeAscii, TypeBlob, TypeBoolean, TypeSmallInt, TypeInt, TypeBigInt, TypeCounter, TypeVarint,
		TypeTimestamp, TypeDate, TypeTime, TypeFloat, TypeDouble, TypeUUID, TypeTimeUUID, TypeInet, TypeCustom,
	}
	for _, old := range []any{"old", 7, int64(7), 7.5, time.Unix(7, 0), UUID{7}} {
		fill := func(info TypeInfo, cell []byte, wrap func(any) any) (_ any, failure string) {
			defer func() {
				if recover() != nil { // as on a short date
					failure = "panic"
				}
			}()
			dest := reflect.New(reflect.TypeOf(old))
			dest.Elem().Set(reflect.ValueOf(old))
			err := Unmarshal(info, cell, wrap(dest.Interface()))
			return dest.Elem().Interface(), fmt.Sprint(err)
		}
		if _, wrapped := direct(reflect.New(reflect.TypeOf(old)).Interface()).(Unmarshaler); !wrapped {
			t.Errorf("%T is left to the driver", old)
		}
		for _, as := range types {
			for _, cell := range cells {
				info := NewNativeType(4, as, "")
				got, gotErr := fill(info, cell, direct)
				want, wantErr := fill(info, cell, func(dest any) any { return dest })
				if bothNaN := fmt.Sprint(got, want) == "NaN NaN"; got != want && !bothNaN || gotErr != wantErr {
					t.Errorf("%x of %v into %T: got %v, %s; want %v, %s", cell, as, old, got, gotErr, want, wantErr)
				}
			}
		}
	}
}
