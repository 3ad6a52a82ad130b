package driver

import (
	"crypto/tls"
	"crypto/x509"
	"os"
)

// snapshotTLS copies the options and reads their files, which may be deleted or
// replaced before a further driver session is opened. A file that cannot be read
// is left to the driver, whose error the caller expects.
func snapshotTLS(options *SslOptions) *SslOptions {
	if options == nil {
		return nil
	}
	ssl := *options
	ssl.Config = ssl.Clone()
	if ssl.Config == nil {
		ssl.Config = &tls.Config{InsecureSkipVerify: !ssl.EnableHostVerification} // as gocql does
	}
	roots := x509.NewCertPool()
	if ssl.RootCAs != nil {
		roots = ssl.RootCAs.Clone()
		ssl.RootCAs = roots
	}
	if pem, err := os.ReadFile(ssl.CaPath); err == nil && roots.AppendCertsFromPEM(pem) {
		ssl.RootCAs, ssl.CaPath = roots, ""
	}
	if certificate, err := tls.LoadX509KeyPair(ssl.CertPath, ssl.KeyPath); err == nil {
		ssl.Certificates = append(ssl.Certificates[:len(ssl.Certificates):len(ssl.Certificates)], certificate)
		ssl.CertPath, ssl.KeyPath = "", ""
	}
	return &ssl
}
