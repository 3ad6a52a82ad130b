package plan

import (
	"hash/maphash"
	"sync/atomic"
)

// seenTexts remembers recent texts by their hashes, in fixed memory. It may
// forget or mistake one, which costs speed and nothing else.
type seenTexts struct {
	seed     maphash.Seed
	texts    [1 << 14]atomic.Uint32
	literals [1 << 12]atomic.Uint64
}

// before records a caller's text, and reports whether it had been seen.
func (s *seenTexts) before(text string) bool {
	return s.record(maphash.String(s.seed, text))
}

// sentBefore is before for a text that is sent, which may equal the caller's.
func (s *seenTexts) sentBefore(text string) bool {
	return s.record(^maphash.String(s.seed, text))
}

// record has two slots for a hash, so that two texts that alternate cannot keep each other out.
func (s *seenTexts) record(hash uint64) bool {
	mark := uint32(hash >> 32)
	first, second := &s.texts[hash%uint64(len(s.texts))], &s.texts[(hash>>16)%uint64(len(s.texts))]
	if first.Load() == mark || second.Load() == mark {
		return true
	}
	first.Store(mark)
	second.Store(mark)
	return false
}

// varies reports whether a lifted text has been seen with other literals than these.
func (s *seenTexts) varies(text string, literals [][]byte) bool {
	var h maphash.Hash
	h.SetSeed(s.seed)
	for _, literal := range literals {
		_, _ = h.Write(literal)
		_ = h.WriteByte(0)
	}
	// A slot holds half of the text's hash above half of the first literals' hash.
	hash := maphash.String(s.seed, text)
	slot, mark := &s.literals[hash%uint64(len(s.literals))], hash>>32<<32|h.Sum64()>>32
	if first := slot.Load(); first>>32 == mark>>32 {
		return first != mark
	}
	slot.Store(mark)
	return false
}
