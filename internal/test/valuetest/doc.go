// Package valuetest crosses every CQL type with the Go types that can stand for
// it, and has the real Cassandra judge what was stored. Run it with -seed N for other nestings.
package valuetest
