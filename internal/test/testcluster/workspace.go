package testcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// tether becomes the command in its arguments, after forking a watcher that waits
// for the end of the pipe on descriptor 3, kills the command and removes the folder
// in $0. The kernel closes the pipe however its owner dies. The watcher stays in the
// command's process group, so that the process id cannot be reused before then.
const tether = `(read _ <&3; kill -9 $$; sleep 1; rm -rf "$0") >/dev/null 2>&1 &
exec "$@" 3<&-`

// A workspace is a temporary folder and the processes that work in it. Neither
// outlives this process. It is not safe for concurrent use.
type workspace struct {
	dir           string
	watched, held *os.File // the two ends of the tether's pipe
	processes     []*process
}

// newWorkspace makes a workspace in parent, which the caller must have locked: it
// also removes those that a power cut left there.
func newWorkspace(parent string) (*workspace, error) {
	const namePrefix = "work-"
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) {
			if err := os.RemoveAll(filepath.Join(parent, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	w := new(workspace)
	w.dir, err = os.MkdirTemp(parent, namePrefix)
	if err != nil {
		return nil, err
	}
	w.watched, w.held, err = os.Pipe()
	if err != nil {
		return nil, errors.Join(err, os.Remove(w.dir))
	}
	return w, nil
}

// start runs a command in the workspace and appends its output to logFile.
func (w *workspace) start(logFile string, command ...string) (*process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command("/bin/sh", append([]string{"-c", tether, w.dir}, command...)...)
	cmd.Dir = w.dir
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{w.watched}
	// In a session of its own, the watcher survives a signal to our process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{pid: cmd.Process.Pid, logFile: logFile}
	w.processes = append(w.processes, p)
	return p, cmd.Process.Release()
}

func (w *workspace) close() error {
	var errs []error
	for _, p := range w.processes {
		// The group is the process and its watcher; it may be empty by now.
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		errs = append(errs, p.kill())
	}
	return errors.Join(append(errs, os.RemoveAll(w.dir), w.held.Close(), w.watched.Close())...)
}

// A process is a child that is polled rather than waited for, so that a running
// cluster needs no goroutine that a leak check would find.
type process struct {
	pid            int
	logFile        string
	status         syscall.WaitStatus
	exited         bool
	killed, frozen bool // on purpose
}

var errNotRunning = errors.New("not running")

func (p *process) wait(options int) error {
	for !p.exited {
		pid, err := syscall.Wait4(p.pid, &p.status, options, nil)
		if !errors.Is(err, syscall.EINTR) {
			p.exited = pid == p.pid && (p.status.Exited() || p.status.Signaled())
			return err
		}
	}
	return nil
}

func (p *process) running() bool { return p.wait(syscall.WNOHANG) == nil && !p.exited }

func (p *process) signal(sig syscall.Signal) error {
	if !p.running() {
		return errNotRunning
	}
	return syscall.Kill(p.pid, sig)
}

func (p *process) kill() error {
	p.killed = true
	if err := p.signal(syscall.SIGKILL); err != nil && !errors.Is(err, errNotRunning) {
		return err
	}
	return p.wait(0)
}

func (p *process) freeze() error {
	// A process that is already stopped would not report stopping again.
	if err := p.signal(syscall.SIGSTOP); err != nil || p.frozen {
		return err
	}
	p.frozen = true
	return p.wait(syscall.WUNTRACED)
}

func (p *process) thaw() error {
	p.frozen = false
	return p.signal(syscall.SIGCONT)
}

// failure describes an exit. It quotes the log, which goes with the workspace.
func (p *process) failure(name string) error {
	how := fmt.Sprintf("status %d", p.status.ExitStatus())
	if p.status.Signaled() {
		how = fmt.Sprintf("signal %q", p.status.Signal())
	}
	return fmt.Errorf("%s ended with %s; its log ends:\n%s", name, how, tail(p.logFile))
}

func tail(file string) string {
	const lines = 30
	data, err := os.ReadFile(file)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
