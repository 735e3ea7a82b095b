// The table of a job's tasks, and the filters that the timeline shares.

import { h } from "../dom.js";
import { elapsed, gpuMask, sum } from "../format.js";
import { exitPhase, isCompleted, taskPhase, taskStatesOf } from "../phases.js";
import { href, logHref, setQuery } from "../router.js";
import { badge, empty, menu, none, pageOffset, pager, segments, table } from "../widgets.js";

const pageSize = 100;

const filters = [
  { id: "", label: "All" },
  { id: "running", label: "Running", states: taskStatesOf.running },
  { id: "waiting", label: "Waiting", states: [...taskStatesOf.waiting, ...taskStatesOf.starting] },
  { id: "completed", label: "Completed", states: ["TASK_COMPLETED"] },
  { id: "failed", label: "Failed", states: ["TASK_COMPLETED"], failed: true },
];

/** The API's parameters for the page of tasks that a view's query names. */
export function taskParameters(query) {
  const filter = filters.find(({ id }) => id === query.state);
  return { Role: query.role, State: filter?.states?.join(","), Failed: filter?.failed, Offset: pageOffset(query, pageSize), Limit: pageSize };
}

function countIn(role, { states, failed }) {
  return failed ? role.failedTaskNumber : sum(states ?? Object.keys(role.taskStateCounts), (state) => role.taskStateCounts[state] ?? 0);
}

export const taskName = (task) => `${task.taskRoleName}/${task.taskIndex}`;

/** Stands for the ApplicationMaster where a role is chosen. No role can have this name. */
export const masterRole = "*master";

/** Puts the filters and the pager around a drawing of the tasks. */
export function taskCard({ roles, tasks, matched, summary, tasksLost }, query, draw) {
  const selected = roles.filter((role) => !query.role || role.taskRoleName === query.role);
  const states = filters.map((filter) => [filter.id, filter.label, sum(selected, (role) => countIn(role, filter))]);
  const roleChoices = [["", "All roles"], ...roles.map(({ taskRoleName }) => [taskRoleName, taskRoleName])];
  let absence = isCompleted(summary) ? "No task was started" : "No tasks yet";
  if (tasksLost) absence = "The tasks are not on record";
  if (query.state || query.role || query.page) absence = "No task matches";
  return h("section.card",
    h("div.toolbar",
      segments("State", states, query.state, (state) => setQuery({ state })),
      roles.length > 1 && menu("Role", roleChoices, query.role, (role) => setQuery({ role })),
      h("span.spacer"),
      pager(pageOffset(query, pageSize), pageSize, matched)),
    tasks.length ? draw() : empty("jobs", absence));
}

/** Says how an attempt ended, in a line that is cut to fit. */
export function exitCell({ containerExitCode: code, containerExitDescription: description, containerExitDiagnostics: diagnostics }) {
  if (code === null) return none;
  return h("div.clip", { title: [description, diagnostics].filter(Boolean).join("\n\n") },
    h("span.exit-code", { class: exitPhase(code) }, code), h("span.muted", description));
}

export const nodeLink = ({ containerHost: host }) => (host ? h("a.plain", { href: href(["nodes"], { q: host }) }, host) : none);

function stateCell(task) {
  return [
    badge(taskPhase(task), task.containerActivity?.toLowerCase()),
    task.containerOutdated && h("span.badge.waiting", { title: "It began with an earlier command, source or resource than the descriptor has" }, "Outdated"),
    task.containerExitCode === null && task.containerHealth === "UNHEALTHY" && badge("failed", "unhealthy"),
    task.containerExitCode === null && task.containerIsDecommissioning && badge("waiting", "draining"),
  ];
}

export function tasksTab(job, query) {
  const link = (task) => h("a.row-link", { href: logHref(job.name, { role: task.taskRoleName, index: task.taskIndex }) }, taskName(task));
  const ports = (task) => task.containerPorts?.split(";").filter(Boolean).join(" ");
  const columns = [
    { title: "Task", class: "roomy", cell: link },
    { title: "State", class: "roomy", cell: stateCell },
    { title: "Node", class: "roomy", cell: nodeLink },
    { title: "GPUs", cell: (task) => gpuMask(task.containerGpus) || none },
    job.tasks.some(ports) && { title: "Ports", cell: (task) => h("div.clip.ports.mono", { title: ports(task) }, ports(task) || none) },
    { title: "Restarts", class: "number", cell: (task) => task.taskAttempt || none },
    { title: "Duration", class: "number", cell: (task) => elapsed(task.containerLaunchedTimestamp, task.containerCompletedTimestamp) || none },
    { title: "Exit", class: "wide", cell: exitCell },
  ];
  return taskCard(job, query, () => table("Tasks", columns.filter(Boolean), job.tasks, taskName));
}
