package route

import (
	"bytes"
	"slices"
	"testing"
)

func TestPageStateTokenReadsBothProtocols(t *testing.T) {
	short, long := []byte{0, 0, 0, 7}, bytes.Repeat([]byte{'k'}, 300)
	counts := []byte{0xf0, 0x7f, 0xff, 0xff, 0xf5, 0xf0, 0x7f, 0xff, 0xff, 0xfe}
	for name, c := range map[string]struct{ state, key []byte }{
		"protocol 4":           {slices.Concat([]byte{4}, short, []byte{0}, counts), short},
		"protocol 4, long key": {slices.Concat([]byte{0x81, 0x2c}, long, []byte{2, 1, 1}, counts), long},
		"protocol 3":           {slices.Concat([]byte{0, 4}, short, []byte{0, 0}, make([]byte, 8)), short},
		"protocol 3, long key": {slices.Concat([]byte{1, 0x2c}, long, []byte{0, 1, 9}, make([]byte, 4)), long},
		"empty":                {nil, nil},
		"cut short":            {[]byte{4, 0, 0}, nil},
	} {
		token, ok := PageStateToken(c.state)
		if ok != (c.key != nil) || ok && token != Token([][]byte{c.key}) {
			t.Errorf("%s: token %d, %t", name, token, ok)
		}
	}
}

func FuzzPageStateToken(f *testing.F) {
	f.Add([]byte{1, 'k', 0, 1, 1})
	f.Fuzz(func(t *testing.T, state []byte) {
		if _, ok := PageStateToken(state); ok && len(state) < 5 {
			t.Errorf("%x is too short to hold a key", state)
		}
	})
}
