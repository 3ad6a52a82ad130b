package lint_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/lint"
	"github.com/cqlguard/cqlguard/internal/server"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the mutations")
	dmlMutants = flag.Int("dml", 1500, "how many reads and writes to mutate")
	ddlMutants = flag.Int("ddl", 80, "how many definitions to mutate; each that the server takes costs a change of schema")
)

// No table has an inet column, since the server would look a string up as a host name.
var mutationSchema = []string{
	"CREATE TYPE address (street text, zip int)",
	`CREATE TABLE t (k int, j text, c int, d timeuuid, v text, n bigint, f double, b boolean, ts timestamp, st int static, i int,
		s set<text>, l list<int>, m map<text, int>, fl frozen<list<int>>, u address, tp tuple<int, text>, e vector<float, 3>, du duration,
		PRIMARY KEY ((k, j), c, d))`,
	"CREATE INDEX by_i ON t (i)",
	"CREATE TABLE hits (k int, c int, n counter, PRIMARY KEY (k, c))",
}

const (
	timeUUID  = "8e14e760-7fa8-11eb-bc66-000000000001"
	partition = " WHERE k = 1 AND j = 'a'"
	row       = partition + " AND c = 2 AND d = " + timeUUID
)

var validDML = []string{
	"SELECT * FROM t" + row,
	"SELECT v, ttl(v), writetime(n) FROM t" + partition + " AND c > 1 AND c <= 9 LIMIT 5",
	"SELECT c, u.zip, m['a'] FROM t" + partition + " ORDER BY c DESC, d DESC",
	"SELECT k, j, count(*) FROM t GROUP BY k, j",
	"SELECT DISTINCT k, j, st FROM t WHERE token(k, j) > 0",
	"SELECT v FROM t" + partition + " AND (c, d) > (1, " + timeUUID + ") PER PARTITION LIMIT 2",
	"SELECT v FROM t WHERE k IN (1, 2) AND j = 'a' AND c IN (3, 4)",
	"SELECT v FROM t WHERE s CONTAINS 'a' AND m CONTAINS KEY 'b' AND f < 1.5 ALLOW FILTERING",
	"SELECT v FROM t WHERE i = 7",
	"INSERT INTO t (k, j, c, d, v, b, ts) VALUES (1, 'a', 2, now(), 'x', true, '2024-01-02') USING TTL 60",
	"INSERT INTO t (k, j, c, d, s, l, m) VALUES (1, 'a', 2, " + timeUUID + ", {'x'}, [1, 2], {'a': 1}) IF NOT EXISTS",
	"INSERT INTO t (k, j, c, d, u, tp, e, du) VALUES (1, 'a', 3, now(), {street: 'x', zip: 1}, (1, 'x'), [1.5, 2, 3], 1h)",
	"INSERT INTO t (k, j, st) VALUES (1, 'a', 4)",
	"UPDATE t USING TIMESTAMP 5 SET v = 'x', n = 7, fl = [1]" + row,
	"UPDATE t SET s = s + {'a'}, l = [1] + l, m = m - {'a'}" + row,
	"UPDATE t SET m['a'] = 1, u.zip = 2" + row + " IF v = 'x' AND n > 3",
	"UPDATE t SET st = 1" + partition,
	"UPDATE hits SET n = n + 1 WHERE k = 1 AND c = 2",
	"DELETE v, m['a'] FROM t" + row,
	"DELETE FROM t" + partition + " AND c >= 5",
	"DELETE FROM t" + row + " IF EXISTS",
	"BEGIN BATCH UPDATE t SET st = 1" + partition + "; DELETE FROM t" + row + "; APPLY BATCH",
	"BEGIN COUNTER BATCH UPDATE hits SET n = n - 1 WHERE k = 1 AND c = 2; APPLY BATCH",
}

// In these, @ becomes a name that is new each time.
var validDDL = []string{
	"CREATE TABLE @ (k int, c timeuuid, v text, st int static, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC)",
	"CREATE TABLE @ (k uuid PRIMARY KEY, s set<text>, m map<text, frozen<list<int>>>, u frozen<address>) WITH gc_grace_seconds = 60",
	"CREATE TABLE @ (k text, j int, c date, d int, n counter, PRIMARY KEY ((k, j), c, d)) WITH comment = 'x'",
	"CREATE TABLE @ (k int PRIMARY KEY, e vector<float, 3>) WITH compaction = {'class': 'LeveledCompactionStrategy'} AND default_time_to_live = 5",
	"CREATE TYPE @ (v text, l list<int>, u frozen<address>)",
	"CREATE INDEX @ ON t (KEYS(m))",
	"CREATE INDEX IF NOT EXISTS by_i ON t (i)",
	"ALTER TABLE t ADD @ list<text>",
	"ALTER TABLE hits ADD @ counter",
	"ALTER TABLE t DROP b",
	"ALTER TABLE hits RENAME c TO @",
	"ALTER TABLE t WITH bloom_filter_fp_chance = 0.1",
	"ALTER TYPE address ADD @ int",
	"DROP TYPE IF EXISTS @",
}

