package standin

import (
	"encoding/binary"
	"math"
	"math/big"
	"regexp"

	"github.com/cqlguard/cqlguard/internal/cql"
)

var (
	westWithoutColon = regexp.MustCompile(`-(\d{4}')$`)
	offsetInHours    = regexp.MustCompile(`:[\d.]+[+-]\d\d'$`)
)

// encodeConstant is cql.Encode, except where YCQL reads a constant unlike Cassandra.
func encodeConstant(term *cql.Term, t cql.Type) ([]byte, bool) {
	switch {
	case t.Kind == cql.JSONB:
		return cql.Encode(term, textType)
	case t.Kind == cql.Timestamp && offsetInHours.MatchString(term.Source):
		return nil, false
	case t.Kind == cql.Timestamp:
		// YCQL drops the sign of an offset such as -0800.
		east := *term
		east.Source = westWithoutColon.ReplaceAllString(term.Source, "+$1")
		return cql.Encode(&east, t)
	case t.Kind == cql.Double && term.Kind != cql.String:
		// YCQL rounds to a long double first, which on x86 has 64 bits of precision.
		long, _, err := big.ParseFloat(term.Source, 10, 64, big.ToNearestEven)
		if err != nil {
			return nil, false
		}
		double, _ := long.Float64()
		return binary.BigEndian.AppendUint64(nil, math.Float64bits(double)), true
	}
	return cql.Encode(term, t)
}
