package standin

import "fmt"

// Error is an ERROR response. Codes with a body of their own, such as
// Unavailable and the timeouts, are not for use here: YCQL never sends them.
type Error struct {
	Code    int
	Message string

	unpreparedID string
}

func (e *Error) Error() string { return e.Message }

// Errors of a real cluster, for faults.
var (
	// ErrLeaderChange is transient, although its code says "invalid request".
	ErrLeaderChange = qlError(-300, "Write(tablet: 9106cb6d, num_ops: 1, num_attempts: 76) passed its deadline 32.4s (passed: 60.0s): Not the leader (tablet server error 15)")
	// ErrUnavailable is Cassandra's, for testing what follows it. YCQL never sends it.
	ErrUnavailable = &Error{Code: 0x1000}
	// ErrOverloaded has no message, as may happen.
	ErrOverloaded = &Error{Code: 0x1001}
	// ErrRestartRead ends a later page of a transactional table.
	ErrRestartRead = &Error{Code: 0x0000, Message: "Restart read required at: { read: 1 }"}
	// ErrUnauthorized is permanent.
	ErrUnauthorized = qlError(unauthorized, "User has no permission on this table or any of its parents")
)

var errStaleMetadata = &Error{Code: 0x2200, Message: "Query failed to execute due to stale metadata cache"}

// YCQL's own error numbers.
const (
	unauthorized     = -4
	syntaxError      = -11
	invalidStatement = -12
	notSupported     = -14
	undefinedColumn  = -203
	incomparable     = -209
	typeMismatch     = -201
	invalidCall      = -214
	executionError   = -300
	objectNotFound   = -301
	invalidArguments = -304
	duplicateObject  = -202
)

var errorTitles = map[int]string{
	unauthorized: "Unauthorized", syntaxError: "Invalid SQL Statement", invalidStatement: "Invalid CQL Statement",
	notSupported: "Feature Not Supported", undefinedColumn: "Undefined Column", incomparable: "Incomparable Datatypes",
	typeMismatch: "Datatype Mismatch", invalidCall: "Invalid Function Call", executionError: "Execution Error",
	objectNotFound: "Object Not Found", invalidArguments: "Invalid Arguments", duplicateObject: "Duplicate Object",
}

func qlError(number int, format string, args ...any) *Error {
	code := 0x2200
	switch {
	case number == unauthorized:
		code = 0x2100
	case number > -200:
		code = 0x2000
	}
	return &Error{Code: code, Message: fmt.Sprintf("%s. %s\n (ql error %d)", errorTitles[number], fmt.Sprintf(format, args...), number)}
}

// lacks refuses what a real server may well accept.
func lacks(what string) *Error {
	return qlError(notSupported, "The stand-in does not support %s", what)
}

func protocolError(message string) *Error { return &Error{Code: 0x000A, Message: message} }
