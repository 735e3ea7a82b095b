package job

import (
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/yarn"
)

// Event is something that happened, for Step to apply.
type Event interface{ applyTo(j *Job) }

// The events that come from the store and YARN. Those of executors are Reported.
type (
	// RequestChanged is an edit, a stop or a migration that the user asked for.
	RequestChanged requestmanager.Change
	// RMReplied is the ResourceManager's answer to a heartbeat.
	RMReplied yarn.AllocateResponse
	// RMUnreachable is true when the RM stops answering, and false when it is back.
	RMUnreachable bool
	// HeadroomChanged is the RM's new figure of what the application may still get.
	HeadroomChanged yarn.Resource
	// CapacityFreed says that some job has given up GPUs or ports.
	CapacityFreed struct{}
	// OutputTrouble is why outputs cannot be stored or restored, or empty once they can.
	OutputTrouble string
	// OutputNotice says what a commit of outputs has set aside.
	OutputNotice struct{ Topic, Text string }
	// LaunchFailed says that a NodeManager did not start an executor.
	LaunchFailed struct {
		Container string
		Err       error
	}
)

// The allocator's answers to AllocatorWork.
type (
	// AsksProposed answers an AskBatch.
	AsksProposed []Proposal
	// Leased answers Claims.
	Leased []LeaseResult
	// PortsReplaced answers PortReplacements.
	PortsReplaced []ReplacementResult
	// Irreplaceable is the evidence of a Quarantine that was not made, because the job
	// could not run without that hardware.
	Irreplaceable string
	// VerdictsRecorded counts the Verdicts that have reached the ledger.
	VerdictsRecorded int
	// PendingChecked answers a PendingJob.
	PendingChecked struct{ OlderGangWaits bool }
)
