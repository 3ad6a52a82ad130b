package breaker

import "time"

const (
	budgetWindow = 10 * time.Second
	// freeRetries in a window are always allowed, so that a quiet process can retry at all.
	freeRetries = 100
)

// Budget keeps retries to a share of recent requests. It is safe for concurrent use.
type Budget struct{ requests, retries tally }

// NewBudget returns a budget that has seen no request.
func NewBudget() *Budget {
	b := new(Budget)
	b.requests.init(budgetWindow)
	b.retries.init(budgetWindow)
	return b
}

// Earn counts a request.
func (b *Budget) Earn() { b.requests.add() }

// Spend reports whether one more retry stays within that share, and counts it if so.
func (b *Budget) Spend(share float64) bool { return b.SpendAll(1, share) }

// SpendAll is Spend for so many retries, which are all allowed or none.
func (b *Budget) SpendAll(retries int, share float64) bool {
	if float64(b.retries.sum()+retries-1) >= freeRetries+share*float64(b.requests.sum()) {
		return false
	}
	for range retries {
		b.retries.add()
	}
	return true
}
