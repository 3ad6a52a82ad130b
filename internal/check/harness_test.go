package check_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/ddl"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const tables = `
CREATE TYPE address (street text, phones set<int>);
CREATE TABLE users (id int PRIMARY KEY, name text, photo blob, city text, age int, email text, active boolean, home frozen<address>);
CREATE INDEX by_city ON users (city) INCLUDE (name);
CREATE TABLE events (source text, day int, at text, body blob, PRIMARY KEY ((source, day), at));
CREATE TABLE visits (source text, day int, at text, body blob, PRIMARY KEY ((source, day), at));
CREATE TABLE carts (id int PRIMARY KEY, tags set<blob>, items map<blob, blob>, log list<int>, fixed frozen<list<int>>);
CREATE TABLE ledger (id int PRIMARY KEY, amount int) WITH transactions = {'enabled': true};`

var catalog = sync.OnceValue(func() *ddl.Catalog {
	c := ddl.New()
	for _, piece := range cql.Split(tables) {
		parsed, err := cql.Parse(piece.Text)
		if err != nil {
			panic(err)
		}
		c.Apply(parsed, "shop")
	}
	return c
})

const quorum = 4

func request(t testing.TB, kind server.Kind, text string, values ...dml.Value) check.Request {
	t.Helper()
	parsed, err := cql.Parse(text)
	if err != nil {
		t.Fatalf("%.80s: %v", text, err)
	}
	plan := check.NewPlan(parsed, check.Resolve(parsed, "shop", catalog().Lookup), kind)
	return check.Request{Plan: plan, Values: values, PageSize: 5000, Consistency: quorum}
}

var null, unset = dml.Value{}, dml.Value{Unset: true}

func number(n int) dml.Value { return dml.Value{Bytes: binary.BigEndian.AppendUint32(nil, uint32(n))} }
func blob(n int) dml.Value   { return dml.Value{Bytes: make([]byte, n)} }

func collection(kind cql.TypeKind, items ...dml.Value) dml.Value {
	var encoded [][]byte
	for _, item := range items {
		encoded = append(encoded, item.Bytes)
	}
	return dml.Value{Bytes: cql.AppendCollection(nil, encoded, cql.Type{Kind: kind})}
}

func numbers(n int) dml.Value {
	items := make([]dml.Value, n)
	for i := range items {
		items[i] = number(i)
	}
	return collection(cql.List, items...)
}

func entries(n int) dml.Value {
	items, _ := cql.Elements(numbers(2*n).Bytes, cql.Type{Kind: cql.List})
	return dml.Value{Bytes: cql.AppendCollection(nil, items, cql.Type{Kind: cql.Map})}
}

// recorder is a guard with all that it reported.
type recorder struct {
	*check.Guard
	mu       sync.Mutex
	findings []guard.Finding
	log      bytes.Buffer
}

func (r *recorder) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *recorder) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func open(t testing.TB, policy guard.Policy) *recorder {
	t.Helper()
	r := new(recorder)
	policy.Logger = slog.New(slog.NewJSONHandler(r, nil))
	policy.OnFinding = func(_ context.Context, f guard.Finding) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.findings = append(r.findings, f)
	}
	var err error
	r.Guard, err = check.Open(&policy)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func openYAML(t testing.TB, text string) *recorder {
	t.Helper()
	policy, err := guard.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return open(t, *policy)
}

// take returns the rules that fired since the last call, in order of name, each with ! if it rejected.
func (r *recorder) take() string {
	var names []string
	for _, f := range r.findings {
		names = append(names, string(f.Rule)+map[guard.Action]string{guard.Reject: "!"}[f.Action])
	}
	r.findings = nil
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (r *recorder) lines(t testing.TB) (lines []map[string]any) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for line := range bytes.Lines(r.log.Bytes()) {
		var fields map[string]any
		if err := json.Unmarshal(line, &fields); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fields)
	}
	return lines
}
