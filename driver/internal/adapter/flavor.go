package adapter

// This file holds what differs between the drivers. The fork's package has its own.

const driverName = "gocql"

var preparedBlocks = map[string][]string{"begin": {"batch"}}
