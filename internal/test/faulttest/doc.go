// Package faulttest holds the tests of breakers, retries and recovery.
package faulttest
