package job

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// maxSavedTogether is the most independent tasks whose outputs are saved at one moment.
	// Beyond that they would mostly wait for each other. A gang is, whatever its size.
	maxSavedTogether = 64
	// maxOutputNotes is how many tasks' omissions the status tells of.
	maxOutputNotes = 8
	maxNoteBytes   = 2 << 10
)

// describeOutputs tells a run where its results go.
func (j *Job) describeOutputs(t *task, spec *protocol.Spec) {
	spec.OutputDir = j.OutputDir
	spec.CloseOutputDir = j.CloseOutputDir
	spec.Task = folderOf(t.TaskRoleName, t.TaskIndex)
	if !j.Settings.Compat {
		spec.WorkFilesBytes = j.Settings.WorkFilesBytes
	}
	if j.OutputStore != nil {
		saver := j.saver(t)
		spec.Mirror = &protocol.Mirror{Place: *j.OutputStore, Gang: saver.Gang, Alone: saver.Alone}
		if members := j.plan.Gang.Members; len(members) > 0 {
			spec.Mirror.First = folderOf(members[0], 0)
		}
	}
}

// folderOf names a task's folders. A role's name may be longer than file systems allow.
func folderOf(role string, index int) string {
	const longest = 200
	if len(role) > longest {
		role = fmt.Sprintf("%s-%08x", role[:longest], crc32.ChecksumIEEE([]byte(role)))
	}
	return fmt.Sprintf("%s-%d", role, index)
}

func (j *Job) saver(t *task) protocol.Saver {
	gang := j.plan.Gang.Restart.Has(t.TaskRoleName) || t.Detail.SavesWithGang
	return protocol.Saver{
		Container: t.Detail.Allocation.Container.ID, Run: t.Run, Inherited: t.Detail.Allocation.awaitingReconnect(),
		Gang: gang, Alone: !gang && j.size(j.plan.Roles...) > maxSavedTogether,
	}
}

// beginSaving is for a run that has been told to start.
func (j *Job) beginSaving(t *task) {
	if j.OutputStore == nil {
		return
	}
	saver := j.saver(t)
	t.Detail.SavesWithGang = saver.Gang
	j.ready.Savers.Changes = append(j.ready.Savers.Changes, saver)
}

// endSaving is for the end of such a run. If a member of a gang takes unsaved files with it,
// what the others have not saved may depend on them, and must never be restored.
func (j *Job) endSaving(t *task, r result) {
	if j.OutputStore == nil {
		return
	}
	saver := j.saver(t)
	saver.Ended = true
	saver.Lost = r.unsaved != "" || r.lost && r.ran
	j.ready.Savers.Changes = append(j.ready.Savers.Changes, saver)
	t.Detail.SavesWithGang = false
	if saver.Lost && saver.Gang {
		j.setTorn(true)
	}
}

func (j *Job) setTorn(torn bool) {
	j.changed = j.changed || j.state.OutputsTorn != torn
	j.state.OutputsTorn = torn
}

// noteSaving shows that a command has ended. Its run lasts until its outputs are stored.
func (j *Job) noteSaving(t *task, report protocol.Report) {
	j.noteRunning(t, report)
	t.Activity = framework.Saving
	t.ActivitySource = protocol.OutputsActivity
	j.tasks.Update(t)
}

func isSaving(t *task) bool { return t.Activity == framework.Saving }

// stillSaving reports whether a run that was told to stop is worth waiting for. Its executor
// gives up by itself if the store keeps failing.
func (j *Job) stillSaving(t *task) bool {
	return isSaving(t) && j.now.Sub(later(t.Detail.Allocation.lastContact, j.stalls.resumedAt)) < contactTimeout
}

