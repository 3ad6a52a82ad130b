package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	gocql "github.com/cqlguard/cqlguard/driver"
	"github.com/cqlguard/cqlguard/guard"
	"github.com/cqlguard/cqlguard/guard/guardtest"
	"github.com/cqlguard/cqlguard/internal/test/testkit"
)

func TestServiceWorksWithNoFindings(t *testing.T) {
	cluster := gocql.NewCluster(testkit.Hosts(t)...)
	cluster.Timeout, cluster.Policy = testkit.Timeout, guardtest.Policy(t, guard.SlowQuery)
	s, err := openStore(cluster, testkit.Keyspace(t, 1))
	if err != nil {
		t.Fatal(err)
	}
	defer s.session.Close()
	api := newAPI(s)
	call := func(method, path, body string, want int) []byte {
		t.Helper()
		response := httptest.NewRecorder()
		api.ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(body)))
		if response.Code != want {
			t.Fatalf("%s %s: %d %s", method, path, response.Code, response.Body)
		}
		return response.Body.Bytes()
	}

	call("GET", "/users/u1", "", http.StatusNotFound)
	call("PUT", "/users/u1", `{"city": "Oslo"}`, http.StatusOK)
	call("PUT", "/users/u1", `{"city": "Lima"}`, http.StatusConflict)
	if home := call("GET", "/users/u1", "", http.StatusOK); !strings.Contains(string(home), "Oslo") {
		t.Errorf("home: %s", home)
	}
	for i := range 45 {
		call("POST", "/users/u1/notes", fmt.Sprintf(`{"body": "%d", "tags": %s}`, i, []string{`null`, `["a"]`, `["a", "b"]`}[i%3]), http.StatusOK)
	}
	call("POST", "/users/u1/notes", `{"tags": [""]}`, http.StatusBadRequest)
	call("GET", "/health", "", http.StatusOK)

	var other note
	if err := json.Unmarshal(call("POST", "/users/u2/notes", `{"tags": ["a"]}`, http.StatusOK), &other); err != nil {
		t.Fatal(err)
	}
	call("PUT", fmt.Sprintf("/users/u1/notes/%s/tags/c", other.ID), "", http.StatusNotFound)
	call("PUT", fmt.Sprintf("/users/u2/notes/%s/tags/c", other.ID), "", http.StatusOK)
	if got := call("GET", "/tags/c", "", http.StatusOK); string(got) != fmt.Sprintf(`[{"author":"u2","id":"%s"}]`+"\n", other.ID) {
		t.Errorf("tagged: %s", got)
	}

	var sizes []int
	for next := ""; next != "" || sizes == nil; {
		var page notesPage
		if err := json.Unmarshal(call("GET", "/users/u1/notes?page="+next, "", http.StatusOK), &page); err != nil {
			t.Fatal(err)
		}
		sizes, next = append(sizes, len(page.Notes)), page.Next
	}
	counts, err := s.countTags(t.Context())
	if got := fmt.Sprint(sizes, counts, err); got != "[20 20 5] map[a:31 b:15 c:1] <nil>" {
		t.Errorf("pages and tags: %s", got)
	}
}