// kinds are the words and phrases that a slip puts in place of one another.
var kinds = [][]string{
	strings.Fields("k j c d v n f b ts st i s l m fl u tp e du zip street nowhere view"),
	{"t", "hits", "address", "by_i", "absent"},
	{"0", "1", "2", "-1", "60", "1.5", "0.1", "4000000000", "'a'", "'x'", "'2024-01-02'", "true", "null", "0xff", "1h", timeUUID,
		"550e8400-e29b-41d4-a716-446655440000", "now()", "uuid()", "[1]", "[1, 2]", "{'a'}", "{1}", "{'a': 1}", "{}", "(1, 'x')"},
	{"=", "<", ">", "<=", ">=", "!=", "IN", "CONTAINS"},
	{"+", "-"},
	{"AND", "OR"},
	{"ASC", "DESC"},
	{"TTL", "TIMESTAMP"},
	{"KEYS", "VALUES", "ENTRIES", "FULL"},
	{"ADD", "DROP", "ALTER"},
	strings.Fields("int text uuid timeuuid date float counter duration boolean address string set<int> list<set<int>> frozen<set<int>>"),
	{"list", "set", "map", "frozen", "tuple"},
	strings.Fields("gc_grace_seconds default_time_to_live comment compaction bloom_filter_fp_chance dclocal_read_repair_chance transactions ttl"),
}

var (
	word   = regexp.MustCompile(`'[^']*'|[\w.@-]*\d[\w.-]*|[\w@]+|[<>!]=|\S`)
	clause = regexp.MustCompile(` AND \w+ \S+ [^ ;]+|, \w+( \w+)?| ALLOW FILTERING| IF (NOT )?EXISTS| PRIMARY KEY| static| COUNTER| DISTINCT`)
	extras = []string{" ALLOW FILTERING", " IF EXISTS", " IF NOT EXISTS", " AND v = 'x'", " AND c = 1", " LIMIT 1", " ORDER BY d", " USING TTL 1"}
)

// mutate makes one slip. Most keep the syntax, since the parser alone finds the others.
func mutate(random *rand.Rand, text string) string {
	pick := func(list []string) string { return list[random.IntN(len(list))] }
	for {
		words, clauses := word.FindAllStringIndex(text, -1), clause.FindAllStringIndex(text, -1)
		at, replacement := words[random.IntN(len(words))], ""
		kind := slices.IndexFunc(kinds, func(kind []string) bool { return slices.Contains(kind, text[at[0]:at[1]]) })
		switch roll := random.IntN(40); {
		case roll == 0:
		case roll == 1:
			return text + pick(extras)
		case roll <= 4 && len(clauses) > 0:
			at = clauses[random.IntN(len(clauses))]
		case kind >= 0:
			replacement = pick(kinds[kind])
		default:
			continue
		}
		if mutant := text[:at[0]] + replacement + text[at[1]:]; mutant != text {
			return mutant
		}
	}
}

// tally counts the server's refusals, and those of them that lint called errors.
type tally struct{ valid, refused, agreed, meant, agreedOnMeaning int }

func (c tally) String() string {
	return fmt.Sprintf("%d valid; lint agreed on %d of %d refusals, and on %d of the %d that were not for syntax", c.valid, c.agreed, c.refused, c.agreedOnMeaning, c.meant)
}

func TestLintAgreesWithCassandraOnMutants(t *testing.T) {
	testcluster.Needs50(t, "vectors")
	keyspace := testkit.Keyspace(t, 1, mutationSchema...)
	session := testkit.PlainOnOneNode(t, keyspace)
	history := slices.Concat([]string{"CREATE KEYSPACE " + keyspace + " WITH replication = {'class': 'SimpleStrategy'}"}, mutationSchema)
	judge := func(text string, count *tally) (valid bool) {
		err := session.Query(text).Exec()
		refusal, fromServer := errors.AsType[gocql.RequestError](err)
		codes := []int{gocql.ErrCodeSyntax, gocql.ErrCodeInvalid, gocql.ErrCodeConfig, gocql.ErrCodeAlreadyExists, gocql.ErrCodeServer}
		if err != nil && (!fromServer || !slices.Contains(codes, refusal.Code())) {
			t.Fatalf("%s: %v", text, err)
		}
		linter := lint.Linter{Server: server.Cassandra, Keyspace: keyspace, Live: true}
		problems := runWith(t, linter, strings.Join(history, ";"), text).Problems
		problems = slices.DeleteFunc(problems, func(p lint.Problem) bool { return p.Severity != lint.Error })
		if err == nil {
			count.valid++
			if len(problems) > 0 {
				t.Fatalf("the server took %s\n%v", text, problems[0])
			}
			return true
		}
		agreed := min(1, len(problems))
		count.refused, count.agreed = count.refused+1, count.agreed+agreed
		if refusal.Code() != gocql.ErrCodeSyntax {
			count.meant, count.agreedOnMeaning = count.meant+1, count.agreedOnMeaning+agreed
		}
		if agreed == 0 {
			t.Logf("missed %s\n%v", text, err)
		}
		return false
	}

	random := rand.New(rand.NewPCG(*seed, 0))
	var originals, dml, ddl tally
	for _, text := range validDML {
		if !judge(text, &originals) {
			t.Errorf("the server refuses the original %s", text)
		}
	}
	for i := range *dmlMutants {
		judge(mutate(random, validDML[i%len(validDML)]), &dml)
	}
	for i := range *ddlMutants {
		text := strings.ReplaceAll(mutate(random, validDDL[i%len(validDDL)]), "@", fmt.Sprint("new", i))
		if judge(text, &ddl) {
			history = append(history, text)
		}
	}
	for name, count := range map[string]tally{"DML": dml, "DDL": ddl} {
		t.Logf("%s: %v", name, count)
		if 100*count.agreed < 95*count.refused {
			t.Errorf("%s: lint agreed on under 95%% of the refusals", name)
		}
	}
}
