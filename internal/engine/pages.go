package engine

import "time"

// pages is where a call stands in its result.
type pages struct {
	state    []byte // from which the next page starts; empty if there is none
	fetching chan Reply
	split    *split // nil unless the rest could be read as ranges
}

func (p *pages) arrived(c *Call, reply Reply) {
	c.checkReply(reply)
	p.state, p.fetching = nil, nil
	switch {
	case reply.Piece != nil:
		p.state = reply.Piece.State
	case reply.Err == nil && reply.Page != nil && !c.ManualPaging && !c.Batch:
		p.state = reply.Page.PageState()
		if p.split == nil && c.More() && c.splittable() && !countsRows(c.Target().Statement) {
			p.split = &split{rows: int64(reply.Page.NumRows()), handedOver: time.Now(), version: c.tableVersion()}
		}
	}
}

// More reports whether Next has a page to return.
func (c *Call) More() bool {
	return len(c.pages.state) > 0 || c.pages.split != nil && len(c.pages.split.pieces) > 0
}

// PrefetchAt returns the row of a page at which the reader should call StartNext.
func (c *Call) PrefetchAt(rows int) int { return max(1, int((1-c.Prefetch)*float64(rows))) }

// StartNext requests the next page, if there is one, without waiting for it.
func (c *Call) StartNext() {
	if p := &c.pages; c.More() && p.fetching == nil && (p.split == nil || p.split.reader == nil && !p.split.wanted()) {
		fetching, state := make(chan Reply, 1), p.state
		p.fetching = fetching
		go func() { fetching <- c.fetch(state) }()
	}
}

// Next returns the next page. More must be true.
func (c *Call) Next() (reply Reply) {
	if split := c.pages.split; split != nil {
		reply = split.next(c)
	} else {
		reply = c.nextWhole()
	}
	c.pages.arrived(c, reply)
	return reply
}

// nextWhole returns the next page of the caller's own query.
func (c *Call) nextWhole() Reply {
	if c.pages.fetching != nil {
		return <-c.pages.fetching
	}
	return c.fetch(c.pages.state)
}

func (c *Call) fetch(state []byte) Reply {
	m, start := c.newMessage(state), time.Now()
	reply := c.send(&m)
	reply.elapsed = time.Since(start)
	return reply
}

// Finish ends a call whose reader is done, after that many rows. It is called once.
func (c *Call) Finish(rows int, err error) {
	c.endObservation(rows, err)
	if c.pages.split != nil {
		c.pages.split.stop()
	}
	c.pages.state, c.pages.split = nil, nil
}
