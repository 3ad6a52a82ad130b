package driver

import "github.com/cqlguard/cqlguard/driver/internal/codec"

// Change binds the new value of a set, map or list together with the value that
// it replaces, so that only their difference is written:
//
//	session.Query("UPDATE carts SET items = ? WHERE id = ?", gocql.Change(old, items), id)
//
// The caller promises that old is what the column holds now, and that none of its
// elements has a TTL. A nil old is an empty collection. It needs no policy, and
// wherever a difference would not be equal and cheaper it is sent as value alone.
// Neither argument may be modified until the query returns.
func Change(old, value any) any {
	if value == any(UnsetValue) {
		return value
	}
	return &change{old, value}
}

type change struct{ old, value any }

// Change implements plan.Pair.
func (c *change) Change() (old, value any) { return c.old, c.value }

func (c *change) MarshalCQL(info TypeInfo) ([]byte, error) {
	encoded, err := codec.Marshal(info, c.value)
	return encoded.Bytes, err
}
