// The API's many states, reduced to the few that a person asks about. A phase is
// also the CSS class that gives it its colour.

const stoppedOnRequest = -7351;
const stoppedWithApplication = -7400;
// Migration, gang restart, rolling update, drain and scaling down are no fault of the task.
const stoppedByHeddle = [stoppedOnRequest, stoppedWithApplication, -7153, -7164, -7165, -7166, -7167];

export const jobPhases = ["running", "waiting", "succeeded", "failed", "stopped"];

export function exitPhase(code) {
  if (code === 0) return "succeeded";
  return stoppedByHeddle.includes(code) ? "stopped" : "failed";
}

export function jobPhase({ frameworkState, applicationExitCode }) {
  if (frameworkState === "FRAMEWORK_COMPLETED") return exitPhase(applicationExitCode);
  return ["APPLICATION_RUNNING", "APPLICATION_RETRIEVING_DIAGNOSTICS"].includes(frameworkState) ? "running" : "waiting";
}

export const isCompleted = (summary) => summary.frameworkState === "FRAMEWORK_COMPLETED";

/** An earlier run is named NAME@N. */
export const baseName = (name) => name.split("@")[0];

/** Reports whether a job can be changed. An earlier run cannot, even while it is still ending. */
export const isLive = (summary) => !isCompleted(summary) && !summary.deleting && summary.frameworkName === baseName(summary.frameworkName);

export function jobLabel(summary) {
  if (summary.deleting) return "deleting";
  return !isCompleted(summary) && summary.executionType === "STOP" ? "stopping" : jobPhase(summary);
}

export const taskStatesOf = {
  running: ["CONTAINER_RUNNING"],
  starting: ["CONTAINER_ALLOCATED", "CONTAINER_LAUNCHED"],
  waiting: ["TASK_WAITING", "CONTAINER_REQUESTED", "CONTAINER_COMPLETED"],
};

export function taskPhase({ taskState, containerExitCode }) {
  return Object.keys(taskStatesOf).find((phase) => taskStatesOf[phase].includes(taskState)) ?? exitPhase(containerExitCode);
}

/** Counts a role's tasks by phase, those that the ApplicationMaster has yet to create included. An elastic role lacks none above its minimum. */
export function rolePhases(role, jobCompleted) {
  const inStates = (states) => states.reduce((total, state) => total + (role.taskStateCounts[state] ?? 0), 0);
  const missing = Math.max(0, (role.minTaskNumber ?? role.taskNumber) - inStates(Object.keys(role.taskStateCounts)));
  return {
    succeeded: role.succeededTaskNumber,
    running: inStates(taskStatesOf.running),
    starting: inStates(taskStatesOf.starting),
    waiting: inStates(taskStatesOf.waiting) + (jobCompleted ? 0 : missing),
    failed: role.failedTaskNumber,
    stopped: inStates(["TASK_COMPLETED"]) - role.succeededTaskNumber - role.failedTaskNumber + (jobCompleted ? missing : 0),
  };
}
