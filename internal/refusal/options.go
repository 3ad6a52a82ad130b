package refusal

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cqlguard/cqlguard/internal/cql"
)

var (
	// numbers gives the range of each of Cassandra's numeric table options.
	numbers = map[string]struct {
		least, most float64
		whole       bool
	}{
		"bloom_filter_fp_chance":      {0.00006, 1, false},
		"crc_check_chance":            {0, 1, false},
		"default_time_to_live":        {0, maxTTL, true},
		"gc_grace_seconds":            {0, 1<<31 - 1, true},
		"max_index_interval":          {1, 1<<31 - 1, true},
		"memtable_flush_period_in_ms": {0, 1<<31 - 1, true},
		"min_index_interval":          {1, 1<<31 - 1, true},
	}
	mapOptions   = []string{"caching", "compaction", "compression"}
	otherOptions = strings.Fields("additional_write_policy allow_auto_snapshot cdc comment extensions id incremental_backups memtable read_repair speculative_retry")
	removedIn4   = []string{"dclocal_read_repair_chance", "read_repair_chance"}

	// classes lists those that Cassandra ships. Any other needs its package's name.
	classes = map[string][]string{
		"compaction":  {"SizeTieredCompactionStrategy", "LeveledCompactionStrategy", "TimeWindowCompactionStrategy", "UnifiedCompactionStrategy"},
		"compression": {"LZ4Compressor", "SnappyCompressor", "DeflateCompressor", "ZstdCompressor", "NoopCompressor"},
		"replication": {"NetworkTopologyStrategy", "SimpleStrategy"},
	}
)

// tableOptions judges for Cassandra only, since YCQL takes and ignores many.
func (r *reviewer) tableOptions() {
	if !r.cassandra {
		return
	}
	r.distinctOptions()
	for _, option := range r.Definition.Options {
		_, numeric := numbers[option.Name]
		switch name := option.Name; {
		case name == "transactions" || name == "tablets":
			r.refuse(option.Span, "leave it out, or lint with --server ycql", "Cassandra has no table option %s, which is YCQL's", name)
		case slices.Contains(removedIn4, name):
			if r.version >= 4 {
				r.refuse(option.Span, "leave it out, or lint with --cassandra-version 3", "Cassandra 4.0 removed the option %s", name)
			}
		case templated(r.Text[option.Span.Start:option.Span.End]):
		case numeric:
			r.number(option)
		case slices.Contains(mapOptions, name):
			r.class(option)
		case name == "comment" && option.Entries != nil:
			r.refuse(option.Span, "", "comment takes a string")
		case !slices.Contains(otherOptions, name) && r.version <= LatestCassandra:
			r.refuse(option.Span, "check the spelling", "Cassandra has no table option %s", name)
		}
	}
}

func (r *reviewer) distinctOptions() {
	options := r.Definition.Options
	if i := firstRepeat(options, func(o cql.Option) string { return o.Name }); i >= 0 {
		r.refuse(options[i].Span, "keep one of the two", "the option %s is given twice", options[i].Name)
	}
}

func (r *reviewer) number(option cql.Option) {
	limits := numbers[option.Name]
	n, err := strconv.ParseFloat(option.Value, 64)
	if err != nil || n < limits.least || n > limits.most || limits.whole && strings.Contains(option.Value, ".") {
		noun := map[bool]string{false: "a number", true: "a whole number"}[limits.whole]
		r.refuse(option.Span, "", "%s takes %s from %s to %.0f", option.Name, noun, strconv.FormatFloat(limits.least, 'f', -1, 64), limits.most)
	}
}

// class checks an option that is a map, and the class that it names.
func (r *reviewer) class(option cql.Option) {
	known, class := classes[option.Name], option.Entries["class"]
	short := class[strings.LastIndexByte(class, '.')+1:]
	switch {
	case option.Entries == nil:
		if r.version >= 4 {
			r.refuse(option.Span, "write it as {'key': 'value'}", "%s takes a map", option.Name)
		}
	case known == nil:
	case short == "DateTieredCompactionStrategy":
		if r.version >= 5 {
			r.refuse(option.Span, "use TimeWindowCompactionStrategy", "Cassandra 5.0 removed DateTieredCompactionStrategy")
		}
	case option.Entries["sstable_compression"]+option.Entries["chunk_length_kb"] != "":
		if r.version >= 5 {
			r.refuse(option.Span, "write class and chunk_length_in_kb", "Cassandra 5.0 removed sstable_compression and chunk_length_kb")
		}
	case class == "" && option.Name == "compression":
	case class == short && !slices.Contains(known, class) && r.version <= LatestCassandra:
		r.refuse(option.Span, "give 'class' as one of "+strings.Join(known, ", "), "%s names no class that Cassandra has", option.Name)
	}
}

func (r *reviewer) keyspaceOptions() {
	if !r.cassandra || r.Kind == cql.Drop {
		return
	}
	r.distinctOptions()
	if _, given := r.Definition.Option("replication"); !given && r.Kind == cql.Create {
		r.refuse(r.Span, "add WITH replication = {...}, or lint with --server ycql", "a keyspace needs its replication")
	}
	for _, option := range r.Definition.Options {
		switch {
		case templated(r.Text[option.Span.Start:option.Span.End]):
		case option.Name == "replication":
			r.class(option)
		case option.Name != "durable_writes" && r.version <= LatestCassandra:
			r.refuse(option.Span, "check the spelling", "Cassandra has no keyspace option %s", option.Name)
		}
	}
}
