package cql

import "strings"

// tokenKind is one of the constants below, or the byte of a punctuation mark.
type tokenKind uint8

const (
	endToken tokenKind = iota + 128
	wordToken
	quotedToken
	nullToken
	lessEqToken
	greaterEqToken
	notEqToken
	plusEqToken
	minusEqToken
	rangeToken
	arrowToken // -> and ->>

	stringToken
	integerToken
	floatToken
	booleanToken
	uuidToken
	hexToken
	durationToken

	commentToken
	// The servers disagree on these two: YCQL nests block comments, and
	// Cassandra wants a newline after a line comment.
	nestedCommentToken
	lastLineCommentToken

	unclosedToken
	malformedToken
	strayToken
)

func (k tokenKind) isConstant() bool { return k >= stringToken && k <= durationToken }
func (k tokenKind) isComment() bool  { return k >= commentToken && k <= lastLineCommentToken }
func (k tokenKind) isName() bool     { return k == wordToken || k == quotedToken }

type token struct {
	kind       tokenKind
	start, end int
}

// is reports whether t is the given keyword, which must be in lower case.
func (t token) is(text, keyword string) bool {
	return t.end-t.start == len(keyword) && t.kind == wordToken && equalFold(text[t.start:t.end], keyword)
}

// scan returns the token at or after text[i]. Every token but the last, a bad
// one too, is at least one byte long.
func scan(text string, i int) token {
	for i < len(text) && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	if i == len(text) {
		return token{endToken, i, i}
	}
	kind, size := classify(text[i:])
	return token{kind, i, i + size}
}

// scanCode is scan without the comments.
func scanCode(text string, i int) token {
	t := scan(text, i)
	for t.kind.isComment() {
		t = scan(text, t.end)
	}
	return t
}

func classify(s string) (tokenKind, int) {
	c := s[0]
	switch c {
	case '(', ')', '[', ']', '{', '}', ',', ';', ':', '?', '=', '*', '%':
		return tokenKind(c), 1
	case '\'':
		return scanQuoted(s, stringToken)
	case '"':
		return scanQuoted(s, quotedToken)
	}
	if isWordByte(c) {
		return scanAlphanumeric(s, 0)
	}
	switch s[:min(2, len(s))] {
	case "--", "//":
		if n := strings.IndexAny(s, "\r\n"); n >= 0 {
			return commentToken, n + 1
		}
		return lastLineCommentToken, len(s)
	case "/*":
		return scanBlockComment(s)
	case "$$":
		if n := strings.Index(s[2:], "$$"); n >= 0 {
			return stringToken, n + 4
		}
		return unclosedToken, len(s)
	case "<=":
		return lessEqToken, 2
	case ">=":
		return greaterEqToken, 2
	case "!=", "<>":
		return notEqToken, 2
	case "+=":
		return plusEqToken, 2
	case "-=":
		return minusEqToken, 2
	case "..":
		return rangeToken, 2
	case "->":
		if at(s, 2) == '>' {
			return arrowToken, 3
		}
		return arrowToken, 2
	}
	switch c {
	case '-':
		// Cassandra takes the sign as part of a number, NaN, Infinity or an ISO duration.
		if next := at(s, 1); isDigit(next) || next == 'P' || next|0x20 == 'n' || next|0x20 == 'i' {
			return scanAlphanumeric(s, 1)
		}
		return '-', 1
	case '<', '>', '+', '/', '.':
		return tokenKind(c), 1
	}
	return strayToken, 1
}

// scanQuoted scans text between quotes, in which a doubled quote stands for one.
func scanQuoted(s string, kind tokenKind) (tokenKind, int) {
	for i := 1; ; i++ {
		n := strings.IndexByte(s[i:], s[0])
		if n < 0 {
			return unclosedToken, len(s)
		}
		i += n + 1
		if at(s, i) != s[0] {
			return kind, i
		}
	}
}

func scanBlockComment(s string) (tokenKind, int) {
	n := strings.Index(s[2:], "*/")
	switch {
	case n < 0:
		return unclosedToken, len(s)
	case strings.Contains(s[2:n+3], "/*"):
		return nestedCommentToken, n + 4
	}
	return commentToken, n + 4
}

// scanAlphanumeric scans a word or a constant that starts at s[sign]. The servers
// cut a run such as 1and in different places, so it is malformed here.
func scanAlphanumeric(s string, sign int) (tokenKind, int) {
	var kind tokenKind
	var n int
	switch {
	case isUUID(s):
		kind, n = uuidToken, uuidLength
	case isDigit(s[sign]):
		kind, n = scanNumber(s, sign)
	default:
		kind, n = scanWord(s, sign)
	}
	if next := at(s, n); isWordByte(next) || next == '$' || sign == 1 && !kind.isConstant() {
		return malformedToken, skip(s, n, isWordByte)
	}
	return kind, n
}

