package check

import (
	"encoding/binary"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/dml"
	"github.com/cqlguard/cqlguard/internal/rule"
	"github.com/cqlguard/cqlguard/internal/server"
)

// A number that is a time from 2001 to 2099 in seconds or in milliseconds is
// taken to be one. As microseconds it would lie in the first weeks of 1970.
const firstSecond, lastSecond = 1_000_000_000, 4_102_444_800

// writeTimestamp returns the timestamp that a statement is written with, and
// whether it is certain. Zero stands for the time at which the request is sent.
func writeTimestamp(p *part, request *Request) (int64, bool) {
	if p.TimestampValue.Term != nil {
		given, known := p.TimestampValue.Value(request.Values)
		if len(given.Bytes) == 8 {
			timestamp := int64(binary.BigEndian.Uint64(given.Bytes))
			return timestamp, timestamp != 0
		}
		if !known || !given.Unset {
			return 0, false
		}
	}
	if p.limits.kind == server.YCQL { // which ignores the protocol's timestamp
		return 0, true
	}
	return request.Timestamp, true
}

func (r *run) timestampUnit(p *part, request *Request) {
	if p.TimestampValue.Term == nil && request.Timestamp == 0 || p.Kind == cql.Select || !p.Kind.IsDML() {
		return
	}
	timestamp, _ := writeTimestamp(p, request)
	why := cause{span: p.Span}
	switch {
	case timestamp >= firstSecond && timestamp < lastSecond:
		why.detail = "the write's timestamp is in seconds, so any write in microseconds outranks it"
	case timestamp >= 1000*firstSecond && timestamp < 1000*lastSecond:
		why.detail = "the write's timestamp is in milliseconds, so any write in microseconds outranks it"
	default:
		return
	}
	r.measure(&p.subject, rule.TimestampUnit, unbounded, why)
}

// deletesByKey reports whether s deletes all rows that start with the key columns that it fixes.
func deletesByKey(s *dml.Statement) bool {
	return s.Kind == cql.Delete && len(s.Selectors) == 0 && s.Partition != nil && len(s.Where) == len(s.Partition)+len(s.Clustering)
}

// deletion is the rows that a statement deletes, and the timestamp under which it does.
type deletion struct {
	table     string
	key       string // of the partition and the leading clustering columns
	timestamp int64
}

// eachDeletion visits each deletion that would cover a statement's row, from
// its whole partition to the row alone. It visits none if the key is not certain.
func eachDeletion(p *part, request *Request, visit func(d deletion, narrowest bool)) {
	timestamp, certain := writeTimestamp(p, request)
	columns, partitionKnown := dml.Key(nil, p.Partition, request.Values)
	columns, rowKnown := dml.Key(columns, p.Clustering, request.Values)
	if !certain || p.Partition == nil || !partitionKnown {
		return
	}
	var key []byte
	for i, column := range columns {
		key = cql.AppendElement(key, column)
		if i+1 >= len(p.Partition) {
			visit(deletion{p.table, string(key), timestamp}, rowKnown && i+1 == len(columns))
		}
	}
}

// deletedWrites finds a write that a deletion in the same batch covers. Under
// one timestamp the deletion wins, in whichever order the two stand.
func (r *run) deletedWrites(settings *Settings, entries []Request) {
	deleted := map[deletion]bool{}
	eachPart(settings, entries, func(p *part, entry *Request) {
		if !deletesByKey(p.Statement) {
			return
		}
		eachDeletion(p, entry, func(d deletion, narrowest bool) {
			if narrowest {
				deleted[d] = true
			}
		})
	})
	eachPart(settings, entries, func(p *part, entry *Request) {
		if p.Kind == cql.Delete {
			return
		}
		eachDeletion(p, entry, func(d deletion, _ bool) {
			if deleted[d] {
				r.measure(&p.subject, rule.BatchDeletesWrite, unbounded, cause{detail: "the batch deletes the row that it writes, under one timestamp, so the write is lost", span: p.Span})
			}
		})
	})
}
