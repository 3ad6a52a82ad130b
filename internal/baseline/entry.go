package baseline

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/cqlguard/cqlguard/internal/cql"
)

// maxStatement is the length above which a statement's end gives way to a digest.
const maxStatement = 300

// Entry identifies a finding by what survives edits. It holds no value, literal,
// keyspace or line number.
type Entry struct {
	Rule      string
	Function  string // from Function or File; can be empty
	Statement string // from Statement; can be empty
}

// Statement returns the same text for statements that differ only in literals,
// comments, spacing, letter case or keyspace.
func Statement(s *cql.Statement) string {
	text := normalise(s.Redacted())
	if len(text) <= maxStatement {
		return text
	}
	cut := 0
	for _, at := range token.FindAllStringIndex(text, maxStatement) {
		if at[1] <= maxStatement {
			cut = at[1]
		}
	}
	digest := sha256.Sum256([]byte(text))
	return normalise(fmt.Sprintf("%s etc_%x", text[:cut], digest[:6]))
}

var (
	token      = regexp.MustCompile(`"(?:[^"]|"")*"|\w+|[<>!+-]=|->>?|\S`)
	plainName  = regexp.MustCompile(`^"[a-z][a-z0-9_]*"$`)
	beforeName = []string{"from", "into", "update", "truncate", "table"}
	opening    = map[string]string{")": "(", "]": "[", "}": "{"}
)

// normalise takes a text without literals or comments. Applying it twice changes nothing more.
func normalise(text string) string {
	var tokens []string
	for _, t := range token.FindAllString(text, -1) {
		switch {
		case t == "." && isKeyspace(tokens):
			tokens = tokens[:len(tokens)-1]
		case opening[t] != "":
			tokens = closeBracket(tokens, t)
		case plainName.MatchString(t):
			tokens = append(tokens, strings.Trim(t, `"`))
		case t[0] == '"':
			tokens = append(tokens, strings.Map(visible, t))
		default:
			tokens = append(tokens, strings.ToLower(t))
		}
	}
	return strings.NewReplacer(" ,", ",", "( ", "(", " )", ")").Replace(strings.Join(tokens, " "))
}

// visible keeps a quoted name on one line, and whole when the line is split into fields.
func visible(r rune) rune {
	if r == ' ' || !unicode.IsPrint(r) {
		return '~'
	}
	return r
}

// isKeyspace reports whether the last token, which a dot follows, names a keyspace.
func isKeyspace(tokens []string) bool {
	return len(tokens) > 1 && (tokens[0] == "create" || tokens[0] == "alter" || tokens[0] == "drop" || slices.Contains(beforeName, tokens[len(tokens)-2]))
}

// closeBracket reduces a bracket of nothing but values to one marker, so that
// neither their number nor the lifting of a whole collection matters.
func closeBracket(tokens []string, closing string) []string {
	start := len(tokens) - 1
	for start >= 0 && (tokens[start] == "?" || tokens[start] == "," || tokens[start] == ":") {
		start--
	}
	switch {
	case start < 1 || tokens[start] != opening[closing]:
		return append(tokens, closing)
	case closing == ")" && start == len(tokens)-1:
		return append(tokens, closing) // a call without arguments
	}
	return append(tokens[:start], "?")
}

// generated matches the parts of a function's name that the compiler adds.
var generated = regexp.MustCompile(`\[.*\]|-range\d+|-fm|\.(?:func|gowrap|deferwrap)?\d+\b`)

// Function reduces a name from the runtime to the package's path and the declared
// function. The receiver goes too, since inlining puts other names in its place.
func Function(name string) string {
	folder := name[:strings.LastIndexByte(strings.SplitN(name, "[", 2)[0], '/')+1]
	pkg, rest, found := strings.Cut(name[len(folder):], ".")
	if !found {
		return name
	}
	pkg = folder + strings.ReplaceAll(pkg, "%2e", ".")
	if pkg == "main" {
		pkg = mainPackage()
	}
	rest = generated.ReplaceAllString(rest, "")
	return pkg + "." + rest[strings.LastIndexByte(rest, '.')+1:]
}

// mainPackage is the path by which lint and tests know the package that a program calls main.
var mainPackage = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Path != "" {
		return build.Path
	}
	return "main"
})

// File returns what stands in place of a function for a statement in a CQL file.
func File(path string) string { return url.PathEscape(filepath.Base(path)) }
