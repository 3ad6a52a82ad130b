// Package driver is github.com/gocql/gocql v1.7.0 with best practice built in.
// Change one import:
//
//	import gocql "github.com/cqlguard/cqlguard/driver"
//
// Every name keeps gocql's signature and meaning, and errors come back
// unwrapped. Under default settings nothing that is stored or returned changes,
// except that a value which gocql would garble is right or gives a [*ValueError].
// What does change is how requests travel: sessions with equal settings share
// connections, literals become markers of one prepared statement, each request
// goes to a replica, and what a developer should fix is logged through log/slog.
//
// ClusterConfig.Policy configures all of it; see package
// [github.com/cqlguard/cqlguard/guard]. [Raw] gives a real gocql session to
// libraries that demand one.
package driver

//go:generate go run ../internal/facadegen
