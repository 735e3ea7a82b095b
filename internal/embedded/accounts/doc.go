// Package accounts lets a server that is root run personal tokens' tasks as their own Unix
// users, on the embedded cluster.
//
//	policy.go   which account a user's tasks get, or why they get none
//	lookup.go   the machine's accounts
//	act*.go     doing file work with an account's rights
//	folder.go   the users' folder
//	place.go    where that is
//	replaceable.go  whether the server's own folders are safe from users
//
// The data folder stays closed, so all that such a task needs is in the users' folder:
//
//	address                     the server's present URL
//	bin/BUILD/heddle            the executor
//	outputs/RUN                 a run's outputs
//	nodes/HOST/UID/             a user's containers and caches on one node
//	data-dir                    whose folder this is; locked while that server runs
//
// Root owns all the folders down to a run's, a container's or a cache's, and nobody can list
// them. So a user can fill such a folder with anything, but cannot replace it.
package accounts
