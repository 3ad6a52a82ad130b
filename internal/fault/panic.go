package fault

import "github.com/cqlguard/cqlguard/guard"

// Recover, when deferred, turns a panic into a [*guard.PanicError].
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &guard.PanicError{Value: value}
	}
}
