package batch

// order keeps apart the writes whose order matters. Each write takes a lock on
// every step of its path: shared on the way, and exclusive on the table,
// partition or row that it changes. Locks are granted in the order of asking and
// held until the write is finished, so two such writes never share a batch and
// never overtake each other.
type order struct {
	locks map[uint64]*lock
	spare []*lock // never more than were once in use
}

func (o *order) newLock() *lock {
	last := len(o.spare) - 1
	if last < 0 {
		return new(lock)
	}
	l := o.spare[last]
	*l, o.spare = lock{}, o.spare[:last]
	return l
}

type lock struct {
	holders   int
	exclusive bool
	waiting   []*write
	// stamp is the highest timestamp that an earlier holder was sent with.
	stamp int64
}

func (wr *write) excludes(step int) bool { return step == wr.Depth-1 && !wr.Commutes }

func (l *lock) grant(exclusive bool) bool {
	if l.holders > 0 && (exclusive || l.exclusive) {
		return false
	}
	l.holders++
	l.exclusive = exclusive
	return true
}

// enter reports whether a new write may be sent at once.
func (o *order) enter(wr *write) bool {
	for step, key := range wr.Path[:wr.Depth] {
		l := o.locks[key]
		if l == nil {
			l = o.newLock()
			o.locks[key] = l
		}
		wr.locks[step] = l
		if len(l.waiting) > 0 || !l.grant(wr.excludes(step)) {
			l.waiting = append(l.waiting, wr)
			wr.waits++
		}
	}
	return wr.waits == 0
}

// leave gives up a finished write's locks, and passes on each write that may now be sent.
func (o *order) leave(wr *write, released func(*write)) {
	for step, l := range wr.locks[:wr.Depth] {
		l.holders--
		l.stamp = max(l.stamp, wr.stamp)
		for len(l.waiting) > 0 && l.grant(l.waiting[0].excludes(step)) {
			next := l.waiting[0]
			l.waiting[0], l.waiting = nil, l.waiting[1:]
			next.stamp = max(next.stamp, l.stamp+1)
			next.waits--
			if next.waits == 0 {
				released(next)
			}
		}
		if l.holders == 0 {
			delete(o.locks, wr.Path[step])
			o.spare = append(o.spare, l)
		}
	}
}
