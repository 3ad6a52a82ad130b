package testcluster

import (
	"os"
	"path/filepath"
	"testing"
)

func TestChoiceOfVersion(t *testing.T) {
	for value, want := range map[string]release{"": cassandra50, "5.0": cassandra50, "4.1": cassandra41, " 4.1.10\r": cassandra41} {
		t.Setenv(VersionEnv, value)
		if got, err := chosenRelease(); got != want || err != nil || Is41() != (want == cassandra41) {
			t.Errorf("%q chose %v, want %v: %v", value, got, want, err)
		}
	}

	isolateCache(t)
	t.Setenv(VersionEnv, "3.11")
	_, err := Join(t.Context(), Options{})
	wantError(t, err, `CQLGUARD_CASSANDRA is "3.11", and must be 5.0 or 4.1`)
}

func TestCassandra41AsksForItsOwnJava(t *testing.T) {
	isolateCache(t)
	home := t.TempDir()
	t.Setenv(VersionEnv, "4.1")
	t.Setenv("CQLGUARD_JAVA11_HOME", home)
	_, err := Start(t.Context(), Options{})
	wantError(t, err, "Cassandra 4.1.10 needs Java 11: install it")

	check(t, os.Mkdir(filepath.Join(home, "bin"), 0o700))
	check(t, os.WriteFile(filepath.Join(home, "bin", "java"), []byte("#!/bin/sh\necho 'openjdk version \"17.0.2\"'\n"), 0o700))
	_, err = Start(t.Context(), Options{})
	wantError(t, err, `is openjdk version "17.0.2"`)
	wantError(t, err, "point CQLGUARD_JAVA11_HOME at it")
}
