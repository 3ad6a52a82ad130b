package registry

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoginCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const loginTime = 300 * time.Millisecond
		var logins atomic.Int32
		var refused atomic.Bool
		errRefused := errors.New("refused")
		check := newLoginCheck(time.Now(), func(context.Context) error {
			logins.Add(1)
			refuse := refused.Load()
			time.Sleep(loginTime)
			if refuse {
				return errRefused
			}
			return nil
		})
		defer check.close()
		expect := func(what string, want error, wait time.Duration) {
			start := time.Now()
			if err := check.verify(); !errors.Is(err, want) || time.Since(start) != wait {
				t.Errorf("%s: %v after %v", what, err, time.Since(start))
			}
		}

		for range 100 {
			time.Sleep(100 * time.Millisecond)
			expect("in a steady flow", nil, 0)
		}
		time.Sleep(time.Hour)
		if n := logins.Swap(0); n != 9 {
			t.Errorf("%d logins for ten busy seconds and an idle hour", n)
		}

		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { expect("after a pause", nil, loginTime) })
		}
		callers.Wait()
		if n := logins.Load(); n != 1 {
			t.Errorf("%d logins for ten callers at once", n)
		}

		refused.Store(true)
		time.Sleep(maxLoginAge)
		expect("with a changed password", errRefused, loginTime)
		refused.Store(false)
		expect("with the password restored", nil, loginTime)
	})
}
