package fakelink

import (
	"fmt"
	"strings"
	"testing/synctest"
	"time"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/engine"
	"github.com/cqlguard/cqlguard/internal/plan"
	"github.com/cqlguard/cqlguard/internal/transport"
)

// Statement returns a caller's statement.
func Statement(text string, values ...any) plan.Statement {
	return plan.Statement{Text: text, Args: transport.Args{Values: values}}
}

// Query returns a call with the session's defaults, which has not begun.
func (c *Cluster) Query(text string, values ...any) *engine.Call {
	call := &engine.Call{Statements: []plan.Statement{Statement(text, values...)}}
	call.Options = *c.Session.Defaults()
	return call
}

// Batch is Query for an unlogged batch.
func (c *Cluster) Batch(statements ...plan.Statement) *engine.Call {
	call := &engine.Call{Statements: statements}
	call.Options = *c.Session.Defaults()
	call.Batch, call.BatchType = true, cql.Unlogged
	return call
}

// Do runs a call as far as its first page, and ends it.
func (c *Cluster) Do(call *engine.Call) transport.Reply {
	reply, rows := transport.Reply{Err: c.Session.Begin(call)}, 0
	if reply.Err == nil {
		reply = call.First()
	}
	if reply.Err == nil {
		rows = reply.Page.Rows
	}
	call.Finish(rows, reply.Err)
	return reply
}

// Exec runs a query and returns its error.
func (c *Cluster) Exec(text string, values ...any) error { return c.Do(c.Query(text, values...)).Err }

// Send runs a call that must succeed with one request, and returns that request.
func (c *Cluster) Send(call *engine.Call) *Request {
	c.t.Helper()
	c.Take(Execute)
	err := c.Do(call).Err
	sent := c.Take(Execute)
	if err != nil || len(sent) != 1 {
		c.t.Fatalf("%s: got %v after %d requests, want success after one", call.Statements[0].Text, err, len(sent))
	}
	return sent[0]
}

// Warm runs a query until all is known about it, and drops the record of requests so far.
// Each %d in its text takes another number each time. It must be called in a synctest bubble.
func (c *Cluster) Warm(text string, values ...any) {
	c.t.Helper()
	for i := range 4 {
		if err := c.Exec(strings.ReplaceAll(text, "%d", fmt.Sprint(9000+i)), values...); err != nil {
			c.t.Fatalf("%s: %v", text, err)
		}
		c.mu.Lock()
		latency := c.Nodes[0].latency
		c.mu.Unlock()
		time.Sleep(20 * latency) // for reads of metadata in the background
		synctest.Wait()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = nil
}
