package adapter

// This file holds what differs between the drivers. Upstream's package has its own.

const driverName = "yugabyte/gocql"

var preparedBlocks = map[string][]string{"begin": {"batch", "transaction", "commit"}, "start": {"batch", "transaction", "commit"}}
