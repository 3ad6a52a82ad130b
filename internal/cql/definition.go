package cql

// Object is the kind of thing that a CREATE, ALTER or DROP names.
type Object uint8

// The kinds of schema object.
const (
	KeyspaceObject Object = iota + 1
	TableObject
	TypeObject
	IndexObject
	ViewObject
)

// Definition is what a CREATE, ALTER or DROP declares. Statement.Table repeats
// Name, except that it is the base table in CREATE INDEX and zero for a keyspace.
type Definition struct {
	Object Object
	// Name is the object's. A keyspace's is in Name.Name; an unnamed index has none.
	Name Name
	// Base is the table of a new index or view. The view's selectors and the
	// WHERE clause of either are in the Statement.
	Base                  Name
	IfExists, IfNotExists bool

	// Columns are the columns or fields that CREATE declares or ALTER adds.
	Columns []ColumnDefinition
	// Altered are the columns whose type or mask ALTER changes. A change of mask leaves Type zero.
	Altered []ColumnDefinition
	Dropped []string
	Renamed []Rename
	// IfColumn is set by IF EXISTS or IF NOT EXISTS on the columns or fields of an ALTER.
	IfColumn bool

	PartitionKey, Clustering []string
	// Order names the columns of CLUSTERING ORDER BY.
	Order []string
	// Options are the WITH properties, without CLUSTERING ORDER and COMPACT STORAGE.
	Options []Option

	// The rest describes a new index.

	Targets []IndexTarget
	Include []string // YCQL's INCLUDE or COVERING
	Unique  bool
	Custom  bool
	Using   string // the class, or a short name such as "sai"

	unqualifiedTypes []int // offsets of the UDT names that have no keyspace
}

// ColumnDefinition declares a column of a table or a field of a type.
type ColumnDefinition struct {
	Span   Span
	Name   string
	Type   Type // a UDT has only its name
	Static bool
	Masked bool
}

// Rename is one pair of ALTER ... RENAME.
type Rename struct{ From, To string }

// Option is one WITH property. Strings are without their quotes.
type Option struct {
	Span    Span
	Name    string
	Value   string            // of a constant or a word
	Entries map[string]string // of a map
}

// IndexTarget is one indexed column.
type IndexTarget struct {
	Span     Span
	Column   string
	Function string // "keys", "values", "entries", "full" or empty
	JSONPath bool
	Hash     bool // in the inner parentheses of a YCQL index, or else the first target
}

// Option returns the WITH property of that name.
func (d *Definition) Option(name string) (Option, bool) {
	for _, option := range d.Options {
		if option.Name == name {
			return option, true
		}
	}
	return Option{}, false
}
