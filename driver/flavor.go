package driver

// This file holds what differs between the drivers; yugabyte/flavor.go is its twin.

// ExecutableQuery is what a host policy is told about a [Query] or [Batch].
type ExecutableQuery interface {
	GetRoutingKey() ([]byte, error)
	Keyspace() string
	Table() string
	IsIdempotent() bool
	RetryableQuery
}
