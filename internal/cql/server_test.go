package cql

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

// randomLiterals returns a generator of literals for each type.
func randomLiterals(r *rand.Rand) map[string]func() string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	integer := func(bits int) func() string {
		return func() string { return fmt.Sprint(int64(r.Uint64()) >> (63 - r.IntN(bits))) }
	}
	number := func() string {
		return fmt.Sprintf(pick("%.0f", "%.0f.", "%.3f", "%e", "%.25E"), r.NormFloat64()*math.Pow10(r.IntN(40)-20))
	}
	instant := func(layout func() string) func() string {
		return func() string {
			zone := time.FixedZone("", (r.IntN(53)-24)*1800)
			return time.Unix(r.Int64N(2e11)-1e10, r.Int64N(1e9)).In(zone).Format("'" + layout() + "'")
		}
	}
	uuid := func(versions ...string) func() string {
		return func() string {
			return fmt.Sprintf("%08x-%04x-%s%03x-%04X-%012x", r.Uint32(), r.IntN(1<<16), pick(versions...), r.IntN(2)*0xfff, r.IntN(1<<16), r.Int64N(1<<48))
		}
	}
	return map[string]func() string{
		"tinyint": integer(8), "smallint": integer(16), "int": integer(32), "bigint": integer(64),
		"varint": func() string { return integer(64)() + pick("", "00000000000000000001") },
		"float":  number, "double": number, "decimal": number,
		"boolean": func() string { return pick("true", "False") },
		"text": func() string {
			return "'" + pick("", "a", "''", "é", "\uFFFF", "😀") + pick("", "\\", "\x00", "\n") + "'"
		},
		"blob": func() string { return "0x" + pick("", "00", "7f", "80") + pick("", "00", "FF") },
		"uuid": uuid("0", "1", "1", "4", "4", "f"), "timeuuid": uuid("1"),
		"inet": func() string {
			b := byte(r.Uint32())
			return "'" + pick(netip.AddrFrom4([4]byte{b, 3: 1}).String(), netip.AddrFrom16([16]byte{b, 15: 1}).String()) + "'"
		},
		"date": instant(func() string { return time.DateOnly }),
		"time": instant(func() string { return time.TimeOnly + pick("", ".0", ".0000", ".000000000") }),
		"timestamp": instant(func() string {
			return time.DateOnly + pick("", " 15:04", "T15:04", " 15:04:05", "T15:04:05", " 15:04:05.000", "T15:04:05.000") +
				pick("Z", "-07", "-0700", "-07:00")
		}),
	}
}

// TestEncodeMatchesCassandra has the server evaluate each literal as a selector.
func TestEncodeMatchesCassandra(t *testing.T) {
	cluster := testcluster.Shared(t)
	config := gocql.NewCluster(cluster.Hosts()...)
	config.Port, config.Consistency, config.Timeout, config.ConnectTimeout = cluster.Port(), gocql.One, time.Minute, time.Minute
	session, err := config.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()

	compared := 0
	check := func(typ string, literals ...string) {
		var selectors []string
		var want [][]byte
		for _, literal := range literals {
			if data, ok := Encode(mustTerm(t, literal), mustType(t, typ)); ok {
				selectors, want = append(selectors, "("+typ+")"+literal), append(want, data)
			}
		}
		if len(want) == 0 {
			t.Fatalf("none of %q was encoded as %s", literals, typ)
		}
		got, dest := make([]rawValue, len(want)), make([]any, len(want))
		for i := range dest {
			dest[i] = &got[i]
		}
		if err := session.Query("SELECT " + strings.Join(selectors, ", ") + " FROM system.local").Scan(dest...); err != nil {
			t.Fatalf("%s: %v", typ, err)
		}
		for i := range want {
			compared++
			if !bytes.Equal(got[i], want[i]) {
				t.Errorf("%s: the server has %x, Encode gives %x", selectors[i], []byte(got[i]), want[i])
			}
		}
	}
	for _, e := range encodings {
		check(e.typ, e.literal)
	}
	r := rand.New(rand.NewPCG(1, 2))
	generators := randomLiterals(r)
	for _, typ := range typeNames {
		next := generators[typ]
		if next == nil {
			continue
		}
		var scalars, sets, maps []string
		for range 50 {
			scalars = append(scalars, next())
			sets = append(sets, "{"+next()+", "+next()+"}")
			maps = append(maps, "{"+next()+": [1], "+next()+": []}")
		}
		check(typ, scalars...)
		check("frozen<set<"+typ+">>", sets...)
		check("frozen<map<"+typ+", frozen<list<int>>>>", maps...)
	}
	t.Logf("compared %d literals", compared)
}

type rawValue []byte

func (v *rawValue) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*v = bytes.Clone(data)
	return nil
}
