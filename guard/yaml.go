package guard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cqlguard/cqlguard/internal/rule"
)

const (
	fileVersion = 1
	// maxFileSize and maxNodes bound the work for one file, aliases included.
	maxFileSize = 1 << 20
	maxNodes    = 200_000
)

var syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// slips are the usual causes of syntax errors that the YAML package does not name.
var slips = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`(?m)^ *\t\s*[^\s#]`), "YAML is indented with spaces, and this line has a tab"},
	{regexp.MustCompile(`(?m)^ *\*[\w*]*\.[\w*]+ *:`), `a pattern that starts with * needs quotes in YAML, as in "*.carts"`},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "this line has a no-break space (U+00A0) in place of a plain one"},
	{regexp.MustCompile("(?m)^```"), "this line is a Markdown fence, not YAML"},
}

// Parse reads and validates a policy in YAML, of at most 1 MiB. A mistake is
// returned as a *PolicyError that cites name as the file.
func Parse(name string, data []byte) (*Policy, error) {
	p, err := parse(data)
	if err != nil {
		err.File = name
		return nil, err
	}
	return p, nil
}

func parse(data []byte) (*Policy, *PolicyError) {
	if len(data) > maxFileSize {
		return nil, &PolicyError{Err: errors.New("the file is larger than 1MiB")}
	}
	var file struct {
		Version int `yaml:"version"`
		Policy
	}
	d := decoder{lines: map[string]int{}}
	for documents, seen := yaml.NewDecoder(bytes.NewReader(data)), false; ; {
		var document yaml.Node
		if err := documents.Decode(&document); err == io.EOF {
			break
		} else if err != nil {
			return nil, syntaxError(data, err)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if seen {
			return nil, &PolicyError{Line: root.Line, Err: errors.New("a second YAML document starts here; a policy is one document")}
		}
		seen = true
		if err := d.decode(root, "", reflect.ValueOf(&file).Elem()); err != nil {
			return nil, err
		}
	}
	var v validator
	if v.policy(&file.Policy); v.err != nil {
		v.err.Line = d.lines[v.err.Key]
		return nil, v.err
	}
	return &file.Policy, nil
}

func syntaxError(data []byte, err error) *PolicyError {
	e := &PolicyError{Err: errors.New("invalid YAML: " + syntaxLine.ReplaceAllString(err.Error(), ""))}
	if match := syntaxLine.FindStringSubmatch(err.Error()); match != nil {
		e.Line, _ = strconv.Atoi(match[1])
	}
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(data); at != nil {
			return &PolicyError{Line: 1 + bytes.Count(data[:at[0]], []byte("\n")), Err: errors.New(slip.cause)}
		}
	}
	return e
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// decoder fills a Policy by its yaml tags. Unlike the YAML package's own, it
// knows units, suggests names and remembers the line of every key.
type decoder struct {
	lines map[string]int
	nodes int
}

func mistake(node *yaml.Node, key string, err error) *PolicyError {
	if err == nil {
		return nil
	}
	return &PolicyError{Line: node.Line, Key: key, Err: err}
}

func (d *decoder) decode(node *yaml.Node, key string, out reflect.Value) *PolicyError {
	d.nodes++
	if d.nodes > maxNodes {
		return mistake(node, "", errors.New("the file holds too many settings"))
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) {
		return nil
	}
	switch target := out.Addr().Interface().(type) {
	case *CustomRule:
		return d.decode(node, key, reflect.ValueOf(&target.Name).Elem())
	case *Setting:
		return d.setting(node, key, target)
	}
	switch out.Kind() {
	case reflect.Struct:
		return d.structure(node, key, out)
	case reflect.Map:
		return d.mapping(node, key, out)
	case reflect.Slice:
		return d.list(node, key, out)
	}
	if node.Kind != yaml.ScalarNode {
		return mistake(node, key, errors.New("expected a single value"))
	}
	return mistake(node, key, scalar(node, key, out))
}

// pairs calls visit for each key of a mapping, with the name that fold makes of it.
func (d *decoder) pairs(node *yaml.Node, key string, fold func(string) string, visit func(name string, at, value *yaml.Node) *PolicyError) *PolicyError {
	if node.Kind != yaml.MappingNode {
		return mistake(node, key, errors.New("expected keys and values, as in key: value"))
	}
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		at := node.Content[i]
		name := fold(at.Value)
		if seen[name] {
			return mistake(at, subkey(key, name), errors.New("it is given twice"))
		}
		seen[name], d.lines[subkey(key, name)] = true, at.Line
		if err := visit(name, at, node.Content[i+1]); err != nil {
			return err
		}
	}
	return nil
}

