package engine

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/server"
)

const (
	planCacheBytes  = 32 << 20
	shapeCacheBytes = 32 << 20
)

// plan is all that a caller's text decides. It is immutable.
type plan struct {
	shape *shape
	// prepared is set if shape.text is what is sent; otherwise plain is.
	prepared bool
	// literals has, for each marker of the shape, the bytes of the literal that
	// it replaces, or nil for a marker of the caller's. It is nil if none was lifted.
	literals [][]byte
	markers  int // the caller's

	// plain is the caller's text, qualified with the session's keyspace; see also draft.tag.
	plain string
	// needsKeyspace is set if it could not be qualified for certain.
	needsKeyspace bool
	// dropsValues is set for a transaction block that the driver would not prepare.
	dropsValues bool
	// described is set if gocql would not prepare the text, and so would get its columns with every result.
	described bool
	// unlifted says why the literals stayed in the text, if that is worth a finding.
	unlifted string

	provisional bool      // the next call may get a better plan
	expires     time.Time // zero if never
}

type planKey struct {
	keyspace, text string
	// unprepared is set for an entry of a batch that gocql would not prepare.
	inBatch, unprepared bool
	lift, prepare       bool
}

func (c *Call) planKey(s *Statement) planKey {
	return planKey{
		keyspace: c.session.Keyspace, text: s.Text,
		inBatch: c.Batch, unprepared: c.Batch && len(s.Values) == 0 && s.Binder == nil,
		// A callback and named values must find the markers that the caller wrote.
		lift:    !c.settings.Disabled(guard.Lifting) && c.session.Cluster.Topology.Product() != server.Unknown && s.Binder == nil && !isNamed(s.Values),
		prepare: !c.settings.Disabled(guard.Preparing),
	}
}

// planner makes and keeps the plans of one cluster.
type planner struct {
	cluster   *Cluster
	plans     *otter.Cache[planKey, *plan]
	recent    recentPlans
	templates templates
	shapes    *otter.Cache[shapeKey, *shape]
	building  singleflight.Group
	sightings *sightings
	// These make a lifted text this planner's alone; see draft.tag.
	nonce    string
	editions [1024]editions // by a text's hash
}

func newPlanner(cluster *Cluster) *planner {
	return &planner{
		cluster: cluster, sightings: newSightings(), nonce: strings.ToLower(rand.Text()[:10]),
		plans: otter.Must(&otter.Options[planKey, *plan]{MaximumWeight: planCacheBytes, Weigher: func(key planKey, p *plan) uint32 {
			// A plan keeps its shape alive, whether or not that is still cached.
			return weight(256+3*len(key.text)+24*len(p.literals)) + p.shape.weight()
		}}),
		shapes: otter.Must(&otter.Options[shapeKey, *shape]{MaximumWeight: shapeCacheBytes, Weigher: func(_ shapeKey, s *shape) uint32 {
			return s.weight()
		}}),
	}
}

func weight(bytes int) uint32 { return uint32(min(bytes, 1<<30)) }

// plan fails only if ctx ends or the statement must be refused.
func (pl *planner) plan(ctx context.Context, key planKey) (*plan, error) {
	slot := pl.recent.slot(&key)
	if last := slot.Load(); last != nil && last.key == key && last.plan.holds(ctx) {
		return last.plan, nil
	}
	if p, ok := pl.plans.GetIfPresent(key); ok && p.holds(ctx) {
		pl.recent.offer(slot, key, p)
		return p, nil
	}
	p, err := pl.build(ctx, key)
	if err != nil {
		return nil, err
	}
	// A text is kept from its second sighting, so that one-off texts cost no memory.
	if pl.sightings.again(key.text) && !p.provisional {
		key.text = strings.Clone(key.text)
		pl.plans.Set(key, p)
	}
	return p, nil
}

func (p *plan) lifts(marker int) bool { return p.literals != nil && p.literals[marker] != nil }

func (p *plan) holds(ctx context.Context) bool { return p.shape.current(ctx) && !expired(p.expires) }

func expired(t time.Time) bool { return !t.IsZero() && time.Now().After(t) }

func (pl *planner) build(ctx context.Context, key planKey) (*plan, error) {
	if p := pl.templates.fill(ctx, key); p != nil {
		return p, nil
	}
	// On a shared connection, USE would move every other session too.
	verb := cql.FirstWord(key.text)
	if !key.inBatch && (verb == "use" || strings.EqualFold(key.text[:min(3, len(key.text))], "use")) {
		return nil, pl.cluster.spec.Driver.ErrUseStmt
	}
	driver := pl.cluster.spec.Driver
	parsed, err := cql.Parse(key.text)
	if err != nil {
		if key.inBatch || driver.Prepares(key.text) {
			pl.cluster.Schema.NoteUntracked()
		}
		return &plan{shape: unanalysedShape(verb), plain: key.text, needsKeyspace: key.keyspace != "", dropsValues: driver.unpreparedBlock(key.text)}, nil
	}
	if parsed.Kind == cql.Transaction && key.prepare {
		parsed = driver.respellBlock(parsed)
	}
	d := newDraft(pl, key, parsed)
	p := &plan{plain: d.plain(), needsKeyspace: d.needsKeyspace, markers: len(parsed.Markers)}
	if !parsed.Kind.IsDML() {
		p.shape = pl.newShape(parsed, key.keyspace, nil)
		return p, nil
	}
	wait := &patience{ctx: ctx, cluster: pl.cluster}
	defer wait.end()
	d.complete(wait, p)
	p.dropsValues = parsed.Kind == cql.Transaction && p.markers > 0 && !driver.Prepares(p.plain)
	pl.templates.offer(d, p)
	return p, ctx.Err()
}

// patience is how long one call waits for metadata. Most plans are made without
// waiting, so its timer starts only when it is needed.
type patience struct {
	ctx     context.Context
	cluster *Cluster
	cancel  context.CancelFunc
}

func (p *patience) context() context.Context {
	if p.cancel == nil {
		p.ctx, p.cancel = p.cluster.limit(p.ctx)
	}
	return p.ctx
}

func (p *patience) end() {
	if p.cancel != nil {
		p.cancel()
	}
}
