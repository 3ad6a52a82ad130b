package testkit

import "go.uber.org/goleak"

// DriverLeaks has goleak pass over the goroutines that the drivers themselves
// leave behind: one sleeps for ten seconds after a node has come back, and one
// waits up to a minute for schema agreement after a keyspace has changed.
func DriverLeaks() []goleak.Option {
	var options []goleak.Option
	for _, driver := range []string{"github.com/gocql/gocql", "github.com/yugabyte/gocql"} {
		for _, method := range []string{"handleNodeUp", "handleKeyspaceChange"} {
			options = append(options, goleak.IgnoreAnyFunction(driver+".(*Session)."+method))
		}
	}
	return options
}
