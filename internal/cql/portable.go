package cql

import "strings"

// Portable reports whether YCQL derives from a literal the same bytes as
// Cassandra, given that Encode takes it for type t. It allows only the forms for
// which YugabyteDB's source shows that. For example, YCQL rounds a double twice,
// and reads the offset -0800 as +0800.
func Portable(term *Term, t Type) bool {
	switch t.Kind {
	case Bool, Blob, UUID, TimeUUID:
		return true
	case TinyInt, SmallInt, Int, BigInt, Counter:
		return isPlainInteger(term)
	case Text, JSONB, Date, Time:
		return isPlainString(term)
	case Timestamp:
		return isPlainInteger(term) || isPlainString(term) && endsInUTC(term.Source)
	case List, SetOf, Map:
		for i, item := range term.Items {
			if !Portable(item, t.Args[i%len(t.Args)]) {
				return false
			}
		}
		return true
	}
	return false
}

// isPlainInteger leaves out leading zeros and -0.
func isPlainInteger(term *Term) bool {
	return term.Kind == Integer && (term.Source == "0" || strings.TrimPrefix(term.Source, "-")[0] != '0')
}

// isPlainString leaves out $$ quotes, and a NUL, at which YCQL would end the string.
func isPlainString(term *Term) bool {
	return term.Kind == String && term.Source[0] == '\'' && strings.IndexByte(term.Source, 0) < 0
}

func endsInUTC(quoted string) bool {
	return strings.HasSuffix(quoted, "Z'") || strings.HasSuffix(quoted, "+0000'") || strings.HasSuffix(quoted, "+00:00'")
}
