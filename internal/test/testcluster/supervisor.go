package testcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// supervisorEnv turns any program that imports this package into the supervisor of
// a shared cluster. Its value is a supervisorOrder in JSON.
const supervisorEnv = "CQLGUARD_TESTCLUSTER_SUPERVISOR"

// grace is how long a shared cluster waits for a new user, such as the next package
// of a test run, before it stops.
const grace = 10 * time.Second

type supervisorOrder struct {
	Slot string
	Spec spec
}

func init() {
	if order := os.Getenv(supervisorEnv); order != "" {
		os.Exit(supervisorMain(order))
	}
}

func supervisorMain(encodedOrder string) (exitCode int) {
	var order supervisorOrder
	if err := json.Unmarshal([]byte(encodedOrder), &order); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	// Users are let in last, so that they never find a supervisor that is leaving.
	users := flock.New(filepath.Join(order.Slot, usersLock))
	defer func() { _ = users.Unlock() }()
	alive := flock.New(filepath.Join(order.Slot, supervisorLock))
	defer func() { _ = alive.Unlock() }()

	err := errors.Join(alive.Lock(), os.Stdout.Close())
	if err == nil {
		err = supervise(order, users)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// supervise runs a shared cluster until it has no users or loses a node, after
// which the next user starts a whole one.
func supervise(order supervisorOrder, users *flock.Flock) (err error) {
	r, err := launch(order.Slot, order.Spec)
	if err != nil {
		return err
	}
	published := filepath.Join(order.Slot, endpointFile)
	defer func() { err = errors.Join(err, os.RemoveAll(published), r.close()) }()

	ctx, stop := context.WithCancelCause(context.Background())
	go func() { stop(awaitUnused(ctx, users)) }()
	err = serve(ctx, r, published)
	if errors.Is(err, errUnused) {
		return nil
	}
	return err
}

// serve publishes the cluster once it is ready, and returns the reason to stop it.
func serve(ctx context.Context, r *ring, published string) error {
	if err := r.awaitReady(ctx, io.Discard); err != nil {
		return err
	}
	data, err := json.Marshal(r.endpoint)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(published, data, 0o600); err != nil {
		return err
	}
	return await(ctx, io.Discard, "Serving", func() (bool, error) {
		_, err := r.active()
		return false, err
	})
}

var errUnused = errors.New("the cluster has no users")

// awaitUnused returns errUnused, holding the users' lock, once that has been free
// for the whole grace period.
func awaitUnused(ctx context.Context, users *flock.Flock) error {
	lastUsed := time.Now()
	return await(ctx, io.Discard, "Watching users", func() (bool, error) {
		free, err := users.TryLock()
		if !free {
			lastUsed = time.Now()
			return false, err
		}
		if time.Since(lastUsed) < grace {
			return false, users.Unlock()
		}
		return false, errUnused
	})
}
