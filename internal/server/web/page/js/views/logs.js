// One task's output, or the ApplicationMaster's, as it is written.

import { jobPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { capitalize, elapsed, exitText, gpuMask, matches } from "../format.js";
import { poll, redraw } from "../live.js";
import { downloadLog, followLog } from "../logstream.js";
import { notify } from "../overlays.js";
import { exitPhase } from "../phases.js";
import { setQuery } from "../router.js";
import { button, callout, facts, iconButton, menu, searchBox, segments } from "../widgets.js";
import { masterRole, nodeLink } from "./tasks.js";
import { attemptId } from "./timeline.js";

let wrap = true;

export function logsTab(job, query) {
  const role = query.role ?? job.roles[0]?.taskRoleName ?? masterRole;
  const isMaster = role === masterRole;
  const index = Math.max(0, parseInt(query.index, 10) || 0);
  const streams = isMaster ? ["stderr", "stdout"] : ["stdout", "stderr", "executor"];
  const stream = streams.includes(query.stream) ? query.stream : streams[0];
  const source = isMaster ? "Master" : `TaskRoles/${encodeURIComponent(role)}/Tasks/${index}`;
  const path = `${jobPath(job.name)}/${source}/Logs/${stream}`;
  const log = followLog(path, query.attempt, job.summary.run);
  const attempts = isMaster ? new Map() : attemptsOf(job, role, index);
  const fileName = `${job.name}-${isMaster ? "master" : `${role}-${index}`}-${stream}.log`;
  const shown = attempts.get(query.attempt ?? log.attempt);
  return [
    h("section.card",
      h("div.toolbar",
        sourcePickers(job, role, index),
        attempts.size > 1 && attemptMenu(attempts, query.attempt),
        segments("Stream", streams.map((each) => [each, each]), stream, (each) => setQuery({ stream: each })),
        h("span.spacer"),
        searchBox("Filter lines", query),
        button("Wrap", toggleWrap, { class: "quiet", "aria-pressed": wrap }),
        iconButton("download", "Download the whole log", () => downloadLog(path, log.attempt, fileName).catch((error) => notify("failed", error.message)))),
      screen(log, `${path} ${query.attempt}`, query.q),
      shown && attemptFacts(shown)),
    shown && exitReason(shown),
  ];
}

function toggleWrap() {
  wrap = !wrap;
  redraw();
}

/** A task's attempts by id, oldest first, the present one included. */
function attemptsOf({ name, attempt }, role, index) {
  const path = jobPath(name);
  const task = `${name} ${role} ${index}`;
  const past = poll(`attempts ${task}`, withQuery(`${path}/History`, { Role: role, Index: index, Limit: 100 })).data?.taskAttempts ?? [];
  const present = poll(`task ${task}`, withQuery(`${path}/Tasks`, { Role: role, Offset: index, Limit: 1 })).data?.taskStatuses ?? [];
  const attempts = new Map(past.map((each) => [attemptId(each), each]));
  for (const each of present.map((status) => ({ ...status, frameworkAttempt: attempt }))) {
    if (!attempts.has(attemptId(each))) attempts.set(attemptId(each), each);
  }
  return attempts;
}

function sourcePickers({ roles }, role, index) {
  const choices = [...roles.map(({ taskRoleName }) => [taskRoleName, taskRoleName]), [masterRole, "ApplicationMaster"]];
  const size = roles.find(({ taskRoleName }) => taskRoleName === role)?.taskNumber;
  const oninput = ({ target }) => setQuery({ role, index: target.value, attempt: null });
  return [
    menu("Role", choices, role, (each) => setQuery({ role: each, index: null, attempt: null, stream: null })),
    role !== masterRole && h("input.index", {
      key: role, type: "number", min: 0, max: Math.max(index, size - 1) || 0, "aria-label": "Task index", oninput,
      drawn: (input) => input === document.activeElement || (input.value = index),
    }),
  ];
}

function attemptMenu(attempts, selected) {
  const applications = new Set([...attempts.values()].map((each) => each.frameworkAttempt));
  const label = ({ frameworkAttempt, taskAttempt = 0, containerExitCode: code }) =>
    `${applications.size > 1 ? `Application ${frameworkAttempt}, attempt` : "Attempt"} ${taskAttempt}${code === null ? "" : `: exit ${code}`}`;
  const choices = [["", "Latest attempt"], ...[...attempts].reverse().map(([id, each]) => [id, label(each)])];
  return menu("Attempt", choices, selected, (attempt) => setQuery({ attempt }));
}

const scrolledUp = new WeakSet();

// The screen follows new output until the reader scrolls up, and again from the bottom.
function noteScroll({ target }) {
  if (target.scrollHeight - target.scrollTop - target.clientHeight > 40) scrolledUp.add(target);
  else scrolledUp.delete(target);
}

function screen({ terminal, complete, error }, key, search) {
  const all = terminal?.lines ?? [];
  const lines = search ? all.filter((line) => matches(search, line.text)) : all;
  let absence = complete ? "Nothing was written to this stream." : "Waiting for output…";
  if (all.length > 0) absence = "No line matches.";
  const drawn = (element) => scrolledUp.has(element) || element.scrollTo({ top: element.scrollHeight });
  return h("div.terminal", { key, class: wrap ? "wrap" : "", role: "log", "aria-label": "Output", tabindex: 0, onscroll: noteScroll, drawn },
    terminal?.truncated && h("div.note", "Earlier output is in the download"),
    h("div", lines.map((line) => line.view)),
    error ? h("div.status", capitalize(error.message)) : lines.length === 0 && h("div.status", absence));
}

function attemptFacts(attempt) {
  return attempt.containerId && facts(
    ["Node", nodeLink(attempt)],
    ["GPUs", gpuMask(attempt.containerGpus)],
    ["Duration", elapsed(attempt.containerLaunchedTimestamp, attempt.containerCompletedTimestamp)],
    ["Health", attempt.containerHealth && capitalize(attempt.containerHealth.toLowerCase())],
    ["Process", attempt.containerPid || null],
    ["Container", h("span.mono", attempt.containerId)]);
}

function exitReason({ containerExitCode: code, containerExitDescription: description, containerExitDiagnostics: diagnostics }) {
  return code !== null && callout(exitPhase(code), exitText(code, description), diagnostics && h("pre.diagnostics", { tabindex: 0 }, diagnostics));
}
