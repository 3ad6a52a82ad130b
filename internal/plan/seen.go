package plan

import (
	"hash/maphash"
	"math"
	"sync/atomic"
)

// seenTexts counts recent texts by their hashes, in fixed memory. It may forget or
// mistake one, which costs speed and nothing else.
type seenTexts struct {
	seed maphash.Seed
	// Each slot holds, from the top, 32 bits of a text's hash, 24 of its last literals' hash, and a count.
	slots [1 << 14]atomic.Uint64
}

// The kinds of text, which are counted apart.
const (
	callersText = iota
	sentText
	liftedText
)

// before records a text, and returns how often it had been seen.
func (s *seenTexts) before(kind uint64, text string) int { return s.record(kind, text, 0, true) }

// variants records a lifted text, and returns how often its literals have differed from the time before.
func (s *seenTexts) variants(text string, literals [][]byte) int {
	var h maphash.Hash
	h.SetSeed(s.seed)
	for _, literal := range literals {
		_, _ = h.Write(literal)
		_ = h.WriteByte(0)
	}
	return s.record(liftedText, text, h.Sum64()>>40, false)
}

// record has two slots for a text, so that two texts that alternate cannot keep each other out.
func (s *seenTexts) record(kind uint64, text string, variant uint64, countRepeats bool) int {
	hash := maphash.String(s.seed, text) + kind*0x9e3779b97f4a7c15
	mark := hash>>32<<32 | variant<<8
	slots := [...]*atomic.Uint64{&s.slots[hash%uint64(len(s.slots))], &s.slots[(hash>>16)%uint64(len(s.slots))]}
	for _, slot := range slots {
		old := slot.Load()
		if old>>32 != hash>>32 {
			continue
		}
		count := old & math.MaxUint8
		if count < math.MaxUint8 && (countRepeats || old-count != mark) {
			count++
			slot.Store(mark | count)
		}
		return int(count)
	}
	slots[0].Store(mark)
	slots[1].Store(mark)
	return 0
}
