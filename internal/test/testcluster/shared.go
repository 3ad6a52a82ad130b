package testcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

// The files through which the users of a shared cluster and its supervisor meet.
// The kernel releases the locks of a process however it ends.
const (
	usersLock      = "users.lock"      // shared by the users; the supervisor takes it to stop
	spawnLock      = "spawn.lock"      // held by a user while it makes sure of a supervisor
	supervisorLock = "supervisor.lock" // held by the supervisor while it lives
	supervisorLog  = "supervisor.log"  // why the last supervisor failed
	endpointFile   = "endpoint.json"   // written once the cluster is ready
)

func joinShared(ctx context.Context, opts Options) (_ *Cluster, err error) {
	chosen, err := chosenRelease()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("shared-", opts.Nodes)
	if opts.Optimised {
		name += "-optimised"
	}
	slot, err := cacheDir(name)
	if err != nil {
		return nil, err
	}
	users := flock.New(filepath.Join(slot, usersLock))
	if err := await(ctx, opts.Progress, "Waiting for the previous Cassandra to stop", users.TryRLock); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, users.Unlock())
		}
	}()
	if err := ensureSupervisor(ctx, slot, opts); err != nil {
		return nil, err
	}
	c := &Cluster{release: users.Unlock}
	err = await(ctx, opts.Progress, starting(chosen, opts.Nodes), func() (bool, error) {
		alive, err := supervised(slot)
		if err != nil {
			return false, err
		}
		if !alive {
			return false, fmt.Errorf("the shared cluster stopped while starting: %s", tail(filepath.Join(slot, supervisorLog)))
		}
		data, err := os.ReadFile(filepath.Join(slot, endpointFile))
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return true, json.Unmarshal(data, &c.endpoint)
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func supervised(slot string) (bool, error) {
	lock := flock.New(filepath.Join(slot, supervisorLock))
	free, err := lock.TryRLock()
	return !free, errors.Join(err, lock.Unlock())
}

// ensureSupervisor returns once a supervisor holds its lock.
func ensureSupervisor(ctx context.Context, slot string, opts Options) (err error) {
	lock := flock.New(filepath.Join(slot, spawnLock))
	if err := await(ctx, opts.Progress, "Waiting for another process to set up Cassandra", lock.TryLock); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	if alive, err := supervised(slot); alive || err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(slot, endpointFile)); err != nil {
		return err
	}
	inst, err := install(ctx, opts.Progress)
	if err != nil {
		return err
	}
	order, err := json.Marshal(supervisorOrder{Slot: slot, Spec: spec{Install: inst, Nodes: opts.Nodes, Optimised: opts.Optimised}})
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The shell exits at once, so the supervisor is not our child. It inherits none of
	// our pipes, for which go test and go run would wait. Output returns when the
	// supervisor closes its standard output.
	cmd := exec.Command("/bin/sh", "-c", `"$0" 2>`+supervisorLog+` &`, self)
	cmd.Dir = slot
	cmd.Env = append(cmd.Environ(), supervisorEnv+"="+string(order))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, err = cmd.Output()
	return err
}
