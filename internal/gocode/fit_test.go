package gocode_test

import (
	"fmt"
	"go/token"
	"go/types"
	"math/big"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"gopkg.in/inf.v0"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/internal/cql"
	"github.com/cqlguard/cqlguard/internal/gocode"
	"github.com/cqlguard/cqlguard/internal/test/testcluster"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

// staticType returns what the type checker would make of a type that has no methods of interest.
func staticType(t reflect.Type) types.Type {
	var underlying types.Type
	switch t.Kind() {
	case reflect.Pointer:
		underlying = types.NewPointer(staticType(t.Elem()))
	case reflect.Slice:
		underlying = types.NewSlice(staticType(t.Elem()))
	case reflect.Array:
		underlying = types.NewArray(staticType(t.Elem()), int64(t.Len()))
	case reflect.Map:
		underlying = types.NewMap(staticType(t.Key()), staticType(t.Elem()))
	case reflect.Struct:
		underlying = types.NewStruct(nil, nil)
	default:
		underlying = types.Universe.Lookup(t.Kind().String()).Type()
	}
	if t.PkgPath() == "" {
		return underlying
	}
	return types.NewNamed(types.NewTypeName(token.NoPos, types.NewPackage(t.PkgPath(), "p"), t.Name(), nil), underlying, nil)
}

func TestWhatDoesNotFitFailsInTheDriver(t *testing.T) {
	testcluster.Needs50(t, "vectors")
	type (
		id    [16]byte
		pause time.Duration
		word  string
	)
	now := gocql.TimeUUID()
	columns := []struct{ typ, literal string }{
		{"text", "'1'"}, {"blob", "0x01"}, {"boolean", "true"}, {"tinyint", "1"}, {"int", "1"}, {"bigint", "1"}, {"varint", "1"},
		{"float", "1"}, {"double", "1"}, {"decimal", "1"}, {"date", "'2024-01-02'"}, {"time", "1"}, {"timestamp", "1"}, {"duration", "1s"},
		{"uuid", now.String()}, {"timeuuid", now.String()}, {"inet", "'127.0.0.1'"},
		{"list<int>", "[1]"}, {"set<text>", "{'a'}"}, {"map<text, int>", "{'a': 1}"}, {"vector<float, 1>", "[1]"},
	}
	values := []any{
		"1", word("1"), true, 1, int8(1), int32(1), int64(1), uint64(1), float32(1), 1.0, []byte{1}, now, id(now), net.IPv4(127, 0, 0, 1),
		time.Now(), time.Second, pause(1), gocql.Duration{Days: 1}, *big.NewInt(1), *inf.NewDec(1, 0), struct{}{},
		[]int{1}, []string{"1"}, []float32{1}, []float64{1}, [1]bool{}, map[string]int{"a": 1}, map[string]struct{}{"a": {}}, map[bool]int{true: 1},
	}
	var declared, names, literals []string
	for i, c := range columns {
		declared, names, literals = append(declared, fmt.Sprint("c", i, " ", c.typ)), append(names, fmt.Sprint("c", i)), append(literals, c.literal)
	}
	cfg := gocql.NewCluster(testkit.Hosts(t)...)
	cfg.Keyspace = testkit.Keyspace(t, 1, "CREATE TABLE t (k int PRIMARY KEY, "+strings.Join(declared, ", ")+")",
		"INSERT INTO t (k, "+strings.Join(names, ", ")+") VALUES (0, "+strings.Join(literals, ", ")+")")
	cfg.Policy, cfg.Timeout, cfg.ConnectTimeout = testkit.Quiet(), testkit.Timeout, testkit.Timeout
	session := testkit.Open(t, cfg.CreateSession)

	misfits := 0
	for i, c := range columns {
		column, err := cql.ParseType(c.typ)
		testkit.Must(t, err)
		for _, value := range values {
			if gocode.Fits(staticType(reflect.TypeOf(value)), column) {
				continue
			}
			misfits++
			if session.Query("UPDATE t SET "+names[i]+" = ? WHERE k = 1", value).Exec() == nil {
				t.Errorf("a %T can be bound to %s", value, c.typ)
			}
			if session.Query("SELECT "+names[i]+" FROM t WHERE k = 0").Scan(reflect.New(reflect.TypeOf(value)).Interface()) == nil {
				t.Errorf("%s can be scanned into a %T", c.typ, value)
			}
		}
	}
	if pairs := len(columns) * len(values); misfits < pairs/2 {
		t.Errorf("only %d of %d pairs do not fit", misfits, pairs)
	}
}
