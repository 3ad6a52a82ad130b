package cql

// ReadsClock reports whether s calls a function, such as now(), whose answer
// may come from the server's clock. For a batch, ask each of its children.
func (s *Statement) ReadsClock() bool { return s.readsClock }
