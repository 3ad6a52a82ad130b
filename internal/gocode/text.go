package gocode

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"
)

const (
	// hole stands in a text for an expression whose value is not known.
	hole = "\x00"
	// maxSteps bounds the work for one text, since variables may double each other.
	maxSteps = 2000
)

// text is what is known of a string expression.
type text struct {
	strings.Builder
	holes []ast.Expr
	// approximate is set if it joins pieces of which the program may use only some.
	approximate bool

	steps   int
	pending map[*variable]bool
}

func (t *text) addHole(e ast.Expr) {
	t.WriteString(hole)
	t.holes = append(t.holes, e)
}

func (c *checker) textOf(e ast.Expr) *text {
	t := &text{pending: map[*variable]bool{}}
	c.spell(t, e)
	return t
}

func (c *checker) spell(t *text, e ast.Expr) {
	e = ast.Unparen(e)
	t.steps++
	sum, _ := e.(*ast.BinaryExpr)
	switch value := c.Info.Types[e].Value; {
	case t.steps > maxSteps:
		t.approximate = true
	case value != nil && value.Kind() == constant.String:
		t.WriteString(strings.ReplaceAll(constant.StringVal(value), hole, " "))
	case value != nil:
		t.WriteString(value.String())
	case !isString(c.Info.TypeOf(e)):
		t.addHole(e)
	case sum != nil && sum.Op == token.ADD:
		c.spell(t, sum.X)
		c.spell(t, sum.Y)
	case c.calleeName(e) == "fmt.Sprintf":
		c.spellFormat(t, e.(*ast.CallExpr))
	case c.isTransparent(e):
		c.spell(t, e.(*ast.CallExpr).Args[0])
	default:
		c.spellVariable(t, e)
	}
}

// isTransparent reports whether e is a conversion of a string, or a call that spells out a number.
func (c *checker) isTransparent(e ast.Expr) bool {
	call, ok := e.(*ast.CallExpr)
	if !ok || len(call.Args) != 1 {
		return false
	}
	return c.calleeName(call) == "strconv.Itoa" || c.Info.Types[call.Fun].IsType() && isString(c.Info.TypeOf(call.Args[0]))
}

func isString(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&types.IsString != 0
}

// spellVariable gives a variable with several writes all of them in a row, which
// is enough to see where its holes stand.
func (c *checker) spellVariable(t *text, e ast.Expr) {
	v := c.variableOf(e)
	if v == nil || v.open {
		t.addHole(e)
		return
	}
	if t.pending[v] { // as in q = q + more
		return
	}
	t.pending[v] = true
	defer delete(t.pending, v)
	pieces := 0
	for _, w := range v.writes {
		values := []ast.Expr{w.value}
		if w.ranges {
			values = c.elements(w.value)
		}
		if len(values) == 0 {
			values = []ast.Expr{nil}
		}
		for _, value := range values {
			if pieces > 0 && !w.appends {
				t.WriteString(" ")
			}
			pieces++
			c.spellValue(t, e, value, w.zero)
		}
	}
	t.approximate = t.approximate || pieces != 1 || v.writes[0].zero
}

// spellValue spells one value of the variable that name refers to. If nothing
// is known of the value, the hole is the variable, which a reader will recognise.
func (c *checker) spellValue(t *text, name, value ast.Expr, zero bool) {
	if zero {
		return
	}
	if value == nil {
		t.addHole(name)
		return
	}
	length := t.Len()
	c.spell(t, value)
	if last := len(t.holes) - 1; t.Len() == length+len(hole) && last >= 0 && t.holes[last] == value {
		t.holes[last] = name
	}
}

var (
	verb          = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]`)
	argumentIndex = regexp.MustCompile(`\[(\d+)\]`)
)

func (c *checker) spellFormat(t *text, call *ast.CallExpr) {
	pattern := c.Info.Types[call.Args[0]].Value
	if pattern == nil || call.Ellipsis.IsValid() {
		t.addHole(call)
		return
	}
	format, args := strings.ReplaceAll(constant.StringVal(pattern), hole, " "), call.Args[1:]
	verbs := verb.FindAllStringIndex(format, -1)
	operands, ok := operandsOf(format, verbs, args)
	if !ok {
		t.addHole(call)
		return
	}
	done := 0
	for i, at := range verbs {
		t.WriteString(format[done:at[0]])
		done = at[1]
		if operands[i] == nil {
			t.WriteString("%")
			continue
		}
		c.spellOperand(t, argumentIndex.ReplaceAllString(format[at[0]:done], ""), operands[i])
	}
	t.WriteString(format[done:])
}

// operandsOf returns the argument of each verb, or nil for %%. It reports false
// if the verbs and arguments do not pair up.
func operandsOf(format string, verbs [][]int, args []ast.Expr) ([]ast.Expr, bool) {
	operands := make([]ast.Expr, len(verbs))
	next, indexed := 0, false
	for i, at := range verbs {
		spec := format[at[0]:at[1]]
		if strings.HasSuffix(spec, "%") {
			continue
		}
		if index := argumentIndex.FindStringSubmatch(spec); index != nil {
			n, _ := strconv.Atoi(index[1]) // too large a number fails the check below
			next, indexed = n-1, true
		}
		if strings.Contains(spec, "*") || next < 0 || next >= len(args) {
			return nil, false
		}
		operands[i] = args[next]
		next++
	}
	return operands, indexed || next == len(args)
}

func (c *checker) spellOperand(t *text, verb string, arg ast.Expr) {
	// A named type may have a String method.
	_, basic := types.Unalias(c.Info.TypeOf(arg)).(*types.Basic)
	plain := basic && (verb == "%s" || verb == "%v") || verb == "%d"
	if verb == "%q" {
		t.WriteString(`"`)
		defer t.WriteString(`"`)
	}
	t.approximate = t.approximate || !plain && c.Info.Types[arg].Value != nil
	if plain || c.Info.Types[arg].Value != nil {
		c.spell(t, arg)
	} else {
		t.addHole(arg)
	}
}
