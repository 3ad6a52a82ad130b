package guard

import "fmt"

// PanicError is returned in place of a panic in the driver, or in code of the
// caller's that the driver ran, such as a Marshaler or a policy.
type PanicError struct {
	Value any // what was passed to panic
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("cqlguard: the driver, or a callback that it ran, panicked: %v", e.Value)
}
