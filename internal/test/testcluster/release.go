package testcluster

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// VersionEnv is the environment variable that chooses the Cassandra to run: 5.0,
// which is the default, or 4.1. Beside CQLGUARD_HOSTS it says what that cluster runs.
const VersionEnv = "CQLGUARD_CASSANDRA"

// A release is a version of Cassandra that this package can run.
type release struct {
	Version string // on Maven Central
	Java    int    // the major version that it needs
	JavaEnv string // the environment variable that names the home of that Java
	Agent   string // the jar that measures objects
}

var (
	cassandra50 = release{Version: "5.0.9", Java: 17, JavaEnv: "JAVA_HOME", Agent: "jamm-0.4.0.jar"}
	cassandra41 = release{Version: "4.1.10", Java: 11, JavaEnv: "CQLGUARD_JAVA11_HOME", Agent: "jamm-0.3.2.jar"}
)

func chosenRelease() (release, error) {
	switch name := cmp.Or(strings.TrimSpace(os.Getenv(VersionEnv)), "5.0"); name {
	case "5.0", cassandra50.Version:
		return cassandra50, nil
	case "4.1", cassandra41.Version:
		return cassandra41, nil
	default:
		return release{}, fmt.Errorf("%s is %q, and must be 5.0 or 4.1", VersionEnv, name)
	}
}

// Is41 reports whether CQLGUARD_CASSANDRA asks for Cassandra 4.1.
func Is41() bool {
	chosen, _ := chosenRelease() // starting a cluster reports the error
	return chosen == cassandra41
}
