// Package delegation lets jobs on a Kerberised cluster act as their user, for as
// long as they run, with no keytab outside the servers.
//
//	KDC ◄─ keytab ─ server: Issuer ── by proxy ──► NameNode, ResourceManager
//	                          ▲
//	      the tokens it holds │ the user's present tokens
//	                          ▼
//	          AM or executor: Holder ──► the container's token file
//
// The Issuer renews the tokens of each HDFS that is mounted, and replaces each halfway to
// its maximum lifetime. A command that has read an older token keeps using that one, so a
// Holder goes on presenting old tokens for renewal until they end. Nothing is
// stored: any server can answer, and a new one picks up where the last left off.
//
// A job's first token is the exception. It travels in the submission, for the
// NodeManagers' own use, and the ResourceManager renews and cancels it.
package delegation
