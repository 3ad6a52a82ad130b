package registry

import "time"

// maxHistory bounds each of the maps in this file, which are guarded by mu.
const maxHistory = 1024

const (
	// A process that opens connections within reconnectGap of closing them,
	// reconnectStreak times in a row, has them kept for lingerTime.
	reconnectGap    = time.Second
	reconnectStreak = 3
	lingerTime      = 5 * time.Second
)

// reconnectHistory counts, for each config, how often in a row it has reconnected at once.
type reconnectHistory map[digest]reconnectCount

type reconnectCount struct {
	lastClose time.Time
	streak    int
}

var reconnects = reconnectHistory{}

func (history reconnectHistory) opened(key digest, now time.Time) {
	count, ok := history[key]
	if !ok || now.Sub(count.lastClose) >= reconnectGap {
		delete(history, key)
		return
	}
	count.streak++
	history[key] = count
}

// closed reports whether the connections should linger.
func (history reconnectHistory) closed(key digest, now time.Time) bool {
	if len(history) >= maxHistory {
		clear(history)
	}
	count := history[key]
	count.lastClose = now
	history[key] = count
	return count.streak >= reconnectStreak
}

const (
	// More than churnLimit sessions that open and close within churnWindow are a finding.
	churnWindow = 10 * time.Second
	churnLimit  = 10
)

// churnHistory counts short-lived sessions by their contact points.
type churnHistory map[string]churnCount

type churnCount struct {
	since    time.Time
	sessions int
}

var churn = churnHistory{}

func (history churnHistory) closed(contacts string, opened, now time.Time) {
	if now.Sub(opened) > churnWindow {
		return
	}
	if len(history) >= maxHistory {
		clear(history)
	}
	count := history[contacts]
	if now.Sub(count.since) > churnWindow {
		count = churnCount{since: now}
	}
	count.sessions++
	history[contacts] = count
}

func (history churnHistory) recent(contacts string, now time.Time) int {
	if count := history[contacts]; now.Sub(count.since) <= churnWindow {
		return count.sessions
	}
	return 0
}
