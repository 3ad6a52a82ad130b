package driver

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/gocql/gocql"
)

// direct spares the commonest destinations the driver's reflection, which costs
// more than decoding them does. Each leaves any other type of cell to the driver.
func direct(dest any) any {
	switch d := dest.(type) {
	case *string:
		return (*stringDest)(d)
	case *int:
		return (*intDest)(d)
	case *int64:
		return (*int64Dest)(d)
	case *float64:
		return (*float64Dest)(d)
	case *time.Time:
		return (*timeDest)(d)
	case *UUID:
		return (*uuidDest)(d)
	}
	return dest
}

type (
	stringDest  string
	intDest     int
	int64Dest   int64
	float64Dest float64
	timeDest    time.Time
	uuidDest    UUID
)

func (d *stringDest) UnmarshalCQL(info TypeInfo, data []byte) error {
	if !isText(info.Type()) {
		return gocql.Unmarshal(info, data, (*string)(d))
	}
	*d = stringDest(data)
	return nil
}

func (d *intDest) UnmarshalCQL(info TypeInfo, data []byte) error {
	return decodeInteger(info, data, (*int)(d))
}

func (d *int64Dest) UnmarshalCQL(info TypeInfo, data []byte) error {
	return decodeInteger(info, data, (*int64)(d))
}

func decodeInteger[T int | int64](info TypeInfo, data []byte, dest *T) error {
	switch as := info.Type(); {
	case as == TypeInt && len(data) == 4:
		*dest = T(int32(binary.BigEndian.Uint32(data)))
		return nil
	case as == TypeBigInt && len(data) == 8:
		if n := int64(binary.BigEndian.Uint64(data)); int64(T(n)) == n {
			*dest = T(n)
			return nil
		}
	}
	return gocql.Unmarshal(info, data, dest)
}

func (d *float64Dest) UnmarshalCQL(info TypeInfo, data []byte) error {
	if info.Type() != TypeDouble || len(data) != 8 {
		return gocql.Unmarshal(info, data, (*float64)(d))
	}
	*d = float64Dest(math.Float64frombits(binary.BigEndian.Uint64(data)))
	return nil
}

func (d *timeDest) UnmarshalCQL(info TypeInfo, data []byte) error {
	if info.Type() != TypeTimestamp || len(data) != 8 {
		return gocql.Unmarshal(info, data, (*time.Time)(d))
	}
	*d = timeDest(time.UnixMilli(int64(binary.BigEndian.Uint64(data))).UTC())
	return nil
}

func (d *uuidDest) UnmarshalCQL(info TypeInfo, data []byte) error {
	if as := info.Type(); as != TypeUUID && as != TypeTimeUUID || len(data) != len(d) {
		return gocql.Unmarshal(info, data, (*UUID)(d))
	}
	*d = uuidDest(data)
	return nil
}
