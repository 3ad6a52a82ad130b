// Package clean is right, or cannot be known to be wrong, so it must have no findings.
package clean

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
)

const getName = "SELECT name FROM users WHERE id = ?"

type (
	userID  [16]byte
	years   uint8
	encoded struct{ text string }
	other   struct{}
)

func (encoded) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return nil, nil }

func (other) Query(string, ...any) {}

func values[T any](s *gocql.Session, id userID, age *years, generic T, args []any, tags []string) {
	s.Query("UPDATE users SET age = ?, score = ?, born = ?, name = ? WHERE id = ?", age, encoded{}, time.Now(), generic, id)
	s.Query("UPDATE users SET spot = ?, face = ?, home = ? WHERE id = ?", []any{1, 2}, []float32{1, 2, 3}, map[string]any{}, "id")
	s.Query("UPDATE users SET tags = ?, age = ? WHERE id = ?", gocql.Change(nil, tags), gocql.UnsetValue, id)
	s.Query("UPDATE users SET name = :v, age = :v WHERE id = :id", gocql.NamedValue("v", "1"), gocql.NamedValue("id", id))
	s.Query(getName, args...)
	query := s.Query(getName)
	query.Bind(id).Exec()
	other{}.Query("SELECT nothing", 1)
}

func prepared(s *gocql.Session) *gocql.Query { return s.Query(getName) }

func texts(s *gocql.Session, keyspace, table, column, text string, args []any, descending bool) {
	s.Query(text, 1)
	s.Query("SELECT version FROM \""+table+"\" LIMIT 1").Scan(new(int), new(int))
	s.Query("SELECT a FROM "+keyspace+".elsewhere WHERE k = ?", 1)
	s.Query("SELECT a FROM "+text, 1, 2)
	s.Query("SELECT release_version FROM system.local")
	s.Query(fmt.Sprintf("UPDATE users SET %s = %s + ? WHERE id = ?", column, column), 1, 2)
	s.Query("SELECT name FROM users WHERE id IN ("+strings.Repeat("?, ", len(args)-1)+"?)", args...)
	s.Query(fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, column, text), args...)
	s.Query(fmt.Sprintf("SELECT ttl(%s) FROM users /* it's %s */ WHERE id = ? LIMIT %d", column, text, 10), args[0])
	s.Query(fmt.Sprintf("CREATE KEYSPACE %s WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d}", keyspace, len(args)))
	order, operand := "", "?"
	if descending {
		order, operand = " ORDER BY number DESC", "0"
	}
	s.Query("SELECT cents FROM orders WHERE user = ? AND number > "+operand+order, args[0])
}

func iterators(s *gocql.Session, id gocql.UUID, all bool) (*gocql.Iter, error) {
	var x, y int
	s.Query("SELECT spot, age FROM users WHERE id = ?", id).Scan(&x, &y, nil)
	iter := s.Query(getName, id).Iter()
	if all {
		iter = s.Query("SELECT age, age FROM users WHERE id = ?", id).Iter()
		iter.Scan(&x, &y)
	}
	_, err := s.Query(getName, id).Iter().SliceMap()
	return s.Query(getName, id).Iter(), errors.Join(err, iter.Close())
}

var shared *gocql.Session

func sessions(cluster *gocql.ClusterConfig, keyspaces []string) {
	http.HandleFunc("/", func(http.ResponseWriter, *http.Request) {
		if shared == nil {
			shared, _ = cluster.CreateSession()
		}
	})
	for range 5 {
		s, err := cluster.CreateSession()
		if err == nil {
			s.Close()
			break
		}
	}
	for _, keyspace := range keyspaces {
		cluster.Keyspace = keyspace
		s, _ := cluster.CreateSession()
		s.Close()
	}
}

func exemptByComment(s *gocql.Session, name string) {
	// The table is small.
	//cqlguard:exempt full-scan
	s.Query(
		"SELECT id FROM users",
	)
	s.Query("SELECT nothing FROM users WHERE name = '" + name + "'") // cqlguard:exempt
}

func exemptByContext(ctx context.Context, s *gocql.Session) {
	s.Query("SELECT id FROM users").WithContext(guard.Exempt(ctx, guard.FullScan))
}
