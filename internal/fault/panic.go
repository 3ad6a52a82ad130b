package fault

import "fmt"

// PanicError is a panic in the driver, or in code of the caller's that it ran, such as a Marshaler or a policy.
type PanicError struct{ Value any }

func (e *PanicError) Error() string {
	return fmt.Sprintf("cqlguard: the driver, or a callback that it ran, panicked: %v", e.Value)
}

// Recover, when deferred, turns a panic into an error.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{value}
	}
}
