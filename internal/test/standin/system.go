package standin

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/route"
)

// Like older servers, functions lacks body and aggregates lacks return_type.
var systemSchema = []string{
	`system.local (key text PRIMARY KEY, data_center text, rack text, host_id uuid, release_version text, rpc_address inet,
		schema_version uuid, tokens set<text>, broadcast_address inet, listen_address inet, bootstrapped text, cluster_name text,
		cql_version text, native_protocol_version text, partitioner text, thrift_version text)`,
	`system.peers (peer inet PRIMARY KEY, data_center text, rack text, host_id uuid, release_version text, rpc_address inet,
		schema_version uuid, tokens set<text>, preferred_ip inet)`,
	`system.partitions (keyspace_name text, table_name text, start_key blob, end_key blob, id uuid,
		replica_addresses map<inet, text>, PRIMARY KEY (keyspace_name, table_name, start_key))`,
	`system.size_estimates (keyspace_name text, table_name text, range_start text, range_end text, mean_partition_size bigint,
		partitions_count bigint, PRIMARY KEY (keyspace_name, table_name, range_start, range_end))`,
	`system_schema.keyspaces (keyspace_name text PRIMARY KEY, durable_writes boolean, replication map<text, text>)`,
	`system_schema.tables (keyspace_name text, table_name text, id uuid, default_time_to_live int, flags set<text>,
		transactions map<text, text>, PRIMARY KEY (keyspace_name, table_name))`,
	`system_schema.columns (keyspace_name text, table_name text, column_name text, clustering_order text, kind text,
		position int, type text, PRIMARY KEY (keyspace_name, table_name, column_name))`,
	`system_schema.indexes (keyspace_name text, table_name text, index_name text, kind text, options map<text, text>,
		table_id uuid, index_id uuid, transactions map<text, text>, is_unique boolean, PRIMARY KEY (keyspace_name, table_name, index_name))`,
	`system_schema.types (keyspace_name text, type_name text, field_names list<text>, field_types list<text>,
		PRIMARY KEY (keyspace_name, type_name))`,
	`system_schema.views (keyspace_name text, view_name text, base_table_id uuid, base_table_name text, bloom_filter_fp_chance double,
		caching map<text, text>, comment text, compaction map<text, text>, compression map<text, text>, crc_check_chance double,
		dclocal_read_repair_chance double, default_time_to_live int, extensions map<text, blob>, gc_grace_seconds int, id uuid,
		include_all_columns boolean, max_index_interval int, memtable_flush_period_in_ms int, min_index_interval int,
		read_repair_chance double, speculative_retry text, where_clause text, PRIMARY KEY (keyspace_name, view_name))`,
	`system_schema.functions (keyspace_name text, function_name text, argument_types frozen<list<text>>, argument_names list<text>,
		called_on_null_input boolean, language text, return_type text, PRIMARY KEY (keyspace_name, function_name))`,
	`system_schema.aggregates (keyspace_name text, aggregate_name text, argument_types frozen<list<text>>, final_func text,
		initcond text, state_func text, state_type text, PRIMARY KEY (keyspace_name, aggregate_name))`,
}

// systemTables are empty and shared by all clusters.
var systemTables = sync.OnceValue(func() map[string]*table {
	tables := map[string]*table{}
	for _, text := range systemSchema {
		parsed, err := cql.Parse("CREATE TABLE " + text)
		if err != nil {
			panic(err)
		}
		t, err := new(keyspace).newTable(parsed.Definition)
		if err != nil {
			panic(err)
		}
		t.keyspace, t.name = parsed.Table.Keyspace, parsed.Table.Name
		tables[t.keyspace+"."+t.name] = t
	}
	return tables
})

