package cql

import "math/bits"

// A vector has no count. Its elements follow one another, each after its length
// unless Cassandra takes their type to have a fixed one.

// FixedLength returns the size of a value of t within a vector, or zero if each
// carries its own. As in Cassandra, tinyint, smallint, date and time carry theirs.
func (t *Type) FixedLength() int {
	switch t.Kind {
	case Bool:
		return 1
	case Int, Float32:
		return 4
	case BigInt, Double, Timestamp:
		return 8
	case UUID, TimeUUID:
		return 16
	case Vector:
		return t.Dimension * t.Args[0].FixedLength()
	}
	return 0
}

// AppendVectorElement appends an element of a type with the given FixedLength.
func AppendVectorElement(dst, element []byte, fixedLength int) []byte {
	if fixedLength == 0 {
		// The first byte of the length starts with a one for each byte that follows.
		size := uint64(len(element))
		extra := max(bits.Len64(size)-1, 0) / 7
		dst = append(dst, ^byte(0xff>>extra)|byte(size>>(8*extra)))
		for i := extra - 1; i >= 0; i-- {
			dst = append(dst, byte(size>>(8*i)))
		}
	}
	return append(dst, element...)
}

// NextVectorElement cuts what AppendVectorElement has appended off the front of data.
func NextVectorElement(data []byte, fixedLength int) (element, rest []byte, ok bool) {
	size := uint64(fixedLength)
	if fixedLength == 0 {
		if len(data) == 0 {
			return nil, nil, false
		}
		extra := bits.LeadingZeros8(^data[0])
		if extra >= len(data) {
			return nil, nil, false
		}
		size = uint64(data[0] & (0xff >> extra))
		for _, b := range data[1 : 1+extra] {
			size = size<<8 | uint64(b)
		}
		data = data[1+extra:]
	}
	if size > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}
