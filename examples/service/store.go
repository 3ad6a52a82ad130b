package main

import (
	"context"
	"errors"
	"sync"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/scan"
)

var schema = []string{
	"CREATE TYPE IF NOT EXISTS address (street text, city text)",
	"CREATE TABLE IF NOT EXISTS users (name text PRIMARY KEY, home frozen<address>)",
	// Notes are written by hand and kept until they are deleted, so an author's stay few.
	//cqlguard:exempt unbounded-partition
	`CREATE TABLE IF NOT EXISTS notes (author text, id timeuuid, body text, tags set<text>, PRIMARY KEY (author, id))
	 WITH CLUSTERING ORDER BY (id DESC)`,
	// The rows are small. A tag that could reach 100,000 notes would need the month in its key.
	//cqlguard:exempt unbounded-partition
	`CREATE TABLE IF NOT EXISTS notes_by_tag (tag text, id timeuuid, author text, PRIMARY KEY (tag, id))
	 WITH CLUSTERING ORDER BY (id DESC)`,
}

type address struct {
	Street string `cql:"street" json:"street"`
	City   string `cql:"city" json:"city"`
}

type note struct {
	ID   gocql.UUID `json:"id"`
	Body string     `json:"body"`
	Tags []string   `json:"tags"`
}

type noteKey struct {
	Author string     `json:"author"`
	ID     gocql.UUID `json:"id"`
}

var errTaken = errors.New("the name is taken")

type store struct{ session *gocql.Session }

func (s store) serverVersion(ctx context.Context) (version string, err error) {
	err = s.session.Query("SELECT release_version FROM system.local").WithContext(ctx).Scan(&version)
	return version, err
}

func (s store) createUser(ctx context.Context, name string, home address) error {
	applied, err := s.session.Query("INSERT INTO users (name, home) VALUES (?, ?) IF NOT EXISTS", name, home).
		WithContext(ctx).MapScanCAS(map[string]any{})
	if err == nil && !applied {
		return errTaken
	}
	return err
}

func (s store) user(ctx context.Context, name string) (home address, err error) {
	err = s.session.Query("SELECT home FROM users WHERE name = ?", name).WithContext(ctx).Scan(&home)
	return home, err
}

func (s store) addNote(ctx context.Context, author string, n note) error {
	b := s.indexTags(ctx, noteKey{author, n.ID}, n.Tags)
	// An INSERT would write a tombstone under the set, even with no tags.
	b.Query("UPDATE notes SET body = ?, tags = tags + ? WHERE author = ? AND id = ?", n.Body, n.Tags, author, n.ID)
	return s.session.ExecuteBatch(b)
}

func (s store) addTag(ctx context.Context, key noteKey, tag string) error {
	// The UPDATE would create a note that is missing.
	err := s.session.Query("SELECT id FROM notes WHERE author = ? AND id = ?", key.Author, key.ID).WithContext(ctx).Scan(nil)
	if err != nil {
		return err
	}
	tags := []string{tag}
	b := s.indexTags(ctx, key, tags)
	b.Query("UPDATE notes SET tags = tags + ? WHERE author = ? AND id = ?", tags, key.Author, key.ID)
	return s.session.ExecuteBatch(b)
}

// indexTags starts a batch that spans partitions on purpose: only a logged batch keeps both tables in step.
func (s store) indexTags(ctx context.Context, key noteKey, tags []string) *gocql.Batch {
	b := s.session.NewBatch(gocql.LoggedBatch).WithContext(guard.Exempt(ctx, guard.BatchPartitions))
	for _, tag := range tags {
		b.Query("INSERT INTO notes_by_tag (tag, id, author) VALUES (?, ?, ?)", tag, key.ID, key.Author)
	}
	return b
}

const notesPerPage = 20

func (s store) notes(ctx context.Context, author string, page []byte) (notes []note, next []byte, err error) {
	iter := s.session.Query("SELECT id, body, tags FROM notes WHERE author = ?", author).
		WithContext(ctx).PageSize(notesPerPage).PageState(page).Iter()
	next = iter.PageState()
	for n := (note{}); iter.Scan(&n.ID, &n.Body, &n.Tags); n = (note{}) {
		notes = append(notes, n)
	}
	return notes, next, iter.Close()
}

func (s store) latestTagged(ctx context.Context, tag string) (keys []noteKey, err error) {
	iter := s.session.Query("SELECT author, id FROM notes_by_tag WHERE tag = ? LIMIT ?", tag, notesPerPage).WithContext(ctx).Iter()
	for key := (noteKey{}); iter.Scan(&key.Author, &key.ID); {
		keys = append(keys, key)
	}
	return keys, iter.Close()
}

// countTags is the nightly job. The callback runs on several goroutines.
func (s store) countTags(ctx context.Context) (map[string]int, error) {
	var mu sync.Mutex
	counts := map[string]int{}
	err := scan.Each(ctx, s.session, "notes", scan.Config{Columns: []string{"tags"}}, func(row *scan.Row) error {
		var tags []string
		if err := row.Scan(&tags); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, tag := range tags {
			counts[tag]++
		}
		return nil
	})
	return counts, err
}
