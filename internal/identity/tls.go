package identity

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"os"
	"reflect"
)

const tlsField = "SslOpts"

// AddTLS records TLS settings. Files count by what they hold now, so that a
// replaced certificate never rides on connections made with the old one.
func (id *Identity) AddTLS(config *tls.Config, verifyHost bool, files ...string) {
	defer id.end(tlsField)
	id.write(reflect.ValueOf(verifyHost))
	for _, file := range files {
		if file == "" {
			id.number(0)
		} else if content, err := os.ReadFile(file); err != nil {
			id.number(2 + unequal.Add(1)) // the driver reports it
		} else {
			id.number(1)
			id.text(string(content))
		}
	}
	if config == nil {
		return
	}
	id.pinned = append(id.pinned, config.Clone())
	for field, value := range reflect.ValueOf(config).Elem().Fields() {
		if field.IsExported() && field.Name != "Certificates" && field.Name != "RootCAs" {
			id.write(value)
		}
	}
	if config.RootCAs != nil {
		id.roots = config.RootCAs.Clone()
	}
	for _, certificate := range config.Certificates {
		id.write(reflect.ValueOf(certificate.Certificate))
		id.write(reflect.ValueOf(certificate.SupportedSignatureAlgorithms))
		id.addKey(certificate.PrivateKey)
	}
}

func (id *Identity) addKey(key crypto.PrivateKey) {
	if der, err := x509.MarshalPKCS8PrivateKey(key); err == nil {
		id.text(string(der))
		return
	}
	// A key held in hardware is known only by its address.
	id.writeAny(key)
	id.pinned = append(id.pinned, key)
}