// accountForOutputs keeps a run, and a job, from succeeding without its outputs.
func (j *Job) accountForOutputs(t *task, r *result) {
	if r.lost && isSaving(t) {
		r.unsaved = "its container was lost while they were being saved"
	}
	j.noteOmissions(t, *r)
	if r.unsaved == "" {
		return
	}
	message := fmt.Sprintf("The outputs of task %s are not stored: %s", name(t), r.unsaved)
	if r.code == framework.ExitSucceeded {
		r.code = framework.ExitOutputsNotStored
		r.diagnostics = message
	}
	if outcome := j.status.Outcome; outcome != nil && *outcome.ExitCode == framework.ExitSucceeded {
		j.status.Outcome = new(j.exit(framework.ExitOutputsNotStored, message))
		j.changed = true
	}
}

// noteOmissions keeps what a task's last run has not saved.
func (j *Job) noteOmissions(t *task, r result) {
	if !r.ran {
		return
	}
	var parts []string
	if r.unsaved != "" {
		parts = append(parts, fmt.Sprintf("Not all outputs of task %s are stored: %s.", name(t), r.unsaved))
	}
	if r.leftOut != "" {
		parts = append(parts, fmt.Sprintf("Left out of the working folder of task %s: %s.", name(t), r.leftOut))
	}
	if r.cutOff != "" {
		parts = append(parts, fmt.Sprintf("Task %s was stopped while it wrote %s; what it had written is in %s.", name(t), r.cutOff, outputs.UnfinishedDir))
	}
	j.noteOutputs(name(t), strings.Join(parts, " "))
	// A gang goes back to its last commit together, and makes up for the loss. Other tasks cannot.
	if r.lost && j.OutputStore != nil && !t.Detail.SavesWithGang && j.size(j.plan.Roles...) > 1 && r.unsaved == "" {
		j.noteOutputs("lost", fmt.Sprintf("Task %s was lost with its working folder and its last seconds of outputs, while the others went on. "+
			"If their files depend on each other, set a runtime or restartScope: gang.", name(t)))
	}
}

// noteOutputs replaces the status's note on a topic. Only a few are kept.
func (j *Job) noteOutputs(topic, note string) {
	note = strings.ToValidUTF8(note[:min(len(note), maxNoteBytes)], "")
	old, noted := j.state.OutputNotes[topic]
	switch {
	case note == old || !noted && len(j.state.OutputNotes) == maxOutputNotes:
		return
	case note == "":
		delete(j.state.OutputNotes, topic)
	case j.state.OutputNotes == nil:
		j.state.OutputNotes = map[string]string{topic: note}
	default:
		j.state.OutputNotes[topic] = note
	}
	j.showOutputWarning()
}

func (e OutputNotice) applyTo(j *Job) { j.noteOutputs(e.Topic, e.Text) }

func (trouble OutputTrouble) applyTo(j *Job) {
	j.outputTrouble = string(trouble)
	j.showOutputWarning()
}

func (j *Job) showOutputWarning() {
	lines := []string{j.outputTrouble}
	for _, topic := range slices.Sorted(maps.Keys(j.state.OutputNotes)) {
		lines = append(lines, j.state.OutputNotes[topic])
	}
	if len(j.state.OutputNotes) == maxOutputNotes {
		lines = append(lines, "Further tasks tell of theirs in their executors' logs.")
	}
	j.status.OutputWarning = strings.TrimSpace(strings.Join(lines, "\n"))
	j.changed = true
}

// showSaving tells the service not to kill an application that ends while it still saves.
func (j *Job) showSaving() {
	busy := j.tasks.Count(saving, j.plan.Roles...) > 0
	for _, t := range j.dropped {
		busy = busy || isSaving(t)
	}
	j.changed = j.changed || busy != j.status.SavingOutputs
	j.status.SavingOutputs = busy
}

// onlySaving reports whether all that is left of the job is to store its outputs.
func (j *Job) onlySaving() bool {
	left := j.size(j.plan.Roles...) - j.tasks.Count(succeeded|failed, j.plan.Roles...)
	return left > 0 && j.tasks.Count(saving, j.plan.Roles...) == left && j.state.Restarting == nil
}
