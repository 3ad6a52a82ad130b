package check

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cqlguard/cqlguard/guard"
)

const (
	// The path is polled rather than the file watched, which also follows a swapped symlink.
	pollInterval = 250 * time.Millisecond
	// A file that has shrunk may be half written, and must stay as it is for this long.
	shrunkDelay  = 3 * time.Second
	maxIdleFiles = 16
	// maxRead is enough for guard.Parse to see that a file is too large.
	maxRead = 2 << 20
)

// files holds each policy file once. An idle one stays, so that a service which
// opens a session per request also keeps its last good policy.
var files = struct {
	sync.Mutex
	byPath map[string]*policyFile
}{byPath: map[string]*policyFile{}}

type policyFile struct {
	path     string
	settings atomic.Pointer[Settings]
	users    atomic.Int64

	mu       sync.Mutex
	logger   *slog.Logger // the latest user's
	timer    *time.Timer
	applied  reading // the last one compiled, whether or not it was good
	latest   reading
	goodSize int // of the content that is in force
}

// reading is a file's content, or why it has none.
type reading struct {
	data []byte
	err  error
	// since is the earliest time at which the file is known to have had this content.
	since time.Time
	// settled is set if the file was old enough that another write would change its time.
	settled os.FileInfo
}

// holds reports whether a stat shows the reading to be current, which is quicker than a read.
func (r reading) holds(path string) bool {
	info, err := os.Stat(path)
	return err == nil && r.settled != nil && os.SameFile(info, r.settled) && info.ModTime().Equal(r.settled.ModTime())
}

func (r reading) equal(other reading) bool {
	return (r.err == nil) == (other.err == nil) && bytes.Equal(r.data, other.data)
}

func read(path string) reading {
	f, err := os.Open(path)
	if err != nil {
		return reading{err: err}
	}
	defer func() { _ = f.Close() }()
	r := reading{since: time.Now()}
	r.data, r.err = io.ReadAll(io.LimitReader(f, maxRead))
	// A write during the read shows in the time that is asked for after it.
	if info, err := f.Stat(); err == nil && r.since.Sub(info.ModTime()) > pollInterval {
		r.settled, r.since = info, info.ModTime()
	}
	return r
}

// isEmpty reports whether the content is nothing but space, comments and document markers.
func (r reading) isEmpty() bool {
	var document yaml.Node
	if r.err != nil || yaml.Unmarshal(r.data, &document) != nil {
		return false
	}
	return len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null"
}

var errEmpty = errors.New(`the file is empty; to return to the defaults, write "version: 1"`)

func (r reading) compile(path string) (*Settings, error) {
	if r.err != nil {
		return nil, &guard.PolicyError{File: path, Err: r.err}
	}
	p, err := guard.Parse(path, r.data)
	if err != nil {
		return nil, err
	}
	return withBaseline(compile(*p), path)
}

func openFile(path string, logger *slog.Logger) (*policyFile, error) {
	f := fileAt(path)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.logger = logger
	if f.users.Load() == 0 {
		if !f.latest.holds(path) {
			f.reread()
		}
		if f.settings.Load() == nil {
			s, err := f.latest.compile(path)
			if err != nil {
				return nil, err
			}
			f.settings.Store(s)
			f.applied, f.goodSize = f.latest, len(f.latest.data)
		}
		f.apply()
		if f.timer == nil {
			f.timer = time.AfterFunc(pollInterval, f.poll)
		}
		f.timer.Reset(pollInterval)
	}
	f.users.Add(1)
	return f, nil
}

func fileAt(path string) *policyFile {
	files.Lock()
	defer files.Unlock()
	if f := files.byPath[path]; f != nil {
		return f
	}
	for other, f := range files.byPath {
		if len(files.byPath) >= maxIdleFiles && f.users.Load() == 0 {
			delete(files.byPath, other)
		}
	}
	files.byPath[path] = &policyFile{path: path}
	return files.byPath[path]
}

func (f *policyFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users.Add(-1) == 0 {
		f.timer.Stop()
	}
}

func (f *policyFile) poll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users.Load() == 0 {
		return
	}
	// A change must be seen twice, so that a file caught half written never takes effect.
	if unchanged := f.reread(); unchanged {
		f.apply()
	}
	f.timer.Reset(pollInterval)
}

func (f *policyFile) reread() (unchanged bool) {
	previous := f.latest
	f.latest = read(f.path)
	unchanged = f.latest.equal(previous)
	if unchanged && f.latest.settled == nil && f.users.Load() > 0 {
		f.latest.since = previous.since
	}
	return unchanged
}

func (f *policyFile) apply() {
	if f.latest.equal(f.applied) {
		return
	}
	if len(f.latest.data) < f.goodSize && time.Since(f.latest.since) < shrunkDelay {
		return
	}
	f.applied = f.latest
	s, err := f.latest.compile(f.path)
	if err == nil && f.latest.isEmpty() {
		err = &guard.PolicyError{File: f.path, Err: errEmpty}
	}
	if err != nil {
		orDefault(f.logger).Error("cqlguard: the policy file is broken, so the last good policy stays in force", "file", f.path, "error", err)
		return
	}
	f.settings.Store(s)
	f.goodSize = len(f.latest.data)
	orDefault(f.logger).Info("cqlguard: policy reloaded", "file", f.path)
}
