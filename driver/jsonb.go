package driver

import (
	"slices"

	"github.com/cqlguard/cqlguard/driver/internal/codec"
	"github.com/cqlguard/cqlguard/internal/cql"
)

func isJSONB(column ColumnInfo) bool { return codec.Type(column.TypeInfo).Kind == cql.JSONB }

// mayBeJSONB has the driver hand a value or a destination to package codec.
type mayBeJSONB struct{ value any }

func (v mayBeJSONB) MarshalCQL(info TypeInfo) ([]byte, error) {
	encoded, err := codec.Marshal(info, v.value)
	return encoded.Bytes, err
}

func (v mayBeJSONB) UnmarshalCQL(info TypeInfo, data []byte) error {
	return codec.Unmarshal(info, data, v.value)
}

// wrapJSONB wraps the values or destinations of jsonb columns.
func wrapJSONB(columns []ColumnInfo, values []any, wrap func(any) any) []any {
	if len(columns) != len(values) || !slices.ContainsFunc(columns, isJSONB) {
		return values
	}
	wrapped := slices.Clone(values)
	for i, value := range values {
		if isJSONB(columns[i]) {
			wrapped[i] = wrap(value)
		}
	}
	return wrapped
}

func wrapDest(dest any) any {
	if dest == nil { // the column is skipped
		return nil
	}
	return mayBeJSONB{dest}
}

// wrapAnyJSONB is wrapJSONB for a YCQL result whose columns are not yet known.
func wrapAnyJSONB(dest []any) []any {
	wrapped := make([]any, len(dest))
	for i, d := range dest {
		wrapped[i] = wrapDest(d)
	}
	return wrapped
}

// jsonbRowData is RowData with a string for each jsonb column. YCQL has no tuples to expand.
func jsonbRowData(columns []ColumnInfo) (row RowData, err error) {
	for _, column := range columns {
		value, err := codec.NewValue(column.TypeInfo)
		if err != nil {
			return RowData{}, err
		}
		row.Columns, row.Values = append(row.Columns, column.Name), append(row.Values, value)
	}
	return row, nil
}
