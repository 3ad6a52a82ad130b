package baseline

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cqlguard/cqlguard/internal/cql"
)

func TestStatementsThatShareAnEntry(t *testing.T) {
	for want, texts := range map[string][]string{
		"select a, b from t where k in ? and c >= ?": {
			"SELECT a,b FROM t WHERE k IN (1, 2, 3) AND c>='secret'",
			"select /* secret */ A, b\n from \"Shop\".T where k in ? and c >= ?;",
		},
		"update t set m = ?, u . f = now () where k = ?": {
			"UPDATE t SET m = {'secret': [1, 2]}, u.f = now() WHERE k = -1",
			"UPDATE shop.t SET m = ?, u.f = NOW( ) WHERE k = ?",
		},
		"update t set v = ? where k = ?":                  {"UPDATE t SET v = secret WHERE k = 0x01", `UPDATE t SET v = {"secret": 1, secret: 2} WHERE k = 1`},
		`create table "T" (k int primary key, a address)`: {`CREATE TABLE shop."T" (k int PRIMARY KEY, a shop.address)`},
	} {
		for _, text := range texts {
			parsed, err := cql.Parse(text)
			if err != nil {
				t.Fatal(err)
			}
			if got := Statement(parsed); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestAFunctionIsNamedAsItWasDeclared(t *testing.T) {
	for name, want := range map[string]string{
		"a.io/store.(*DB).Get.func1.2":     "a.io/store.Get",
		"a.io/store.List.DB.Get.func3":     "a.io/store.Get", // inlined into List
		"a.io/store.(*DB[...]).Get-range1": "a.io/store.Get",
		"a.io/store%2ev2.Get[...].gowrap1": "a.io/store.v2.Get",
		"a.io/store.init.0":                "a.io/store.init",
		"main.run":                         mainPackage() + ".run",
		"":                                 "",
	} {
		if got := Function(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestVersion1AsPeopleSaveIt(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.baseline")
	if err != nil {
		t.Fatal(err)
	}
	want := Set{
		{"full-scan", "example.com/shop/store.List", "select * from orders"}: true,
		{"list-column", "1_init.up.cql", "alter table t add l list < int >"}: true,
		{"session-churn", "example.com/shop.serve", ""}:                      true,
	}
	clean := string(data)
	if got := string(want.format()); got != clean {
		t.Errorf("written as\n%s", got)
	}
	for _, text := range []string{
		clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " \n\n  "),
		strings.ReplaceAll(clean, " ", "\t"), strings.ReplaceAll(clean, "select * from", "SELECT * FROM"),
	} {
		if got, err := parse("f", []byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"rules:\n":              "f:1: a baseline starts with",
		"cqlguard baseline 2\n": "f:1: this release reads version 1",
		clean + "full-scan\n":   "f:6: expected a rule",
		clean + "<<<<<<< HEAD":  "f:6: a merge conflict",
		"\xff\xfec\x00":         "not in UTF-8",
	} {
		if _, err := parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	const writers = 16
	path := filepath.Join(t.TempDir(), "baseline")
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			if added, err := Add(path, Set{{"full-scan", fmt.Sprint("p.f", i), ""}: true}); added != 1 || err != nil {
				t.Errorf("added %d: %v", added, err)
			}
		})
	}
	group.Wait()
	if set, err := Read(path); len(set) != writers || err != nil {
		t.Errorf("read %d: %v", len(set), err)
	}
}

func FuzzAnEntryIsReadAsItWasWritten(f *testing.F) {
	f.Add("SELECT \"a \n b\", m[1] FROM ks.t WHERE (c, d) IN ((1, 2)) AND k = :k")
	f.Add("INSERT INTO t (" + strings.Repeat(`"a b", `, 80) + "z) VALUES (" + strings.Repeat("{}, ", 80) + "f())")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parse("f", []byte("cqlguard baseline 1\n"+text))
		parsed, err := cql.Parse(text)
		if err != nil {
			return
		}
		want := Set{{"full-scan", File("my file.cql"), Statement(parsed)}: true}
		if got, err := parse("f", want.format()); err != nil || !maps.Equal(got, want) {
			t.Errorf("wrote %v, read %v: %v", want, got, err)
		}
	})
}