// keyword spells a name of ours as the docs do.
func keyword(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func (d *decoder) structure(node *yaml.Node, key string, out reflect.Value) *PolicyError {
	var names []string
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(out.Type()) {
		if name := field.Tag.Get("yaml"); name != "" {
			names, fields[name] = append(names, name), out.FieldByIndex(field.Index)
		}
	}
	return d.pairs(node, key, keyword, func(name string, at, value *yaml.Node) *PolicyError {
		if err := oneOf("key", name, names); err != nil {
			return mistake(at, key, err)
		}
		return d.decode(value, subkey(key, name), fields[name])
	})
}

func (d *decoder) mapping(node *yaml.Node, key string, out reflect.Value) *PolicyError {
	fold := strings.TrimSpace
	if out.Type() == reflect.TypeFor[Rules]() {
		fold = keyword
	}
	out.Set(reflect.MakeMap(out.Type()))
	return d.pairs(node, key, fold, func(name string, _, value *yaml.Node) *PolicyError {
		element := reflect.New(out.Type().Elem()).Elem()
		err := d.decode(value, subkey(key, name), element)
		out.SetMapIndex(reflect.ValueOf(name).Convert(out.Type().Key()), element)
		return err
	})
}

// list also takes a lone value as a list of one.
func (d *decoder) list(node *yaml.Node, key string, out reflect.Value) *PolicyError {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
	for i, item := range items {
		d.lines[subkey(key, keyword(item.Value))] = item.Line
		if err := d.decode(item, key, out.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) setting(node *yaml.Node, key string, out *Setting) *PolicyError {
	name := Rule(key[strings.LastIndex(key, " ")+1:])
	if node.Kind == yaml.ScalarNode {
		if _, err := name.unit().Parse(node.Value); err == nil {
			return mistake(node, key, fmt.Errorf("say what happens above the limit, as in {warn: %s}", node.Value))
		}
		out.Action = Action(keyword(node.Value))
		return nil
	}
	var limits struct {
		Warn   string `yaml:"warn"`
		Reject string `yaml:"reject"`
	}
	if err := d.structure(node, key, reflect.ValueOf(&limits).Elem()); err != nil {
		return err
	}
	var err *PolicyError
	out.Warn, err = d.limit(name, subkey(key, "warn"), limits.Warn)
	if err == nil {
		out.Reject, err = d.limit(name, subkey(key, "reject"), limits.Reject)
	}
	return err
}

func (d *decoder) limit(name Rule, key, text string) (Limit, *PolicyError) {
	switch {
	case text == "":
		return Limit{}, nil
	case name.unit() == rule.None:
		return Above(0), nil // validation says why, and can suggest a name
	}
	n, err := name.unit().Parse(text)
	if err != nil {
		return Limit{}, &PolicyError{Line: d.lines[key], Key: key, Err: err}
	}
	return Above(n), nil
}

func scalar(node *yaml.Node, key string, out reflect.Value) error {
	text, unit := strings.TrimSpace(node.Value), rule.Count
	switch target := out.Addr().Interface().(type) {
	case *string:
		*target = text
		return nil
	case *bool:
		if node.Decode(target) != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	case *float64:
		if node.Decode(target) != nil {
			return fmt.Errorf("%q is not a share such as 0.5", text)
		}
		return nonZero(key, out)
	case *Size:
		unit = rule.Bytes
	case *time.Duration:
		unit = rule.Duration
	}
	if out.Kind() == reflect.String {
		out.SetString(keyword(text))
		return nil
	}
	n, err := unit.Parse(text)
	switch {
	case err != nil:
		return err
	case out.OverflowInt(n):
		return fmt.Errorf("%s is too large", text)
	case key == "version" && n != fileVersion:
		return fmt.Errorf("this release reads version %d, not %d", fileVersion, n)
	}
	out.SetInt(n)
	return nonZero(key, out)
}

// nonZero refuses a zero, which in a Policy would silently mean the default.
func nonZero(key string, value reflect.Value) error {
	switch {
	case !value.IsZero():
		return nil
	case strings.HasPrefix(key, "retries"):
		return errors.New("it must be above zero; to have no retries, write disable: [retries]")
	}
	return errors.New("it must be above zero")
}
