// Package keptlogs keeps containers' logs for as long as their run is kept, which is far
// longer than nodes do. The leader copies them into the blob folder, and any server reads
// them there:
//
//	DIR/UID/done-TIME                      nothing is left to copy of the run that ended then
//	        APPLICATION.json               the containers of that application's AMs
//	        CONTAINER/state.json           how far the copy has come
//	                  stdout.1048576.gz    a piece of a stream, named as tasklog names
//	                  stdout.at1048576.9.gz    a file, and for its length
//	                  stderr               a hard link, where the node shares the disk
//
// A piece appears whole and never changes, so a copy that is cut short is resumed, and
// readers need no lock. A stream past its limit keeps its start and its end. The gap
// between them reads as one that rotation has left.
//
// On Hadoop a container offers its logs as they grow (see package livelogs), and offers.go takes
// them. Each run also gets turns, in which turn.go copies whatever is still due. keeper.go is
// the way in, progress.go what the leader remembers, copy.go copies a container, pieces.go is the
// copy's format, sources.go finds the originals, node.go reads those on a NodeManager, masters.go
// finds the AMs' containers, and trim.go bounds the whole.
package keptlogs
