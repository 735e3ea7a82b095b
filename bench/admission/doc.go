// Package admission measures what jobs that wait cost the server, and how soon one starts
// when room is freed.
//
//	make bench-admission
package admission
