package gocode

import (
	"go/ast"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// flow is what becomes of a Query, Iter or Session.
type flow struct {
	// calls are the methods called on it, and on the queries, iterators and scanners that those return.
	calls []methodCall
	// escapes is set if it reaches code that is not followed.
	escapes bool
	seen    map[*variable]bool
}

type methodCall struct {
	inspector.Cursor
	*ast.CallExpr
	name string // such as "Iter.Scan"
	// certain is false if the receiver is a variable that also holds other values.
	certain bool
}

// follow traces the first result of the call at that cursor through chains and variables.
func (c *checker) follow(at inspector.Cursor) *flow {
	f := &flow{seen: map[*variable]bool{}}
	c.trace(f, at, true)
	return f
}

func (c *checker) trace(f *flow, at inspector.Cursor, certain bool) {
	kind, i := at.ParentEdge()
	switch parent := at.Parent(); kind {
	case edge.ParenExpr_X:
		c.trace(f, parent, certain)
	case edge.SelectorExpr_X:
		c.traceMethod(f, parent, certain)
	case edge.AssignStmt_Rhs:
		c.traceVariable(f, parent.Node().(*ast.AssignStmt).Lhs[i], certain)
	case edge.ValueSpec_Values:
		c.traceVariable(f, parent.Node().(*ast.ValueSpec).Names[i], certain)
	case edge.ExprStmt_X, edge.DeferStmt_Call, edge.GoStmt_Call, edge.BinaryExpr_X, edge.BinaryExpr_Y:
	default:
		f.escapes = true
	}
}

func (c *checker) traceMethod(f *flow, selector inspector.Cursor, certain bool) {
	if kind, _ := selector.ParentEdge(); kind != edge.CallExpr_Fun {
		f.escapes = true
		return
	}
	at := selector.Parent()
	call, method := at.Node().(*ast.CallExpr), selector.Node().(*ast.SelectorExpr)
	receiver := driverType(c.Info.TypeOf(method.X))
	f.calls = append(f.calls, methodCall{at, call, receiver + "." + method.Sel.Name, certain})
	switch result := driverType(c.Info.TypeOf(call)); {
	case receiver == "": // an interface of the program's own
		f.escapes = true
	case receiver != "Session" && (result == "Query" || result == "Iter" || result == "Scanner"):
		c.trace(f, at, certain)
	}
}

func (c *checker) traceVariable(f *flow, target ast.Expr, certain bool) {
	v := c.variableOf(target)
	switch {
	case isBlank(target) || f.seen[v]:
	case v == nil:
		f.escapes = true
	default:
		f.seen[v] = true
		f.escapes = f.escapes || v.open
		_, single := v.only()
		for _, read := range v.reads {
			c.trace(f, read, certain && single)
		}
	}
}

func isBlank(e ast.Expr) bool {
	name, ok := e.(*ast.Ident)
	return ok && name.Name == "_"
}

// named returns the calls of any of those methods.
func (f *flow) named(names ...string) (calls []methodCall) {
	for _, call := range f.calls {
		for _, name := range names {
			if call.name == name {
				calls = append(calls, call)
			}
		}
	}
	return calls
}
