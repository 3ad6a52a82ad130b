package identity

import (
	"crypto/ed25519"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestEquality(t *testing.T) {
	type login struct{ user, password string }
	type otherLogin struct{ user, password string }
	pointer, function := &login{"a", "b"}, func() {}
	file := filepath.Join(t.TempDir(), "client.pem")

	plain := func(value any) func(*Identity) { return func(id *Identity) { id.Add("Field", value) } }
	opaque := func(value any) func(*Identity) { return func(id *Identity) { id.AddOpaque("Field", value) } }
	config := func(c *tls.Config) func(*Identity) { return func(id *Identity) { id.AddTLS(c, false) } }
	certificate := func(der string, seed byte) func(*Identity) {
		key := ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
		return config(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{[]byte(der)}, PrivateKey: key}}})
	}
	fileHolding := func(content string) func(*Identity) {
		return func(id *Identity) {
			if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			id.AddTLS(nil, false, file)
		}
	}
	verifying := config(&tls.Config{VerifyConnection: func(tls.ConnectionState) error { return nil }})

	for name, c := range map[string]struct {
		a, b  func(*Identity)
		equal bool
	}{
		"equal data":              {plain(login{"a", "b"}), plain(login{"a", "b"}), true},
		"a moved boundary":        {plain(login{"ab", "c"}), plain(login{"a", "bc"}), false},
		"another type":            {plain(login{"a", "b"}), plain(otherLogin{"a", "b"}), false},
		"nil and a zero value":    {plain(nil), plain(login{}), false},
		"one pointer":             {plain(pointer), plain(pointer), true},
		"two pointers":            {plain(pointer), plain(&login{"a", "b"}), false},
		"one opaque pointer":      {opaque(pointer), opaque(pointer), false},
		"an opaque empty struct":  {opaque(struct{}{}), opaque(struct{}{}), false},
		"nothing opaque":          {opaque(nil), opaque(nil), true},
		"one function":            {plain(function), plain(function), false},
		"equal TLS":               {config(&tls.Config{ServerName: "a"}), config(&tls.Config{ServerName: "a"}), true},
		"another server name":     {config(&tls.Config{ServerName: "a"}), config(&tls.Config{ServerName: "b"}), false},
		"no config and empty one": {config(nil), config(&tls.Config{}), false},
		"a TLS callback":          {verifying, verifying, false},
		"equal certificates":      {certificate("x", 1), certificate("x", 1), true},
		"another certificate":     {certificate("x", 1), certificate("y", 1), false},
		"another key":             {certificate("x", 1), certificate("x", 2), false},
		"an unchanged file":       {fileHolding("x"), fileHolding("x"), true},
		"a replaced file":         {fileHolding("x"), fileHolding("y"), false},
	} {
		var a, b Identity
		c.a(&a)
		c.b(&b)
		if a.Equal(&b) != c.equal || (a.Digest() == b.Digest()) != c.equal || (len(a.Differences(&b)) == 0) != c.equal {
			t.Errorf("%s: Equal = %v, Differences = %v", name, a.Equal(&b), a.Differences(&b))
		}
	}
}
