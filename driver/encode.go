package driver

import (
	"encoding/binary"
	"math"
	"time"
)

// appendCommon appends the driver's bytes for the commonest values, or returns
// nil for any other. The driver allocates for each value and twice for each
// element, which would be most of the cost of a batch or of a collection's change.
func appendCommon(data []byte, info TypeInfo, value any) []byte {
	if collection, ok := info.(CollectionType); ok {
		return appendCollection(data, collection, value)
	}
	switch v := value.(type) {
	case string:
		return appendString(data, v, info.Type())
	case int:
		return appendInteger(data, v, info.Type())
	case int64:
		return appendInteger(data, v, info.Type())
	case UUID:
		return appendUUID(data, v, info.Type())
	case time.Time:
		if info.Type() == TypeTimestamp && !v.IsZero() {
			return binary.BigEndian.AppendUint64(data, uint64(v.UnixMilli()))
		}
	case float64:
		if info.Type() == TypeDouble {
			return binary.BigEndian.AppendUint64(data, math.Float64bits(v))
		}
	}
	return nil
}

func appendCollection(data []byte, as CollectionType, value any) []byte {
	if as.Version() < 3 { // lengths were shorter before
		return nil
	}
	if as.Type() != TypeMap {
		switch v := value.(type) {
		case []string:
			return appendSlice(data, v, as.Elem.Type(), appendString)
		case []int:
			return appendSlice(data, v, as.Elem.Type(), appendInteger)
		case []int64:
			return appendSlice(data, v, as.Elem.Type(), appendInteger)
		case []UUID:
			return appendSlice(data, v, as.Elem.Type(), appendUUID)
		}
		return nil
	}
	switch v := value.(type) {
	case map[string]string:
		return appendMap(data, v, as, appendString)
	case map[string]int:
		return appendMap(data, v, as, appendInteger)
	case map[string]int64:
		return appendMap(data, v, as, appendInteger)
	}
	return nil
}

// appender appends a value, or returns nil to leave it to the driver.
type appender[T any] func(data []byte, value T, as Type) []byte

func (add appender[T]) withLength(data []byte, value T, as Type) []byte {
	at := len(data)
	if data = add(append(data, 0, 0, 0, 0), value, as); data != nil {
		binary.BigEndian.PutUint32(data[at:], uint32(len(data)-at-4))
	}
	return data
}

func appendSlice[T any](data []byte, elements []T, as Type, add appender[T]) []byte {
	if elements == nil {
		return nil
	}
	data = binary.BigEndian.AppendUint32(data, uint32(len(elements)))
	for _, element := range elements {
		if data = add.withLength(data, element, as); data == nil {
			return nil
		}
	}
	return data
}

func appendMap[T any](data []byte, entries map[string]T, as CollectionType, add appender[T]) []byte {
	keyType, valueType := as.Key.Type(), as.Elem.Type()
	if entries == nil || !isText(keyType) {
		return nil
	}
	data = binary.BigEndian.AppendUint32(data, uint32(len(entries)))
	for key, value := range entries {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(key))), key...)
		if data = add.withLength(data, value, valueType); data == nil {
			return nil
		}
	}
	return data
}

func isText(t Type) bool { return t == TypeVarchar || t == TypeText || t == TypeAscii }

func appendString(data []byte, s string, as Type) []byte {
	if !isText(as) {
		return nil
	}
	return append(data, s...)
}

func appendInteger[T int | int64](data []byte, n T, as Type) []byte {
	switch {
	case as == TypeBigInt:
		return binary.BigEndian.AppendUint64(data, uint64(n))
	case as == TypeInt && n >= math.MinInt32 && n <= math.MaxInt32:
		return binary.BigEndian.AppendUint32(data, uint32(n))
	}
	return nil
}

func appendUUID(data []byte, id UUID, as Type) []byte {
	if as != TypeUUID && as != TypeTimeUUID {
		return nil
	}
	return append(data, id[:]...)
}
