package scan

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Row is one row. It is valid until the callback or loop body returns, can be
// read once, and is not safe for concurrent use.
type Row struct {
	columns transport.Columns
	cells   transport.Row
	read    bool
	err     error // of decoding, which ends the scan
	given   []any

	// What is worked out once for each page.
	names      []string
	structType reflect.Type
	fields     [][]int
	types      []reflect.Type
	dest       []any
}

// Columns returns a name for each destination of Scan. As in gocql, a tuple t
// has one for each element: t[0], t[1]. The caller must not modify the slice.
func (r *Row) Columns() []string {
	if r.names == nil {
		r.names = r.columns.Names()
		r.dest = make([]any, len(r.names))
	}
	return r.names
}

// Scan copies the row into dest as gocql does, skipping columns whose dest is nil.
// A value that does not fit its destination ends the scan.
func (r *Row) Scan(dest ...any) error {
	if r.read {
		return errRowRead
	}
	r.read = true
	r.given = append(r.given[:0], dest...) // or dest would be allocated for each row
	r.err = r.decode()
	return r.err
}

var errRowRead = errors.New("scan: the row has already been read")

func (r *Row) decode() (err error) {
	defer fault.Recover(&err)
	return r.columns.Decode(r.cells, r.given)
}

// ScanStruct copies the row into the struct that dest points to. A column goes
// to the exported field whose cql or db tag names it, or else whose name equals
// it but for letter case, underscores and punctuation: TTLBody takes ttl(body). A
// column without a field is an error.
func (r *Row) ScanStruct(dest any) error {
	pointer := reflect.ValueOf(dest)
	if pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct {
		return fmt.Errorf("scan: ScanStruct needs a pointer to a struct, and got %T or a nil one", dest)
	}
	target := pointer.Elem()
	if target.Type() != r.structType {
		fields, err := fieldsFor(target.Type(), r.Columns())
		if err != nil {
			return err
		}
		r.structType, r.fields = target.Type(), fields
	}
	for i, index := range r.fields {
		field, err := target.FieldByIndexErr(index)
		if err != nil {
			return fmt.Errorf("scan: the column %s: %w", r.names[i], err)
		}
		r.dest[i] = field.Addr().Interface()
	}
	return r.Scan(r.dest...)
}

var punctuation = strings.NewReplacer("_", "", "(", "", ")", "", ", ", "")

func fieldsFor(t reflect.Type, columns []string) ([][]int, error) {
	loosely := func(name string) string { return strings.ToLower(punctuation.Replace(name)) }
	tagged, named := map[string][]int{}, map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		tag, ok := field.Tag.Lookup("cql")
		if !ok {
			tag = field.Tag.Get("db")
		}
		tag, _, _ = strings.Cut(tag, ",")
		switch {
		case !field.IsExported():
		case tag != "":
			tagged[tag] = field.Index
		default:
			named[loosely(field.Name)] = field.Index
		}
	}
	fields := make([][]int, len(columns))
	for i, column := range columns {
		fields[i] = tagged[column]
		if fields[i] != nil {
			continue
		}
		fields[i] = named[loosely(column)]
		if fields[i] == nil {
			return nil, fmt.Errorf("scan: %v has no field for the column %s: add one, or list the columns in Config.Columns", t, column)
		}
		delete(named, loosely(column)) // or a like-named column would overwrite it
	}
	return fields, nil
}

// Map returns the row by column name, in the types that gocql's MapScan gives,
// but with nil for a null.
func (r *Row) Map() (map[string]any, error) {
	values, err := r.values()
	if err != nil {
		return nil, err
	}
	byName := make(map[string]any, len(values))
	for i, name := range r.Columns() {
		byName[name] = values[i]
	}
	return byName, nil
}

func (r *Row) values() ([]any, error) {
	names := r.Columns()
	if r.types == nil {
		values, err := r.columns.NewValues()
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			r.types = append(r.types, reflect.TypeOf(value))
		}
	}
	for i, t := range r.types {
		r.dest[i] = reflect.New(t).Interface()
	}
	if err := r.Scan(r.dest...); err != nil {
		return nil, err
	}
	values := make([]any, len(names))
	for i := range names {
		if pointer := reflect.ValueOf(r.dest[i]).Elem(); !pointer.IsNil() {
			values[i] = pointer.Elem().Interface()
		}
	}
	return values, nil
}
