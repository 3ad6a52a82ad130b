package cql

import "testing"

func TestPortable(t *testing.T) {
	for _, c := range []struct {
		typ, literal string
		want         bool
	}{
		{"int", "0", true},
		{"int", "-17", true},
		{"int", "-0", false},
		{"int", "010", false},
		{"text", `'a\b''c'`, true},
		{"text", "$$a$$", false},
		{"text", "'a\x00'", false},
		{"blob", "0x", true},
		{"date", "'2024-03-01'", true},
		{"date", "2147483648", false},
		{"timestamp", "1709294400000", true},
		{"timestamp", "'2024-03-01T12:00:00.123Z'", true},
		{"timestamp", "'2024-03-01 12:00+00:00'", true},
		{"timestamp", "'2024-03-01 12:00:00-0800'", false},
		{"timestamp", "'2024-03-01 12:00:00+00'", false},
		{"float", "1", false},
		{"double", "17.147729", false},
		{"decimal", "1.50", false},
		{"map<int, frozen<set<text>>>", "{1: {'a'}, 2: {}}", true},
		{"map<int, double>", "{1: 1.5}", false},
	} {
		typ, err := ParseType(c.typ)
		if err != nil {
			t.Fatal(err)
		}
		s, err := Parse("INSERT INTO t (v) VALUES (" + c.literal + ")")
		if err != nil {
			t.Fatal(err)
		}
		term := s.Assignments[0].Value
		if _, ok := Encode(term, typ); !ok || Portable(term, typ) != c.want {
			t.Errorf("%s as %s: encoded is %v, and portable should be %v", c.literal, c.typ, ok, c.want)
		}
	}
}
