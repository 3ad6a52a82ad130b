package codec

import (
	"reflect"

	"github.com/gocql/gocql"
)

// YCQL sends jsonb as JSON text under a type id that gocql does not know, and
// that the fork knows only in part. Both are told that it is a varchar.

// typeJSONB is YCQL's; only the fork names it.
const typeJSONB gocql.Type = 0x0080

// jsonbAsText returns the type by which to convert a value. A value that
// converts itself, by implementing Codec, is shown the real one.
func jsonbAsText[Codec any](info gocql.TypeInfo, value any) gocql.TypeInfo {
	if info.Type() != typeJSONB {
		return info
	}
	for t := reflect.TypeOf(value); t != nil; t = t.Elem() {
		if t.Implements(reflect.TypeFor[Codec]()) {
			return info
		}
		if t.Kind() != reflect.Pointer {
			break
		}
	}
	return gocql.NewNativeType(info.Version(), gocql.TypeVarchar, "")
}
