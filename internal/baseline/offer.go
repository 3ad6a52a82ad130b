package baseline

import "context"

// WriteEnv names the variable that makes guardtest add findings to a file.
const WriteEnv = "CQLGUARD_WRITE_BASELINE"

// Offer lets a listener accept the finding that it is being told of, which then
// rejects nothing. It is made only while WriteEnv is set.
type Offer struct {
	Entry    Entry
	Accepted bool
}

type offerKey struct{}

// WithOffer returns the context for the listeners of one finding.
func WithOffer(ctx context.Context, offer *Offer) context.Context {
	return context.WithValue(ctx, offerKey{}, offer)
}

// OfferIn returns the offer that ctx carries, or nil.
func OfferIn(ctx context.Context) *Offer {
	offer, _ := ctx.Value(offerKey{}).(*Offer)
	return offer
}