func scanWord(s string, sign int) (tokenKind, int) {
	n := skip(s, sign, isWordByte)
	word := s[sign:n]
	switch word[0] {
	case 'P':
		if matches(s[sign:], alternativeDuration) {
			return durationToken, sign + len(alternativeDuration)
		}
		if isISODuration(word[1:]) {
			return durationToken, n
		}
	case 'n', 'N', 'i', 'I':
		if equalFold(word, "nan") || equalFold(word, "infinity") {
			return floatToken, n
		}
		if equalFold(word, "null") {
			return nullToken, n
		}
	case 't', 'T', 'f', 'F':
		if equalFold(word, "true") || equalFold(word, "false") {
			return booleanToken, n
		}
	}
	return wordToken, n
}

func scanNumber(s string, sign int) (tokenKind, int) {
	if s[0] == '0' && at(s, 1)|0x20 == 'x' {
		return hexToken, skip(s, 2, isHex)
	}
	kind, n := integerToken, skip(s, sign, isDigit)
	if durationUnit(s[n:]) > 0 {
		return scanDuration(s, sign)
	}
	if at(s, n) == '.' && at(s, n+1) != '.' {
		kind, n = floatToken, skip(s, n+1, isDigit)
	}
	if at(s, n)|0x20 == 'e' {
		digits := n + 1
		if at(s, digits) == '+' || at(s, digits) == '-' {
			digits++
		}
		if isDigit(at(s, digits)) {
			kind, n = floatToken, skip(s, digits, isDigit)
		}
	}
	return kind, n
}

func scanDuration(s string, n int) (tokenKind, int) {
	for isDigit(at(s, n)) {
		n = skip(s, n, isDigit)
		unit := durationUnit(s[n:])
		if unit == 0 {
			return malformedToken, n
		}
		n += unit
	}
	return durationToken, n
}

// durationUnit returns the length of the unit that s starts with, or 0.
func durationUnit(s string) int {
	if s == "" || s[0] < 'A' {
		return 0
	}
	for _, unit := range [...]string{"mo", "ms", "us", "ns", "y", "w", "d", "h", "m", "s"} {
		if len(s) >= len(unit) && equalFold(s[:len(unit)], unit) {
			return len(unit)
		}
	}
	if strings.HasPrefix(s, "µs") || strings.HasPrefix(s, "µS") {
		return len("µs")
	}
	return 0
}

const alternativeDuration = "P0000-00-00T00:00:00"

// isISODuration reports whether s, after a P, spells an ISO 8601 duration.
func isISODuration(s string) bool {
	period, clock, hasClock := strings.Cut(s, "T")
	if hasClock {
		return hasDesignators(clock, "HMS") && (period == "" || hasDesignators(period, "YMD"))
	}
	return hasDesignators(period, "YMD") || hasDesignators(period, "W")
}

// hasDesignators reports whether s is one or more numbers, each followed by one of letters, in their order.
func hasDesignators(s, letters string) bool {
	for {
		n := skip(s, 0, isDigit)
		letter := strings.IndexByte(letters, at(s, n))
		if n == 0 || letter < 0 {
			return false
		}
		s, letters = s[n+1:], letters[letter+1:]
		if s == "" {
			return true
		}
	}
}

const (
	uuidShape  = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	uuidLength = len(uuidShape)
)

func isUUID(s string) bool { return at(s, 8) == '-' && matches(s, uuidShape) }

// matches reports whether s starts with shape, in which 0 is any digit and x any hex digit.
func matches(s, shape string) bool {
	if len(s) < len(shape) {
		return false
	}
	for i := range len(shape) {
		ok := s[i] == shape[i]
		switch shape[i] {
		case '0':
			ok = isDigit(s[i])
		case 'x':
			ok = isHex(s[i])
		}
		if !ok {
			return false
		}
	}
	return true
}

// equalFold compares s with a word of ASCII letters in lower case.
func equalFold(s, word string) bool {
	if len(s) != len(word) {
		return false
	}
	for i := range len(word) {
		if s[i]|0x20 != word[i] {
			return false
		}
	}
	return true
}

// at returns s[i], or 0 past the end.
func at(s string, i int) byte {
	if i < len(s) {
		return s[i]
	}
	return 0
}

func skip(s string, i int, class func(byte) bool) int {
	for i < len(s) && class(s[i]) {
		i++
	}
	return i
}

func isDigit(c byte) bool    { return c-'0' < 10 }
func isHex(c byte) bool      { return isDigit(c) || c|0x20-'a' < 6 }
func isWordByte(c byte) bool { return c|0x20-'a' < 26 || isDigit(c) || c == '_' }

// unquote returns the contents of a string or a quoted name.
func unquote(s string) string {
	switch s[0] {
	case '$':
		return s[2 : len(s)-2]
	case '"':
		return strings.ReplaceAll(s[1:len(s)-1], `""`, `"`)
	}
	return strings.ReplaceAll(s[1:len(s)-1], "''", "'")
}
