package testcluster

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const roleEnv = "TESTCLUSTER_TEST_ROLE"

// roles are what the test binary can do as a child. Each returns a line for the parent.
var roles = map[string]func() (string, error){
	"user": func() (string, error) {
		c, err := Join(context.Background(), Options{Nodes: 1})
		if err != nil {
			return "", err
		}
		keepAlive = append(keepAlive, c)
		return c.LogFile(0), nil
	},
	"owner": func() (string, error) {
		slot, err := cacheDir("private")
		if err != nil {
			return "", err
		}
		w, err := newWorkspace(slot)
		if err != nil {
			return "", err
		}
		keepAlive = append(keepAlive, w)
		log := filepath.Join(w.dir, "log")
		p, err := w.start(log, "sh", "-c", `echo started; exec tail -f "$0" >/dev/null`, log)
		if err != nil {
			return "", err
		}
		err = await(context.Background(), io.Discard, "Starting", func() (bool, error) { return tail(log) == "started", nil })
		if err != nil {
			return "", err
		}
		return log, p.freeze()
	},
}

// keepAlive stops the garbage collector from closing a role's files.
var keepAlive []any

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleEnv)]
	if role == nil {
		os.Exit(m.Run())
	}
	line, err := role()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(line)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startChild returns the child's line, and a function that sends SIGKILL to its
// whole process group.
func startChild(t *testing.T, role string) (line string, kill func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), roleEnv+"="+role)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	line, err = bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line), func() {
		check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait()
	}
}

// isolateCache gives the test and its children an empty cache folder, with a space
// in its path.
func isolateCache(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "my cache")
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("HOME", dir)
	t.Setenv(HostsEnv, "")
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// anyProcessUses reports whether some command line mentions dir.
func anyProcessUses(t *testing.T, dir string) bool {
	t.Helper()
	out, err := exec.Command("ps", "-A", "-ww", "-o", "args").Output()
	check(t, err)
	return strings.Contains(string(out), dir)
}

func awaitGone(t *testing.T, cache, logFile string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	check(t, await(ctx, io.Discard, "Waiting for the processes and data to go", func() (bool, error) {
		_, err := os.Stat(filepath.Dir(logFile))
		return os.IsNotExist(err) && !anyProcessUses(t, cache), nil
	}))
}

func TestProcessesShareAClusterThatEndsWithTheLast(t *testing.T) {
	skipIfShort(t)
	inst, err := install(t.Context(), t.Output())
	check(t, err)
	cache := isolateCache(t)
	jars, err := cacheDir("jars")
	check(t, err)
	check(t, os.Symlink(inst.Lib, filepath.Join(jars, "lib")))

	logFile, killFirst := startChild(t, "user")
	secondLogFile, killSecond := startChild(t, "user")
	if secondLogFile != logFile {
		t.Fatalf("two users got different nodes: %s and %s", logFile, secondLogFile)
	}

	killFirst()
	time.Sleep(grace + 2*time.Second)
	if !anyProcessUses(t, cache) {
		t.Fatal("the cluster stopped while it had a user")
	}
	c, err := Join(t.Context(), Options{Nodes: 1})
	check(t, err)
	if c.LogFile(0) != logFile {
		t.Errorf("the cluster did not outlive the user that started it")
	}
	if c.Kill(0) == nil {
		t.Error("a node of a shared cluster was killed")
	}
	check(t, probe(t.Context(), c.endpoint, 0, true))
	check(t, c.Close())

	killSecond()
	awaitGone(t, cache, logFile)
	slot, err := cacheDir("shared-1")
	check(t, err)
	check(t, await(t.Context(), io.Discard, "Waiting for the supervisor", func() (bool, error) {
		alive, err := supervised(slot)
		return !alive, err
	}))
}

// A supervisor and the user of a private cluster both hold their nodes in this way.
func TestFrozenProcessAndItsDataEndWithAKilledOwner(t *testing.T) {
	cache := isolateCache(t)
	logFile, kill := startChild(t, "owner")
	if !anyProcessUses(t, cache) {
		t.Fatal("the process is not running")
	}
	kill()
	awaitGone(t, cache, logFile)
}
