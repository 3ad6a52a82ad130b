package lint_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/internal/check"
	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

var migrated = []string{
	"CREATE TYPE address (street text, phones set<text>)",
	"CREATE TYPE point (x int)",
	"CREATE TABLE t (k int, c int, v int, gone text, i int, p point, m map<int, int>, e vector<float, 3>, PRIMARY KEY (k, c))",
	"CREATE INDEX by_i ON t (i)",
	"ALTER TABLE t DROP gone",
}

// mistakes pairs statements that Cassandra refuses with what lint says of them.
var mistakes = map[string]string{
	"CREATE TABLE n (k int PRIMARY KEY, v string)":                                       "no type shop.string",
	"CREATE TABLE n (k int PRIMARY KEY, v integer)":                                      "write int",
	"CREATE TABLE n (k int, v int)":                                                      "no primary key",
	"CREATE TABLE n (k int, PRIMARY KEY (id))":                                           "names id, which is not a column",
	"CREATE TABLE n (k set<int> PRIMARY KEY)":                                            "k is not frozen",
	"CREATE TABLE n (k int PRIMARY KEY, k text)":                                         "declared twice",
	"CREATE TABLE n (k int PRIMARY KEY, token text)":                                     "reserved word",
	"CREATE TABLE n (k int PRIMARY KEY, v int static)":                                   "can be static only",
	"CREATE TABLE n (k int PRIMARY KEY, v list<set<int>>)":                               "write list<frozen<set<int>>>",
	"CREATE TABLE n (k int PRIMARY KEY, v address)":                                      "must be frozen",
	"CREATE TABLE n (k int, c int, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (k ASC)": "not a clustering column",
	"CREATE TABLE n (k int PRIMARY KEY) WITH dclocal_read_repair_chance = 0.1":           "4.0 removed",
	"CREATE TABLE n (k int PRIMARY KEY) WITH transactions = {'enabled': true}":           "--server ycql",
	"CREATE TABLE n (k int PRIMARY KEY) WITH compaction = {'class': 'Leveled'}":          "names no class",
	"CREATE TABLE t (k int PRIMARY KEY)":                                                 "already exists",
	"CREATE KEYSPACE never_made":                                                         "needs its replication",
	"CREATE INDEX ON t (w)":                                                              "no column w",
	"CREATE INDEX ON t (k)":                                                              "whole partition key",
	"CREATE INDEX ON t (i)":                                                              "same way as by by_i",
	"CREATE INDEX ON t (KEYS(v))":                                                        "with KEYS()",
	"ALTER TABLE t ADD v int":                                                            "already has a column v",
	"ALTER TABLE t ADD gone int":                                                         "was dropped as text",
	"ALTER TABLE t DROP w":                                                               "no column w",
	"ALTER TABLE t DROP c":                                                               "key column c",
	"ALTER TABLE t DROP i":                                                               "has an index",
	"ALTER TABLE t DROP p":                                                               "not frozen",
	"ALTER TABLE t RENAME v TO w":                                                        "only key columns",
	"ALTER TABLE t ALTER v TYPE bigint":                                                  "cannot be changed",
	"ALTER TYPE point ADD x int":                                                         "already has a field",
	"DROP TABLE n":                                                                       "no table shop.n",
	"DROP INDEX by_v":                                                                    "no index shop.by_v",
	"DROP TYPE point":                                                                    "still used by t",
	"INSERT INTO t (k, c, e) VALUES (1, 1, [1, 2])":                                      "a vector of length 2",
	"INSERT INTO t (k, c, v) VALUES (1, 1, 'secret')":                                    "v takes int, but is given a string",

	"CREATE TABLE n (k int PRIMARY KEY) WITH compaction = {'class': 'DateTieredCompactionStrategy'}": "5.0 removed",
	"CREATE TABLE n (k int PRIMARY KEY) WITH compression = {'sstable_compression': 'LZ4Compressor'}": "5.0 removed",
}

func TestEachMistakeIsNamed(t *testing.T) {
	for text, want := range mistakes {
		problems := runWith(t, lint.Linter{Server: server.Cassandra, Keyspace: "shop", Live: true}, strings.Join(migrated, ";"), text).Problems
		if len(problems) != 1 || problems[0].Severity != lint.Error || !strings.Contains(problems[0].String(), want) || strings.Contains(problems[0].String(), "secret") {
			t.Errorf("%s: got %v, want %q", text, problems, want)
		}
	}
}

func TestCassandraRefusesEachMistake(t *testing.T) {
	testcluster.Needs50(t, "vectors")
	session := testkit.PlainOnOneNode(t, testkit.Keyspace(t, 1, migrated...))
	for text := range mistakes {
		if session.Query(text).Exec() == nil {
			t.Errorf("the server took %s", text)
		}
	}
}

