package cql

import "encoding/binary"

// Elements splits an encoded collection into its elements, which alias data. A
// map's keys and values alternate. It reports false if data is malformed.
func Elements(data []byte, t Type) ([][]byte, bool) {
	if len(data) < 4 {
		return nil, len(data) == 0
	}
	count, data := int(binary.BigEndian.Uint32(data)), data[4:]
	if t.Kind == Map {
		count *= 2
	}
	if count > len(data)/4 {
		return nil, false
	}
	items := make([][]byte, count)
	for i := range items {
		var ok bool
		items[i], data, ok = NextElement(data)
		if !ok {
			return nil, false
		}
	}
	return items, len(data) == 0
}

// NextElement cuts one length-prefixed element, nil for a null, off the front of data.
func NextElement(data []byte) (element, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	size, data := int(int32(binary.BigEndian.Uint32(data))), data[4:]
	switch {
	case size < 0:
		return nil, data, true
	case size > len(data):
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}

// NextField is NextElement for a tuple or UDT. Either may end early, and the rest is then null.
func NextField(data []byte) (field, rest []byte, ok bool) {
	if len(data) == 0 {
		return nil, nil, true
	}
	return NextElement(data)
}

// AppendElement appends what NextElement cuts off.
func AppendElement(dst, element []byte) []byte {
	if element == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(element))), element...)
}

// AppendCollection appends the collection that Elements would split into items.
func AppendCollection(dst []byte, items [][]byte, t Type) []byte {
	count := len(items)
	if t.Kind == Map {
		count /= 2
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(count))
	for _, item := range items {
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(item))), item...)
	}
	return dst
}
