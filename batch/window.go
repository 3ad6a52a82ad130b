package batch

// window is how many batches may be in flight. It halves when the cluster is
// congested, and grows by one with each window's worth of successes.
type window struct {
	size, most float64
	// halvings tells apart the requests sent before and since the last one, so
	// that one moment of congestion halves the window once.
	halvings int
}

func (w *window) succeeded() { w.size = min(w.size+1/w.size, w.most) }

// congested halves the window, unless that has happened since the request was sent.
// Its argument is the count of halvings at that time.
func (w *window) congested(halvings int) {
	if halvings == w.halvings {
		w.size = max(w.size/2, 1)
		w.halvings++
	}
}
