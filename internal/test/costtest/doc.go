// Package costtest counts the requests and the time that cqlguard adds to a caller's own, on a fake cluster.
package costtest
