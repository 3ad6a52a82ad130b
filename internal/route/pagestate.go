package route

import (
	"encoding/binary"
	"math/bits"
)

// PageStateToken returns the token of the partition in which a page of Apache
// Cassandra ended. It reports false for a page state that it cannot read.
//
// A state holds the partition key, a mark for the row and two counts. Protocol 4
// writes lengths and counts as vints, and protocol 3 at fixed widths.
func PageStateToken(state []byte) (int64, bool) {
	key, ok := keyAmongVints(state)
	if !ok {
		key, ok = keyAmongShorts(state)
	}
	return keyToken(key), ok && len(key) > 0
}

func keyAmongVints(state []byte) (key []byte, ok bool) {
	for field := range 4 {
		if len(state) == 0 {
			return nil, false
		}
		// The leading ones of the first byte count the bytes that follow.
		extra := bits.LeadingZeros8(^state[0])
		if extra > 4 || len(state) <= extra {
			return nil, false
		}
		number := uint64(state[0] & (0xff >> extra))
		for _, b := range state[1 : 1+extra] {
			number = number<<8 | uint64(b)
		}
		state = state[1+extra:]
		if field >= 2 {
			continue
		}
		if number > uint64(len(state)) {
			return nil, false
		}
		if field == 0 {
			key = state[:number]
		}
		state = state[number:]
	}
	return key, len(state) == 0
}

func keyAmongShorts(state []byte) (key []byte, ok bool) {
	for field := range 2 {
		if len(state) < 2 {
			return nil, false
		}
		end := 2 + int(binary.BigEndian.Uint16(state))
		if end > len(state) {
			return nil, false
		}
		if field == 0 {
			key = state[2:end]
		}
		state = state[end:]
	}
	return key, len(state) == 4 || len(state) == 8
}
