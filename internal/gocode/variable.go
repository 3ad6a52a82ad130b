package gocode

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// variable is all that a package does with one variable.
type variable struct {
	writes []write
	reads  []inspector.Cursor
	// open is set if code that is not seen here may write or read it: a parameter,
	// a result, an exported variable, or one whose address is taken.
	open bool
}

// write gives a variable a value.
type write struct {
	value   ast.Expr // nil if the expression is not known
	zero    bool     // it is declared without a value
	appends bool     // +=
	ranges  bool     // it takes each element of value
}

// variableOf returns what is known of the variable that e names, or nil.
func (c *checker) variableOf(e ast.Node) *variable {
	if c.variables == nil {
		c.indexVariables()
	}
	if name, ok := e.(*ast.Ident); ok {
		object, _ := c.Info.ObjectOf(name).(*types.Var)
		return c.variables[object]
	}
	return nil
}

func (c *checker) indexVariables() {
	c.variables = map[*types.Var]*variable{}
	for at := range c.root.Preorder((*ast.Ident)(nil)) {
		object, ok := c.Info.ObjectOf(at.Node().(*ast.Ident)).(*types.Var)
		if !ok || object.IsField() || object.Pkg() != c.Types {
			continue
		}
		v := c.variables[object]
		if v == nil {
			v = &variable{open: object.Kind() != types.LocalVar && (object.Kind() != types.PackageVar || object.Exported())}
			c.variables[object] = v
		}
		v.note(at)
	}
}

func (v *variable) note(at inspector.Cursor) {
	kind, i := at.ParentEdge()
	switch parent := at.Parent().Node(); kind {
	case edge.AssignStmt_Lhs:
		assignment := parent.(*ast.AssignStmt)
		w := write{appends: assignment.Tok == token.ADD_ASSIGN}
		if len(assignment.Lhs) == len(assignment.Rhs) {
			w.value = assignment.Rhs[i]
		}
		v.writes = append(v.writes, w)
	case edge.ValueSpec_Names:
		spec := parent.(*ast.ValueSpec)
		w := write{zero: len(spec.Values) == 0}
		if len(spec.Names) == len(spec.Values) {
			w.value = spec.Values[i]
		}
		v.writes = append(v.writes, w)
	case edge.RangeStmt_Value:
		v.writes = append(v.writes, write{value: parent.(*ast.RangeStmt).X, ranges: true})
	case edge.RangeStmt_Key, edge.IncDecStmt_X:
		v.writes = append(v.writes, write{})
	default:
		unary, _ := parent.(*ast.UnaryExpr)
		v.open = v.open || unary != nil && unary.Op == token.AND
		v.reads = append(v.reads, at)
	}
}

// only returns the variable's one write, if it has no other.
func (v *variable) only() (write, bool) {
	if v == nil || v.open || len(v.writes) != 1 {
		return write{}, false
	}
	return v.writes[0], true
}

// elements returns those of a slice or array literal, or of a variable that only
// ever holds one and is only ranged over.
func (c *checker) elements(e ast.Expr) []ast.Expr {
	v := c.variableOf(e)
	if w, ok := v.only(); ok && !w.ranges {
		for _, read := range v.reads {
			if kind, _ := read.ParentEdge(); kind != edge.RangeStmt_X {
				return nil
			}
		}
		e = w.value
	}
	literal, ok := e.(*ast.CompositeLit)
	if !ok {
		return nil
	}
	for _, element := range literal.Elts {
		if _, keyed := element.(*ast.KeyValueExpr); keyed {
			return nil
		}
	}
	return literal.Elts
}
