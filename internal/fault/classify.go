package fault

import (
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/internal/server"
)

// Classify sorts an error that a server sent, given its code and the server's
// own message. While the kind is unknown, YCQL's errors are known by their text.
func Classify(code int, message string, kind server.Kind) Class {
	switch code {
	case CodeUnavailable, CodeBootstrapping, CodeUnprepared:
		return Rejected
	case CodeOverloaded:
		return Overloaded
	case CodeServer, CodeTruncate, CodeWriteTimeout, CodeReadTimeout, CodeReadFailure,
		CodeWriteFailure, CodeCDCWriteFailure, CodeCASWriteUnknown:
		return Unclear
	case CodeInvalid:
		if kind != server.Cassandra {
			return classifyInvalid(message)
		}
	}
	return Permanent
}

// StaleMetadata reports whether an error of that code and class is YCQL's answer
// when a tablet has a newer schema. A single statement was then not applied, but
// other tablets may have applied their part of a batch.
func StaleMetadata(code int, class Class) bool { return code == CodeInvalid && class == Rejected }

// What YCQL says after "Execution Error." when a tablet could not serve a request.
var tabletTrouble = []string{
	"passed its deadline", "timed out", "not the leader", "valid lease", "leader not ready",
	"shutting down", "service unavailable", "network error",
}

// classifyInvalid finds the transient failures that YCQL reports as invalid requests.
func classifyInvalid(message string) Class {
	// The statement is echoed from the second line on, and may hold any text.
	reason, _, _ := strings.Cut(message, "\n")
	reason = strings.ToLower(reason)
	says := func(phrase string) bool { return strings.Contains(reason, phrase) }
	switch {
	case strings.HasPrefix(reason, "query failed to execute due to stale metadata cache"):
		return Rejected
	case !strings.HasPrefix(reason, "execution error."), says("was not satisfied"), says("duplicate value disallowed"):
		return Permanent
	case slices.ContainsFunc(tabletTrouble, says):
		return Unclear
	}
	return Permanent
}