func TestWarningsAndFalseAlarms(t *testing.T) {
	const series = "CREATE TABLE t (k int, at timestamp, PRIMARY KEY (k, at))"
	for text, want := range map[string]string{
		"CREATE TABLE t (ok boolean PRIMARY KEY)":                      "1:17 tiny-partition-key",
		"CREATE TABLE t (status text, k int, PRIMARY KEY (status, k))": "1:17 tiny-partition-key",
		"CREATE TABLE t (status text PRIMARY KEY, label text)":         "",
		"CREATE TABLE t (ok boolean, k int, PRIMARY KEY ((ok, k)))":    "",
		series: "1:24 unbounded-partition",
		series + " WITH default_time_to_live = 60":                                 "",
		series + "; ALTER TABLE t WITH default_time_to_live = 60":                  "",
		"CREATE TABLE t (k int, day int, at timeuuid, PRIMARY KEY ((k, day), at))": "",
		"CREATE TABLE t (k int PRIMARY KEY) WITH gc_grace_seconds = 0":             "1:41 zero-grace",

		"CREATE TABLE t (k int PRIMARY KEY, v text); ALTER TABLE t DROP v;\nALTER TABLE t ADD v blob":   "2:19 column-retyped",
		"CREATE TABLE t (k int PRIMARY KEY, v text); ALTER TABLE t DROP v; ALTER TABLE t ADD v varchar": "",
		"CREATE TABLE t (k int PRIMARY KEY, s set<int>); INSERT INTO t (k, s) VALUES (1, {1})":          "",

		"ALTER TABLE elsewhere ADD v int":                                          "",
		"CREATE TABLE t (k int PRIMARY KEY, v adress)":                             "1:36 undefined",
		"CREATE TABLE t (k int PRIMARY KEY); DROP TABLE t;\nDROP TABLE t":          "2:12 refused",
		"DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY); DROP TABLE IF EXISTS u": "",

		"CREATE TABLE t (k int PRIMARY KEY); SELECT ${column} FROM t WHERE k = 1; DROP TABLE ${old}":                 "",
		"CREATE TABEL ${keyspace}.t (k int PRIMARY KEY)":                                                             "1:8 syntax",
		"CREATE KEYSPACE ${keyspace} WITH replication = ${replication}; USE ${keyspace};":                            "",
		"CREATE TABLE ${keyspace}.t (k int PRIMARY KEY) WITH gc_grace_seconds = ${grace};\nSELECT v FROM shop.t":     "2:8 refused",
		"CREATE TABLE {{.Keyspace}}.t (k int PRIMARY KEY, d date); INSERT INTO t (k, d) VALUES (${id}, '${today}');": "",
	} {
		testkit.Equal(t, text, places(run(t, server.Cassandra, text)), want)
	}
	const ranges = "CREATE TABLE t (h int, r1 int, r2 text, PRIMARY KEY (h, r1, r2)); DELETE FROM t WHERE h = 1 AND r1 < 5 AND r2 <= 'x'"
	testkit.Equal(t, "two ranges on YCQL", places(run(t, server.YCQL, ranges)), "")
	testkit.Equal(t, "two ranges on Cassandra", places(run(t, server.Cassandra, ranges)), "1:108 refused")
	const old = "CREATE TABLE t (k int PRIMARY KEY) WITH read_repair_chance = 0.1"
	testkit.Equal(t, "on Cassandra 3", places(runWith(t, lint.Linter{Server: server.Cassandra, Version: 3}, old)), "")
	problems := run(t, server.Cassandra, "CREATE TABLE ${Keyspace}.t (k int PRIMARY KEY, l list<int>)").Problems
	testkit.Equal(t, "a template's table", problems[0].Table, "${Keyspace}.t")
}

func TestFoldersAreReadAsMigrationToolsDo(t *testing.T) {
	const create, add, drop = "CREATE TABLE t (k int PRIMARY KEY)", "ALTER TABLE t ADD v int", "ALTER TABLE t DROP v"
	for want, files := range map[string]map[string]string{
		"": {
			"2_x.up.cql": create, "2_x.down.cql": "DROP TABLE t", "9_x.up.cql": add, "9_x.down.cql": drop,
			"10_x.up.cql": drop, "10_x.down.cql": add, "011_x.up.cql": add,
		},
		"U1_1__x.cql":  {"V1__x.cql": create, "V1_1__x.cql": add, "U1_1__x.cql": drop + ";" + drop, "V1_10__x.cql": drop, "V1_2__x.cql": "UPDATE t SET v = 1 WHERE k = 1"},
		"2_x.down.sql": {"1_x.up.sql": create, "2_x.up.sql": add, "2_x.down.sql": add},
		"1_seed.cql":   {"1_seed.cql": "INSERT INTO t (k) VALUES (1)", "2_table.cql": create},
	} {
		dir := t.TempDir()
		for name, text := range files {
			testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		asTheShellLists, err := filepath.Glob(filepath.Join(dir, "*"))
		testkit.Must(t, err)
		for _, paths := range [][]string{{dir}, asTheShellLists} {
			scripts, err := lint.ReadAll(paths, nil)
			testkit.Must(t, err)
			linter := lint.Linter{Server: server.Cassandra}
			linter.Guard, err = check.Open(&guard.Policy{})
			testkit.Must(t, err)
			var blamed []string
			for _, p := range linter.Scripts(scripts).Problems {
				blamed = append(blamed, filepath.Base(p.File))
			}
			testkit.Equal(t, "files with findings", strings.Join(slices.Compact(blamed), " "), want)
		}
	}
}
