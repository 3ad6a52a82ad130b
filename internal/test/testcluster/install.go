package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// pom takes the version of Cassandra.
const pom = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>cqlguard</groupId>
  <artifactId>testcluster</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.cassandra</groupId>
      <artifactId>cassandra-all</artifactId>
      <version>%s</version>
    </dependency>
  </dependencies>
</project>
`

const (
	javaAdvice  = "install it (apt install openjdk-%[1]d-jre-headless, or brew install openjdk@%[1]d) and point %[2]s at it, or set " + HostsEnv + " to use an existing cluster"
	mavenAdvice = "install it (apt install maven, or brew install maven), or set " + HostsEnv + " to use an existing cluster"
)

// An installation is what it takes to run a node.
type installation struct {
	Release release
	Java    string // the executable
	Lib     string // the folder of jars
}

func install(ctx context.Context, progress io.Writer) (installation, error) {
	chosen, err := chosenRelease()
	if err != nil {
		return installation{}, err
	}
	java, err := findJava(ctx, chosen)
	if err != nil {
		return installation{}, err
	}
	lib, err := fetch(ctx, chosen, progress)
	return installation{Release: chosen, Java: java, Lib: lib}, err
}

// cacheDir makes and returns a folder in the user's cache. Each release has its own.
func cacheDir(name string) (string, error) {
	chosen, err := chosenRelease()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "cqlguard", "cassandra-"+chosen.Version, name)
	return dir, os.MkdirAll(dir, 0o700)
}

func findJava(ctx context.Context, r release) (string, error) {
	java := "java"
	if home := os.Getenv(r.JavaEnv); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	cmd := exec.CommandContext(ctx, java, "-version")
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	need := fmt.Sprintf("running Cassandra %s needs Java %d", r.Version, r.Java)
	advice := fmt.Sprintf(javaAdvice, r.Java, r.JavaEnv)
	if err != nil {
		return "", fmt.Errorf("%s: %s: %s", need, advice, err.Error())
	}
	if !bytes.Contains(out, fmt.Appendf(nil, `version "%d`, r.Java)) {
		found, _, _ := bytes.Cut(out, []byte("\n"))
		return "", fmt.Errorf("%s, but %s is %s: %s", need, cmd.Path, found, advice)
	}
	return filepath.Abs(cmd.Path)
}

// fetch returns the folder of Cassandra's jars, which appears whole or not at all.
func fetch(ctx context.Context, r release, progress io.Writer) (lib string, err error) {
	dir, err := cacheDir("jars")
	if err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "fetch.lock"))
	if err := await(ctx, progress, "Waiting for another process to fetch Cassandra", lock.TryLock); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	lib = filepath.Join(dir, "lib")
	if _, err := os.Stat(lib); err == nil {
		return lib, nil
	}

	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return "", fmt.Errorf("fetching Cassandra needs Maven: %s: %w", mavenAdvice, err)
	}
	w, err := newWorkspace(dir)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	if err := os.WriteFile(filepath.Join(w.dir, "pom.xml"), fmt.Appendf(nil, pom, r.Version), 0o600); err != nil {
		return "", err
	}
	maven, err := w.start(filepath.Join(w.dir, "maven.log"), mvn, "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory=lib")
	if err != nil {
		return "", err
	}
	activity := fmt.Sprintf("Fetching Apache Cassandra %s with Maven, about 70 MB, into %s", r.Version, dir)
	if err := await(ctx, progress, activity, func() (bool, error) { return !maven.running(), nil }); err != nil {
		return "", err
	}
	if maven.status.ExitStatus() != 0 {
		return "", maven.failure("Maven")
	}
	return lib, os.Rename(filepath.Join(w.dir, "lib"), lib)
}
