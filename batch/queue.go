package batch

import "time"

// queue holds the writes that may be sent in any order. A batch is cut only when
// it can leave, so the busier the cluster is, the fuller the batches are.
type queue struct {
	config     *Config
	lanes      map[laneKey]*lane
	partitions map[partitionKey]*partition
	// A lane with writes is in one of these.
	due, lingering []*lane
}

// laneKey is equal for writes that may share a batch. Those that cannot be
// replayed stay apart, so that they cost no others their retry.
type laneKey struct {
	table, destination         uint64
	alone, counter, idempotent bool
}

type lane struct {
	laneKey
	partitions []*partition // oldest first
	writes     int
	// due is set while the lane is in queue.due, and lingering while it is in queue.lingering.
	due, lingering bool
	// hurried lanes send batches that are not full, until they are empty.
	hurried bool

	// These bound a run of transient failures, with no success between.
	failingSince, lastFailure time.Time
}

type partitionKey struct {
	lane *lane
	hash uint64
}

type partition struct {
	hash   uint64
	writes []*write
	first  [1]*write // room for writes while there is one
	// The sums over writes.
	weight, bytes int
}

func (q *queue) add(wr *write, hurry bool) {
	key := laneKey{wr.Path[0], wr.Destination, wr.Alone, wr.Counter, wr.Idempotent}
	l := q.lanes[key]
	if l == nil {
		l = &lane{laneKey: key}
		q.lanes[key] = l
	}
	p := q.partitions[partitionKey{l, wr.Partition}]
	if p == nil {
		p = &partition{hash: wr.Partition}
		p.writes = p.first[:0]
		q.partitions[partitionKey{l, p.hash}], l.partitions = p, append(l.partitions, p)
	}
	p.writes, p.weight, p.bytes = append(p.writes, wr), p.weight+wr.Weight, p.bytes+wr.bytes
	l.writes++
	l.hurried = l.hurried || hurry || l.alone
	q.file(l)
}

// file puts a lane in the due list or the lingering list, as its writes require.
func (q *queue) file(l *lane) {
	switch {
	case l.writes == 0:
		l.hurried = false
	case l.due:
	// One more than fits, since the newest partition may still be growing.
	case l.hurried || l.writes > q.config.MaxStatements || len(l.partitions) > q.config.MaxPartitions:
		l.due, q.due = true, append(q.due, l)
	}
	if l.writes > 0 && !l.hurried && !l.lingering {
		l.lingering, q.lingering = true, append(q.lingering, l)
	}
}

// hurry makes all that is queued due.
func (q *queue) hurry() {
	for _, l := range q.lingering {
		l.lingering, l.hurried = false, true
		q.file(l)
	}
	q.lingering = q.lingering[:0]
}

// next returns a batch from the lane whose turn it is, or nil if none is due.
func (q *queue) next() *batch {
	if len(q.due) == 0 {
		return nil
	}
	l := q.due[0]
	q.due, l.due = q.due[1:], false
	b := q.cut(l)
	q.file(l)
	return b
}

// cut takes what fits of a lane's oldest partition, and then whole partitions.
// Only a batch of several is held to the server's threshold of size.
func (q *queue) cut(l *lane) *batch {
	b, config := &batch{lane: l}, q.config
	room := config.MaxStatements
	if l.alone {
		room = 1
	}
	b.writes = make([]*write, 0, min(room, l.writes, max(len(l.partitions[0].writes), config.MaxPartitions)))
	for taken := 0; taken < config.MaxPartitions && len(l.partitions) > 0; taken++ {
		p := l.partitions[0]
		// Several partitions gain only where one node holds them all.
		if taken > 0 && (l.destination == 0 || len(b.writes)+len(p.writes) > room ||
			b.weight+p.weight > config.MaxBatchSize || b.bytes+p.bytes > maxRequestBytes) {
			break
		}
		for len(p.writes) > 0 && len(b.writes) < room && b.admits(p.writes[0]) {
			wr := p.writes[0]
			p.writes[0], p.writes = nil, p.writes[1:]
			p.weight, p.bytes = p.weight-wr.Weight, p.bytes-wr.bytes
			l.writes--
			b.add(wr)
		}
		if len(p.writes) > 0 {
			if taken == 0 { // a busy partition must not starve the others
				l.partitions = append(l.partitions[1:], p)
			}
			break
		}
		l.partitions[0], l.partitions = nil, l.partitions[1:]
		delete(q.partitions, partitionKey{l, p.hash})
	}
	return b
}

// batch is writes that are sent together, none of which must follow another.
type batch struct {
	lane          *lane
	writes        []*write
	weight, bytes int
	// stamp is the earliest timestamp that suits each write without its own, and generation is theirs.
	stamp      int64
	generation uint64
}

func (b *batch) admits(wr *write) bool {
	return len(b.writes) == 0 || b.bytes+wr.bytes <= maxRequestBytes && (wr.OwnTimestamp || b.generation == 0 || b.generation == wr.generation)
}

func (b *batch) add(wr *write) {
	b.writes, b.weight, b.bytes = append(b.writes, wr), b.weight+wr.Weight, b.bytes+wr.bytes
	if !wr.OwnTimestamp {
		b.stamp, b.generation = max(b.stamp, wr.stamp), wr.generation
	}
}