// fill returns a copy of a system table with the rows that a node would show.
func (c *Cluster) fill(empty *table, self *node) *table {
	t := *empty
	t.buckets = map[int][]*row{}
	for _, n := range c.nodes {
		// The ring is fiction, as it is on a real cluster.
		token := strconv.FormatInt(math.MinInt64+int64(math.MaxUint64/uint64(len(c.nodes))*uint64(n.id)), 10)
		listed := []byte(n.listed)
		switch {
		case t.name == "local" && n == self:
			t.add("local", n.dc, "rack1", n.hostID, "3.9-SNAPSHOT", listed, make([]byte, 16), []string{token}, listed, listed,
				"COMPLETED", "local cluster", "3.4.2", "4", "org.apache.cassandra.dht.Murmur3Partitioner", "20.1.0")
		case t.name == "peers" && n != self && n.stop != nil:
			t.add(listed, n.dc, "rack1", n.hostID, "3.9-SNAPSHOT", listed, make([]byte, 16), []string{token}, listed)
		}
	}
	for name, k := range c.keyspaces {
		if t.name == "keyspaces" {
			t.add(name, true, k.replication)
		}
		for _, udt := range k.types {
			if t.name == "types" {
				t.add(name, udt.Name, udt.Fields, typeNames(udt.Args))
			}
		}
		for _, described := range k.tables {
			c.describe(described, &t)
		}
	}
	return &t
}

// describe adds what a system table says of one table or index.
func (c *Cluster) describe(t, system *table) {
	transactions := map[string]string{"enabled": strconv.FormatBool(t.transactional)}
	switch {
	case system.name == "partitions":
		for _, tablet := range t.tablets {
			roles := map[string]string{}
			for _, id := range tablet.Replicas {
				roles[string(c.nodes[id].listed)] = "FOLLOWER"
			}
			if tablet.Leader >= 0 {
				roles[string(c.nodes[tablet.Leader].listed)] = "LEADER"
			}
			system.add(t.keyspace, t.name, hashKey(tablet.First), hashKey(tablet.Last+1), t.id, roles)
		}
	case system.name == "indexes" && t.base != nil:
		options := map[string]string{"target": t.target()}
		if len(t.definition.Include) > 0 {
			options["include"] = strings.Join(t.definition.Include, ", ")
		}
		system.add(t.keyspace, t.base.name, t.name, "COMPOSITES", options, t.base.id, t.id, transactions, t.definition.Unique)
	case system.name == "tables" && t.base == nil:
		system.add(t.keyspace, t.name, t.id, t.defaultTTL, []string{"compound"}, transactions)
	case system.name == "columns" && t.base == nil:
		for i, c := range t.columns {
			order, kind, position := "none", "regular", -1
			if i < t.hashed {
				kind, position = "partition_key", i
			} else if i < t.keys {
				order, kind, position = "asc", "clustering", i-t.hashed
			} else if slices.Contains(t.static, c.name) {
				kind = "static"
			}
			system.add(t.keyspace, t.name, c.name, order, kind, position, c.typ.String())
		}
	}
}

// target lists an index's key, with the hashed columns in parentheses if there are several.
func (t *table) target() string {
	var names []string
	for _, c := range t.primaryKey() {
		names = append(names, c.name)
	}
	if t.hashed > 1 {
		names[0], names[t.hashed-1] = "("+names[0], names[t.hashed-1]+")"
	}
	return strings.Join(names, ", ")
}

func hashKey(hash int) []byte {
	if hash == 0 || hash > route.MaxHash {
		return []byte{}
	}
	return binary.BigEndian.AppendUint16(nil, uint16(hash))
}

// add inserts a row, given in the order of the columns.
func (t *table) add(values ...any) {
	encoded := make([][]byte, len(values))
	for i, value := range values {
		var elements [][][]byte
		switch v := value.(type) {
		case []byte:
			encoded[i] = v
		case string:
			encoded[i] = []byte(v)
		case bool:
			encoded[i] = encodeBool(v)
		case int:
			encoded[i] = encodeInteger(int64(v), intType)
		case []string:
			for _, element := range v {
				elements = append(elements, [][]byte{[]byte(element)})
			}
		case map[string]string:
			for key, element := range v {
				elements = append(elements, [][]byte{[]byte(key), []byte(element)})
			}
		}
		if elements != nil {
			encoded[i] = collection(elements, t.columns[i].typ)
		}
	}
	r := t.row(encoded[:t.keys])
	for i := t.keys; i < len(encoded); i++ {
		r.cells[t.columns[i].name] = cell{value: encoded[i]}
	}
}

func typeNames(types []cql.Type) []string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.String()
	}
	return names
}
