package codec

import (
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

// BenchmarkUnmarshal decodes one cell into a reused destination, as a Scan loop
// does, through the driver and through this package.
func BenchmarkUnmarshal(b *testing.B) {
	for _, c := range []struct {
		name, typ string
		value     any
	}{
		{"text", "text", "a line of ordinary length"},
		{"int", "int", 7},
		{"timestamp", "timestamp", time.Unix(1e9, 0)},
		{"boolean", "boolean", true},
		{"nullable", "bigint", new(int64(7))},
		{"named", "bigint", pause(7)},
		{"date", "date", time.Unix(1e9, 0)},
		{"decimal", "decimal", inf.NewDec(1999, 2)},
		{"inet", "inet", net.IPv4(10, 0, 0, 1)},
		{"blob-64", "blob", make([]byte, 64)},
		{"blob-4096", "blob", make([]byte, 4096)},
		{"list", "list<int>", make([]int, 10)},
		{"map", "map<text, text>", map[string]string{"one": "1", "two": "2", "three": "3"}},
		{"udt", "address", address{"High Street", 5}},
	} {
		info := infoOf(b, c.typ)
		cell := cellOf(b, info, c.value)
		run := func(name string, unmarshal func(gocql.TypeInfo, []byte, any) error) {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				dest := reflect.New(reflect.TypeOf(c.value)).Interface()
				b.ReportAllocs()
				for b.Loop() {
					if err := unmarshal(info, cell, dest); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("driver", gocql.Unmarshal)
		run("codec", Unmarshal)
	}
}
