package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/fault"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/test/fakelink"
	"github.com/cqlguard/cqlguard/internal/transport"
)

func TestPreparesFollowsTheDriver(t *testing.T) {
	for text, want := range map[string]bool{
		"SELECT v FROM t": true, "\n  uPdAtE\tt SET v = 1 ; ": true, "BEGIN BATCH DELETE FROM t APPLY BATCH;": true,
		"SELECT* FROM t": false, "/* c */ SELECT v FROM t": false, "BEGIN TRANSACTION END TRANSACTION;": false, "TRUNCATE t": false, "": false,
	} {
		if got := fakelink.Driver.Prepares(text); got != want {
			t.Errorf("Prepares(%q) = %v", text, got)
		}
	}
}

func TestClassifySaysWhetherARequestMayHaveArrived(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if got := fakelink.Driver.Classify(ended, context.Canceled, server.Cassandra).Class; got != fault.Cancelled {
		t.Errorf("the caller's own cancellation is %v", got)
	}
	for err, want := range map[error]fault.Class{
		context.Canceled:                             fault.Broken, // of the connection, since the caller's context is alive
		fakelink.ErrNoConnections:                    fault.Unreachable,
		fakelink.ErrTimeout:                          fault.Broken,
		fmt.Errorf("read: %w", io.EOF):               fault.Broken,
		&net.OpError{Op: "write", Err: io.EOF}:       fault.Broken,
		errors.New("gocql: heartbeat failed"):        fault.Broken,
		errors.New("can not marshal"):                fault.Permanent,
		fakelink.Fail(fault.CodeUnavailable, "").Err: fault.Rejected,
	} {
		reply := fakelink.Driver.Classify(t.Context(), err, server.Cassandra)
		if reply.Class != want || !errors.Is(reply.Err, err) || reply.FromServer != (want == fault.Rejected) {
			t.Errorf("%v gives %+v, want class %v", err, reply, want)
		}
	}
}

func TestRefuseClassifiesWhatWasNeverSent(t *testing.T) {
	for err, want := range map[error]fault.Class{
		context.DeadlineExceeded: fault.Cancelled, fakelink.ErrNoConnections: fault.Unreachable, fakelink.ErrSessionClosed: fault.Permanent,
	} {
		if got := fakelink.Driver.Refuse(err).Class; got != want {
			t.Errorf("%v is %v, want %v", err, got, want)
		}
	}
}

func TestARowKeepsNullApartFromEmpty(t *testing.T) {
	want := [][]byte{nil, {}, []byte("abc")}
	row := transport.Row(nil).Append(want[0]).Append(want[1]).Append(want[2])
	var got [][]byte
	for len(row) > 0 {
		var cell []byte
		cell, row = row.Cut()
		got = append(got, cell)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestAPageThatIsCutShortGivesAnError(t *testing.T) {
	reply := fakelink.Rows([]string{"k", "v"}, []any{1, "one"}, []any{2, nil}, []any{3, "three"})
	whole := reply.Page.Data
	for size := range len(whole) + 1 {
		reply.Page.Data = whole[:size]
		var keys []int
		err := reply.EachRow(func(scan func(...any)) {
			var k int
			scan(&k, nil)
			keys = append(keys, k)
		})
		if size < len(whole) && !errors.Is(err, transport.ErrShortPage) || size == len(whole) && (err != nil || !slices.Equal(keys, []int{1, 2, 3})) {
			t.Errorf("%d of %d bytes give %v and %v", size, len(whole), keys, err)
		}
	}
}

func TestEachRowReturnsErrorsAndPanics(t *testing.T) {
	failed := fakelink.Fail(fault.CodeInvalid, "no")
	if err := failed.EachRow(nil); !errors.Is(err, failed.Err) {
		t.Errorf("a failed reply gives %v", err)
	}
	err := fakelink.Rows([]string{"k"}, []any{1}).EachRow(func(scan func(...any)) { scan((*int)(nil)) })
	if _, ok := errors.AsType[*guard.PanicError](err); !ok {
		t.Errorf("a nil destination gives %v", err)
	}
}

func TestTheFirstValueDecidesWhetherValuesAreNamed(t *testing.T) {
	named := &transport.NamedValue{Name: "k"}
	for _, test := range []struct {
		values []any
		want   bool
	}{{nil, false}, {[]any{named, 1}, true}, {[]any{1, named}, false}, {[]any{new(transport.NamedValue)}, false}} {
		if args := (transport.Args{Values: test.values}); args.Named() != test.want || args.Given() != (test.values != nil) {
			t.Errorf("%v: named %v, given %v", test.values, args.Named(), args.Given())
		}
	}
}
