// Package livelogs carries the logs of a container on Hadoop to the servers while it runs.
//
// A NodeManager serves logs too, but asks the NameNode for aggregated ones at every request, and
// with aggregation on it deletes them seconds after the application. So each executor and AM
// answers reads of its own log folder. When that has grown, and once more before it exits, it
// offers the logs to the leading server, which then reads what its copy lacks. A quiet
// container costs the servers nothing.
//
// source.go is the container's end of the reads, folder.go the server's, and offers.go the offers.
package livelogs
