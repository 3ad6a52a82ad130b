package gocode

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/cqlguard/cqlguard/internal/rule"
)

// iterator checks the call of Iter at that cursor.
func (c *checker) iterator(at inspector.Cursor) {
	f := c.follow(at)
	if !f.escapes && !slices.ContainsFunc(f.named("Iter.Close", "Scanner.Err", "Iter.SliceMap"), keepsError) {
		c.raise(at, rule.UncheckedIterator, "the iterator's error is never read, so a failed query looks like one with no more rows")
	}
}

// keepsError reports whether the last result of a call is used.
func keepsError(call methodCall) bool {
	switch kind, i := call.ParentEdge(); kind {
	case edge.ExprStmt_X, edge.DeferStmt_Call, edge.GoStmt_Call:
		return false
	case edge.AssignStmt_Rhs:
		assignment := call.Parent().Node().(*ast.AssignStmt)
		if len(assignment.Rhs) == 1 {
			i = len(assignment.Lhs) - 1
		}
		return !isBlank(assignment.Lhs[i])
	}
	return true
}

// session checks the call of CreateSession or NewSession at that cursor. A session
// that is kept for later is passed over, and so are retries and loops over clusters.
func (c *checker) session(at inspector.Cursor) {
	for scope := range at.Enclosing((*ast.ForStmt)(nil), (*ast.RangeStmt)(nil), (*ast.FuncLit)(nil), (*ast.FuncDecl)(nil)) {
		var signature *ast.FuncType
		switch node := scope.Node().(type) {
		case *ast.FuncLit:
			signature = node.Type
		case *ast.FuncDecl:
			signature = node.Type
		}
		switch {
		case signature == nil && c.endsWithin(at, scope.Node()) && !c.retries(at, scope) && !c.varies(at, scope):
			c.raise(at, rule.SessionPerRequest, "a session is created on each turn of a loop")
		case signature == nil:
			continue
		case c.isHandler(signature) && c.endsWithin(at, scope.Node()):
			c.raise(at, rule.SessionPerRequest, "a session is created for each request")
		}
		return
	}
}

// endsWithin reports whether a new session goes into a variable of that scope, and is closed there or goes no further.
func (c *checker) endsWithin(at inspector.Cursor, scope ast.Node) bool {
	assignment, ok := at.Parent().Node().(*ast.AssignStmt)
	if !ok {
		return false
	}
	name, ok := assignment.Lhs[0].(*ast.Ident)
	if !ok || isBlank(name) || !declaredIn(c.Info.ObjectOf(name), scope) {
		return false
	}
	f := c.follow(at)
	return !f.escapes || len(f.named("Session.Close")) > 0
}

func declaredIn(object types.Object, scope ast.Node) bool {
	return object != nil && scope.Pos() <= object.Pos() && object.Pos() < scope.End()
}

func (c *checker) isHandler(signature *ast.FuncType) bool {
	return slices.ContainsFunc(signature.Params.List, func(parameter *ast.Field) bool {
		name := typeName(c.Info.TypeOf(parameter.Type))
		return name == "net/http.ResponseWriter" || name == "github.com/gin-gonic/gin.Context" ||
			strings.HasPrefix(name, "github.com/labstack/echo") && strings.HasSuffix(name, ".Context") ||
			strings.HasPrefix(name, "github.com/gofiber/fiber") && strings.HasSuffix(name, ".Ctx")
	})
}

// retries reports whether a loop can end after the call for some other reason than an error.
func (c *checker) retries(at, loop inspector.Cursor) bool {
	for exit := range loop.Preorder((*ast.ReturnStmt)(nil), (*ast.BranchStmt)(nil)) {
		if branch, ok := exit.Node().(*ast.BranchStmt); exit.Node().Pos() < at.Node().Pos() || ok && branch.Tok != token.BREAK {
			continue
		}
		onError := false
		for guard := range exit.Enclosing((*ast.IfStmt)(nil)) {
			statement := guard.Node().(*ast.IfStmt)
			test, ok := statement.Cond.(*ast.BinaryExpr)
			onError = onError || ok && test.Op == token.NEQ && statement.Pos() > loop.Node().Pos() && exit.Node().Pos() < statement.Body.End()
		}
		if !onError {
			return true
		}
	}
	return false
}

// varies reports whether the loop's own variables may shape the config: whether
// a statement up to the call mentions both one of them and a ClusterConfig.
func (c *checker) varies(at, loop inspector.Cursor) bool {
	body, _ := loop.LastChild()
	for statement := range body.Preorder((*ast.AssignStmt)(nil), (*ast.ExprStmt)(nil)) {
		if statement.Node().Pos() > at.Node().Pos() {
			break
		}
		config, varying := false, false
		for part := range statement.Preorder((*ast.Ident)(nil), (*ast.CallExpr)(nil)) {
			config = config || driverType(c.Info.TypeOf(part.Node().(ast.Expr))) == "ClusterConfig"
			if name, ok := part.Node().(*ast.Ident); ok {
				object := c.Info.Uses[name]
				varying = varying || declaredIn(object, loop.Node()) && (!declaredIn(object, body.Node()) || !isConnection(object.Type()))
			}
		}
		if config && varying {
			return true
		}
	}
	return false
}

func isConnection(t types.Type) bool { return driverType(t) != "" || typeName(t) == "error" }
