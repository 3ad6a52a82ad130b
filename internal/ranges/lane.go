package ranges

import (
	"slices"

	"github.com/cqlguard/cqlguard/internal/topology"
)

// task is a part of a [Run] that is still to be read.
type task struct {
	Part
	lane *lane
	load float64 // the time of its pages so far, as a share of what a range should take
	// shorten asks that the task be ended with the partition that it has reached.
	shorten, shortened bool

	failures int // at its next page
	failedAt *topology.Node
	// narrowings counts the failed ranges that the task was cut from, the last of
	// which set maxWidth. They count as attempts, or a spot that cannot be read
	// would be closed in on for hours.
	narrowings int
	maxWidth   float64
}

// narrow ends a task at last, and gives the rest back to its lane.
func (t *task) narrow(last int64) {
	if rest, ok := t.after(Span{t.First, last}); ok {
		t.Last = last
		t.lane.push(&task{Part: Part{Span: rest}, narrowings: t.narrowings, maxWidth: t.maxWidth})
	}
}

// lane holds the tasks that one node is first in line for. Workers take from the
// lanes evenly, and so keep every node busy.
type lane struct {
	tasks  []*task // the next one last
	width  float64
	active int
}

func (l *lane) push(t *task) {
	t.lane = l
	l.tasks = append(l.tasks, t)
	l.width += t.Width()
}

func (l *lane) next() *task { return l.tasks[len(l.tasks)-1] }

// begin takes the next task out.
func (l *lane) begin() {
	l.width -= l.next().Width()
	l.tasks = l.tasks[:len(l.tasks)-1]
	l.active++
}

// deal cuts parts along the ring, and gives each piece to the replica that has the fewest.
func deal(parts []Part, ends []int64, least float64, replicas func(int64, *topology.Node) []*topology.Node) (lanes []*lane) {
	byNode := map[*topology.Node]*lane{}
	laneOf := func(node *topology.Node) *lane {
		if byNode[node] == nil {
			byNode[node] = new(lane)
			lanes = append(lanes, byNode[node])
		}
		return byNode[node]
	}
	add := func(part Part) {
		var best *lane
		for _, node := range replicas(part.First, nil) {
			if l := laneOf(node); best == nil || len(l.tasks) < len(best.tasks) {
				best = l
			}
		}
		if best == nil {
			best = laneOf(nil)
		}
		best.push(&task{Part: part})
	}
	for _, part := range parts {
		if part.State != nil {
			add(part)
			continue
		}
		for rest, more := part.Span, true; more; {
			piece := alongRing(rest, ends, least)
			add(Part{Span: piece})
			rest, more = rest.after(piece)
		}
	}
	for _, l := range lanes {
		slices.Reverse(l.tasks)
	}
	return lanes
}
