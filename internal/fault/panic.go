package fault

import "fmt"

// PanicError is a panic in the driver, or in a Marshaler or Unmarshaler that it called.
type PanicError struct{ Value any }

func (e *PanicError) Error() string {
	return fmt.Sprintf("cqlguard: the driver panicked, most likely on a value that does not fit its column: %v", e.Value)
}

// Recover, when deferred, turns a panic into an error.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{value}
	}
}
