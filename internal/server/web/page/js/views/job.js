// One job: what state it is in and why, above its tabs.

import { jobPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { capitalize, count, elapsed, exitText, memory, number, size, sum } from "../format.js";
import { poll, watch } from "../live.js";
import { baseName, exitPhase, isCompleted, isLive, jobLabel, jobPhase, rolePhases } from "../phases.js";
import { href, jobHref, logHref } from "../router.js";
import { badge, button, callout, empty, facts, iconButton, pageHeader, time, whenLoaded } from "../widgets.js";
import { editLink, jobActions, openDeleteOutputs, openScale } from "./actions.js";
import { descriptorTab } from "./descriptor.js";
import { editDraftID } from "./edit.js";
import { runningShare } from "./goodput.js";
import { logsTab } from "./logs.js";
import { outputsTab, pollOutputs } from "./outputs.js";
import { lastHang, silence, sparesCard, warmthFacts } from "./recovery.js";
import { runsTab } from "./runs.js";
import { taskParameters, tasksTab } from "./tasks.js";
import { timelineTab } from "./timeline.js";

const tabs = new Map(Object.entries({ tasks: tasksTab, timeline: timelineTab, logs: logsTab, outputs: outputsTab, descriptor: descriptorTab, runs: runsTab }));

export function jobView(name, tabName, query) {
  const tab = tabs.has(tabName) ? tabName : "tasks";
  const listsTasks = tab === "tasks" || tab === "timeline";
  // The server counts the tasks and sends one page of them, whatever the job's size.
  const snapshot = watch(`status ${name}`, withQuery(`${jobPath(name)}/Tasks`, taskParameters(listsTasks ? query : {})));
  const request = poll(`request ${name}`, `${jobPath(name)}/FrameworkRequest`, 5000, snapshot.etag);
  if (snapshot.error?.status === 404) return { title: name, content: absentJob(name, query) };
  const content = whenLoaded(snapshot, (data) => {
    const job = {
      // The latest run has the bare name, even if the route says NAME@N.
      name: data.summarizedFrameworkInfo.frameworkName, etag: snapshot.etag, summary: data.summarizedFrameworkInfo, status: data.frameworkStatus, attempt: data.frameworkAttempt,
      roles: data.taskRoles ?? [], tasksLost: data.tasksLost, tasks: data.taskStatuses, matched: data.matchedTaskNumber,
      descriptor: request.data?.frameworkDescriptor, resumedRun: request.data?.resumedRun,
    };
    return [
      header(job),
      h("div.stack.explanations", explanations(job)),
      h("section.card.overview", overview(job), h("div.roles", job.roles.map((role) => roleRow(job, role)))),
      h("nav.tabs", { "aria-label": "Details" }, [...tabs.keys()].map((each) =>
        h("a", { href: href(["jobs", name, each]), "aria-current": each === tab ? "page" : null }, capitalize(each)))),
      h("div.stack", { key: tab }, tabs.get(tab)(job, query), tab === "tasks" && sparesCard(job)),
    ];
  });
  return { title: name, content };
}

/** A job's outputs outlast it, and so does a draft of its Edit form. */
function absentJob(name, query) {
  const outputs = pollOutputs({ name });
  const draft = draftOf(editDraftID(name)) && editLink(name, "Edit");
  if (!outputs.data && !outputs.error) return whenLoaded(outputs);
  if (outputs.error?.status === 404 || outputs.data?.files.length === 0) {
    // If the name was once in use, the server says what became of its outputs.
    const wasInUse = outputs.error && !outputs.error.message.endsWith(`named ${name}`);
    const hint = wasInUse ? `${capitalize(outputs.error.message)}.` : "It may have been deleted.";
    const back = h("a.button", { href: "#/jobs" }, "Go to jobs");
    return h("div.card", empty("search", `There is no job named ${name}`, h("p", hint), h("div.actions", back, draft)));
  }
  const remove = outputs.data && button("Delete outputs", () => openDeleteOutputs(`${baseName(name)}@${outputs.data.run}`, outputs.data.files), { icon: "trash" });
  return [
    pageHeader([name, badge("stopped", "deleted")], "This job is gone, but its outputs are kept.", draft, remove),
    outputsTab({ name }, query),
  ];
}

function header(job) {
  const { name, summary } = job;
  return pageHeader([name, badge(jobPhase(summary), jobLabel(summary))], summary.frameworkDescription, jobActions(job));
}

function earlierRun({ name }) {
  const latest = baseName(name);
  return latest !== name && callout("stopped", "This is an earlier run.", " ", h("a", { href: jobHref(latest) }, `Go to the latest run of ${latest}`));
}

function explanations(job) {
  const { status, summary, roles } = job;
  const halted = roles.filter((role) => role.taskRoleRolloutStatus?.rolloutMessage);
  return [
    earlierRun(job),
    status.requestError && callout("failed", "The stored request is ignored", h("p", status.requestError)),
    summary.deleting && callout("warning", "This job is deleted", h("p", "Its tasks keep their resources until their grace period ends.")),
    silence(job),
    status.masterWarning && callout("warning", "A warning about the ApplicationMaster", h("p", status.masterWarning)),
    isCompleted(summary) ? outcome(job) : whyWaiting(job),
    status.outputWarning && callout("warning", "A warning about the outputs", h("p", status.outputWarning)),
    outdated(job),
    halted.map((role) => callout("failed", `The update of ${role.taskRoleName} has halted`, h("p", role.taskRoleRolloutStatus.rolloutMessage))),
    status.restartCount > 0 && callout("stopped", `The gang has restarted ${count(status.restartCount, "time")}`, h("p", status.restartReason)),
    lastHang(job),
  ];
}

function outdated({ summary, roles }) {
  const total = sum(roles, (role) => role.outdatedTaskNumber ?? 0);
  if (total === 0) return null;
  const verb = isCompleted(summary) ? "ran" : `still run${total === 1 ? "s" : ""}`;
  return callout("warning", `${count(total, "task")} ${verb} with an earlier command, source or resource than this page shows`);
}

function whyWaiting({ name, summary, status }) {
  if (!status.waitingReason && jobPhase(summary) !== "waiting") return null;
  const why = poll(`why ${name}`, `${jobPath(name)}/Why`).data;
  const reasons = why?.reasons ?? [status.waitingReason].filter(Boolean);
  return reasons.length > 0 && why?.waiting !== false && callout("waiting", "Why it waits", reasons.map((reason) => h("p", reason)));
}

function outcome({ name, status }) {
  const phase = exitPhase(status.applicationExitCode);
  if (phase !== "failed") return null;
  const { applicationExitTriggerTaskRoleName: role, applicationExitTriggerTaskIndex: index, applicationExitDiagnostics: diagnostics } = status;
  return callout(phase, exitText(status.applicationExitCode, status.applicationExitDescription),
    h("p.trigger", h("span", status.applicationExitTriggerMessage),
      role && h("a", { href: logHref(name, { role, index, stream: "stderr" }) }, `Read the log of ${role}/${index}`)),
    diagnostics && h("pre.diagnostics", { tabindex: 0 }, diagnostics));
}

function overview(job) {
  const { name, summary, status, resumedRun, descriptor } = job;
  const goodput = runningShare(job);
  const retries = sum(Object.entries(status.frameworkRetryPolicyState), ([kind, total]) => (kind === "retriedCount" ? 0 : total));
  return facts(
    ["User", summary.userName],
    ["Queue", summary.queue],
    ["GPUs", summary.totalGpuNumber > 0 && number(summary.totalGpuNumber)],
    ["Submitted", time(summary.firstRequestTimestamp)],
    ["Duration", elapsed(status.frameworkCreatedTimestamp, status.frameworkCompletedTimestamp)],
    ["Goodput", goodput && h("a", { href: href(["jobs", name, "timeline"]) }, goodput)],
    ["Run", status.run > 1 && h("a", { href: href(["jobs", name, "runs"]) }, status.run, resumedRun && `, resumed from ${resumedRun}`)],
    ["Secrets", Object.keys(descriptor?.secrets ?? {}).join(", ")],
    ["Retries", retries > 0 && retries],
    ...warmthFacts(job),
    ["Application", status.applicationId && h("span.mono", status.applicationId)]);
}

function roleRow(job, role) {
  const { taskRoleName: name } = role;
  const completed = isCompleted(job.summary);
  const phases = Object.entries(rolePhases(role, completed)).filter(([, total]) => total > 0);
  const spares = job.status.spares?.filter((spare) => spare.taskRoleName === name).length;
  const asked = role.outdatedTaskNumber > 0 && "now asks for ";
  return h("div.role", { key: name },
    h("div.clip", h("strong", { title: name }, name), h("span.description", asked, `${size(job.status.elasticSizes?.[name], role.minTaskNumber, role.taskNumber)} × ${needs(job.descriptor?.taskRoles[name])}`)),
    h("div.bar", phases.map(([phase, total]) => h("span", { key: phase, class: phase, style: { "flex-grow": total } }))),
    h("div.legend",
      role.taskRoleRolloutStatus?.overallRolloutStatus === "IN_PROGRESS" && badge("starting", "updating"),
      spares > 0 && badge("stopped", count(spares, "spare")),
      role.outdatedTaskNumber > 0 && badge("waiting", `${number(role.outdatedTaskNumber)} outdated`),
      phases.map(([phase, total]) => h("span", { key: phase, class: phase }, `${number(total)} ${phase}`))),
    isLive(job.summary) && iconButton("scale", `Scale ${name}`, () => openScale(job, name)));
}

function needs(role) {
  if (!role) return "…";
  const { gpuNumber, cpuNumber, memoryMB } = role.taskService.resource;
  return [gpuNumber && count(gpuNumber, "GPU"), count(cpuNumber, "CPU"), memory(memoryMB)].filter(Boolean).join(", ");
}
