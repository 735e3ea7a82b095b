package ledger

import "strings"

const waitingPrefix = "waiting/"

// WaitingKey takes the place of the application in the PendingJob of a job that has none
// yet. The leading server writes and removes such records.
func WaitingKey(framework string) string { return waitingPrefix + framework }

// IsWaitingKey tells a WaitingKey from the id of an application.
func IsWaitingKey(application string) bool { return strings.HasPrefix(application, waitingPrefix) }
