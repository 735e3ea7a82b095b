package zkstore

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
)

// mirror is a Writer's copy of what it has stored. It turns an Update into
// writes, and does no I/O.
type mirror struct {
	job     Job
	jobData []byte
	shards  map[shardID]shard
	// runningShards counts the shards that have a running task.
	runningShards int
	history       history
	pieces        pieceSet
}

// apply changes the mirror and returns the writes that make the store match.
func (m *mirror) apply(name string, update Update) ([]Op, error) {
	if update.RoleSizes != nil {
		m.job.RoleSizes = maps.Clone(update.RoleSizes)
	}
	taskOps, err := m.applyTasks(name, update)
	if err != nil {
		return nil, err
	}
	historyOps, err := m.history.add(name, update.History)
	if err != nil {
		return nil, err
	}
	jobOps, err := m.applyJob(name, update)
	newPieces, oldPieces := m.pieces.takeOps(name)
	return slices.Concat(newPieces, jobOps, historyOps, taskOps, oldPieces), err
}

func (m *mirror) applyJob(name string, update Update) ([]Op, error) {
	running := m.runningShards > 0
	if update.Job == nil && update.JobPrivate == nil && update.RoleSizes == nil && running == m.job.TasksRunning {
		return nil, nil
	}
	m.job.TasksRunning = running
	if update.Job != nil {
		m.job.Status = boundedJobStatus(*update.Job)
	}
	if update.JobPrivate != nil {
		m.job.Private = update.JobPrivate
		m.job.PrivatePieces = m.pieces.cut(name, jobPath(name), update.JobPrivate, maxInlinePrivateBytes)
	}
	if m.job.PrivatePieces != nil {
		m.job.Private = nil
	}
	if update.JobLasting != nil {
		m.job.Lasting = update.JobLasting
	}
	data, err := encode(m.job)
	if err != nil {
		return nil, err
	}
	// Decoding afresh leaves the mirror sharing nothing with the caller.
	m.job = Job{}
	if err := decode(jobPath(name), data, &m.job); err != nil || bytes.Equal(data, m.jobData) {
		return nil, err
	}
	m.jobData = data
	return []Op{setOp(jobPath(name), data, AnyVersion), setOp(pulsePath(name), nil, AnyVersion)}, nil
}

func boundedJobStatus(status framework.JobStatus) *framework.JobStatus {
	status.WaitingReason = clip(status.WaitingReason, maxMessageBytes)
	status.RestartReason = clip(status.RestartReason, maxMessageBytes)
	status.HangReport = clip(status.HangReport, maxHangReportBytes)
	if status.Outcome != nil {
		status.Outcome = new(boundedExit(*status.Outcome, maxApplicationDiagnosticsBytes))
	}
	status.Spares = slices.Clone(status.Spares)
	for i := range status.Spares {
		warmth := &status.Spares[i].Warmth
		warmth.ColdStart = clip(warmth.ColdStart, maxSpareMessageBytes)
		warmth.NoStandby = clip(warmth.NoStandby, maxSpareMessageBytes)
	}
	status.Roles = maps.Clone(status.Roles)
	room := framework.MaxTaskNumber // All of one role's tasks may be listed as being updated, but not of many roles'.
	for _, name := range slices.Sorted(maps.Keys(status.Roles)) {
		role := status.Roles[name]
		indexes := &role.Rollout.CurrentTaskIndexes
		*indexes = (*indexes)[:min(len(*indexes), room)]
		room -= len(*indexes)
		status.Roles[name] = role
	}
	return &status
}

func (m *mirror) applyTasks(name string, update Update) ([]Op, error) {
	changed, err := m.changedShards(update)
	if err != nil {
		return nil, err
	}
	var ops []Op
	for _, id := range slices.SortedFunc(maps.Keys(changed), shardID.compare) {
		old, exists := m.shards[id]
		path, length := id.path(name), id.length(m.job.RoleSizes)
		if length == 0 {
			m.drop(id)
			m.pieces.list(path, nil)
			ops = append(ops, deleteOp(path, AnyVersion))
			continue
		}
		next, err := old.patched(path, length, changed[id])
		if err != nil {
			return nil, err
		}
		next.pieces = m.pieces.cut(name, path, next.data, maxValueBytes)
		m.put(id, next)
		data := next.data
		if next.pieces != nil {
			data = pack(header{Format: piecesFormat, Pieces: next.pieces}, nil)
		}
		if exists {
			ops = append(ops, setOp(path, data, AnyVersion))
		} else {
			ops = append(ops, createOp(path, data))
		}
	}
	return ops, nil
}

// changedShards returns the shards to rewrite or delete, with their new tasks.
func (m *mirror) changedShards(update Update) (map[shardID][]*Task, error) {
	changed, sizes := map[shardID][]*Task{}, m.job.RoleSizes
	if update.RoleSizes != nil {
		for id, stored := range m.shards {
			if length := id.length(sizes); length == 0 || length < stored.lines {
				changed[id] = nil
			}
		}
	}
	for i := range update.Tasks {
		task := &update.Tasks[i]
		role, index := task.Status.TaskRoleName, task.Status.TaskIndex
		if index >= 0 && index < min(sizes[role], maxRoleSize) {
			id := shardOf(role, index)
			changed[id] = append(changed[id], task)
		} else if update.RoleSizes == nil {
			return nil, fmt.Errorf("task %s/%d is outside its role, whose size is %d", role, index, sizes[role])
		}
	}
	return changed, nil
}

func (m *mirror) put(id shardID, next shard) {
	m.drop(id)
	m.shards[id] = next
	if next.running != 0 {
		m.runningShards++
	}
}

func (m *mirror) drop(id shardID) {
	if m.shards[id].running != 0 {
		m.runningShards--
	}
	delete(m.shards, id)
}
