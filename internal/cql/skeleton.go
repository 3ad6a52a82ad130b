package cql

// Skeleton appends to dst a text with each constant reduced to its kind and sign,
// and to constants those terms. Texts with equal skeletons parse alike. It reports
// false for a text that does not lex, or has a constant that is never lifted.
func Skeleton(dst []byte, constants []Term, text string) (_ []byte, _ []Term, ok bool) {
	done := 0
	for t := scan(text, 0); t.kind != endToken; t = scan(text, t.end) {
		if t.kind > commentToken {
			return dst, constants, false
		}
		if !t.kind.isConstant() {
			continue
		}
		constants = append(constants, Term{Kind: String + TermKind(t.kind-stringToken), Span: Span{t.start, t.end}, Source: text[t.start:t.end]})
		term := &constants[len(constants)-1]
		if !liftable(term) {
			return dst, constants, false
		}
		// No token starts with a kind's byte. The sign counts since `c -1` is a subtraction.
		dst = append(append(dst, text[done:t.start]...), byte(t.kind))
		if text[t.start] == '-' {
			dst = append(dst, byte(endToken))
		}
		done = t.end
	}
	return append(dst, text[done:]...), constants, true
}
