// An orders service that keeps the backend's half of Yada's contract, with only the standard library.
//
// Its data is in memory, and a mutex stands where a real service has a database transaction.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
)

type order struct {
	ID       string `json:"id"`
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	version  int
}

func (o order) etag() string { return fmt.Sprintf(`"%d"`, o.version) }

type receipt struct {
	Status string `json:"status"`
	Result *order `json:"result,omitempty"`
}

// Every record belongs to one tenant.
type key struct{ tenant, id string }

type shop struct {
	verifier    *verifier
	transaction sync.Mutex
	orders      map[key]order
	receipts    map[key]receipt
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := s.route(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(body)
}

func (s *shop) route(w http.ResponseWriter, r *http.Request) (int, any) {
	who, err := s.verifier.verify(r)
	if err != nil {
		return problem(http.StatusUnauthorized, err.Error())
	}
	collection, id, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch r.Method + " " + collection {
	case "GET orders":
		return s.get(w, key{who.Tenant, id})
	case "PATCH orders":
		return s.update(w, r, who, key{who.Tenant, id})
	case "POST receipts":
		return s.lookUp(who, key{who.Tenant, id})
	}
	return problem(http.StatusNotFound, "No such route.")
}

func (s *shop) get(w http.ResponseWriter, id key) (int, any) {
	s.transaction.Lock()
	defer s.transaction.Unlock()
	found, exists := s.orders[id]
	if !exists {
		return problem(http.StatusNotFound, "No such order.")
	}
	w.Header().Set("ETag", found.etag())
	return http.StatusOK, found
}

func (s *shop) update(w http.ResponseWriter, r *http.Request, who claims, id key) (int, any) {
	operation := key{who.Tenant, r.Header.Get("Idempotency-Key")}
	if who.Purpose != "write" || who.Operation != operation.id {
		return problem(http.StatusForbidden, "The assertion is not for this write.")
	}
	var change struct{ Quantity int }
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&change) != nil || change.Quantity < 1 {
		return problem(http.StatusUnprocessableEntity, "The quantity must be 1 or more.")
	}

	// The key, the version, the change and its receipt are all one transaction.
	s.transaction.Lock()
	defer s.transaction.Unlock()
	if earlier, seen := s.receipts[operation]; seen {
		if earlier.Status == "applied" {
			return http.StatusOK, earlier.Result
		}
		return problem(http.StatusConflict, "This request has been reported as not applied.")
	}
	found, exists := s.orders[id]
	if !exists {
		return problem(http.StatusNotFound, "No such order.")
	}
	if r.Header.Get("If-Match") != found.etag() {
		return problem(http.StatusPreconditionFailed, "The order has changed.")
	}
	found.Quantity = change.Quantity
	found.version++
	s.orders[id] = found
	s.receipts[operation] = receipt{"applied", &found}
	return http.StatusOK, found
}

func (s *shop) lookUp(who claims, operation key) (int, any) {
	if who.Purpose != "receipt" || who.Operation != operation.id {
		return problem(http.StatusForbidden, "The assertion is not for this lookup.")
	}
	s.transaction.Lock()
	defer s.transaction.Unlock()
	// Storing "not applied" is what makes it true: the request may still be on its way.
	if _, seen := s.receipts[operation]; !seen {
		s.receipts[operation] = receipt{Status: "not_applied"}
	}
	return http.StatusOK, s.receipts[operation]
}

func problem(status int, message string) (int, any) {
	return status, map[string]string{"error": message}
}

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "where to listen")
	keysURL := flag.String("keys", "http://127.0.0.1:8000/.well-known/jwks.json", "where Yada publishes its keys")
	flag.Parse()
	log.Fatal(http.ListenAndServe(*address, &shop{
		verifier: &verifier{keysURL: *keysURL, issuer: "yada", audience: "orders"},
		orders:   map[key]order{{"acme", "1001"}: {ID: "1001", Item: "Desk lamp", Quantity: 2, version: 1}},
		receipts: map[key]receipt{},
	}))
}
