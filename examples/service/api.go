package main

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	gocql "github.com/cqlguard/cqlguard/driver"
)

// maxBody is small because a note travels in a batch, whose size the server limits.
const maxBody = 4 << 10

var errBadRequest = errors.New("bad request")

type notesPage struct {
	Notes []note `json:"notes"`
	Next  string `json:"next,omitempty"`
}

func newAPI(s store) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /health", handle(func(r *http.Request) (string, error) {
		return s.serverVersion(r.Context())
	}))
	mux.Handle("PUT /users/{name}", handle(func(r *http.Request) (home address, err error) {
		if err := json.NewDecoder(r.Body).Decode(&home); err != nil {
			return home, errors.Join(errBadRequest, err)
		}
		return home, s.createUser(r.Context(), r.PathValue("name"), home)
	}))
	mux.Handle("GET /users/{name}", handle(func(r *http.Request) (address, error) {
		return s.user(r.Context(), r.PathValue("name"))
	}))
	mux.Handle("POST /users/{name}/notes", handle(func(r *http.Request) (n note, err error) {
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			return n, errors.Join(errBadRequest, err)
		}
		if slices.Contains(n.Tags, "") {
			return n, errors.Join(errBadRequest, errors.New("a tag is empty"))
		}
		n.ID = gocql.TimeUUID()
		return n, s.addNote(r.Context(), r.PathValue("name"), n)
	}))
	mux.Handle("GET /users/{name}/notes", handle(func(r *http.Request) (notesPage, error) {
		page, err := base64.RawURLEncoding.DecodeString(r.FormValue("page"))
		if err != nil {
			return notesPage{}, errors.Join(errBadRequest, err)
		}
		notes, next, err := s.notes(r.Context(), r.PathValue("name"), page)
		return notesPage{notes, base64.RawURLEncoding.EncodeToString(next)}, err
	}))
	mux.Handle("PUT /users/{name}/notes/{id}/tags/{tag}", handle(func(r *http.Request) (key noteKey, err error) {
		key.Author = r.PathValue("name")
		key.ID, err = gocql.ParseUUID(r.PathValue("id"))
		if err != nil || key.ID.Version() != 1 {
			return key, gocql.ErrNotFound
		}
		return key, s.addTag(r.Context(), key, r.PathValue("tag"))
	}))
	mux.Handle("GET /tags/{tag}", handle(func(r *http.Request) ([]noteKey, error) {
		return s.latestTagged(r.Context(), r.PathValue("tag"))
	}))
	return http.MaxBytesHandler(mux, maxBody)
}

func handle[T any](serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch result, err := serve(r); {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // fails only if the client has gone
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, gocql.ErrNotFound):
			http.NotFound(w, r)
		case errors.Is(err, errTaken):
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			slog.Error("request failed", "error", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		}
	}
}
