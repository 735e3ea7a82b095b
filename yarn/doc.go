// Package yarn is a client for Hadoop YARN and for Heddle's embedded
// ResourceManager. It needs no JVM.
//
// A [Client] speaks REST: it submits, watches and kills applications, lists
// nodes and queues, and reads container logs. Only [Client.FailAttempt] takes IPC.
//
// A [Master] makes an ApplicationMaster's calls. Hadoop takes those only over
// its IPC protocol ([NewIPCMaster]); the embedded ResourceManager takes them
// over REST ([NewRESTMaster]).
//
// Failures are told apart with [errors.Is] and [errors.As]: [ErrUnreachable]
// when nothing answered, so the call may or may not have taken effect;
// [*RefusedError] when a server said no; [ErrNotFound] when it said that the
// thing does not exist; and [ErrAttemptOver]. A ResourceManager that is still
// recovering counts as unreachable, whatever it answers; active.go says why.
package yarn
