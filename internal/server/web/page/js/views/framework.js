// One framework: what state it is in and why, above its tabs.

import { frameworkPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { capitalize, count, elapsed, exitText, memory, number, sum } from "../format.js";
import { poll, watch } from "../live.js";
import { exitPhase, frameworkLabel, frameworkPhase, isCompleted, rolePhases } from "../phases.js";
import { href, logHref } from "../router.js";
import { badge, callout, empty, facts, iconButton, pageHeader, time, whenLoaded } from "../widgets.js";
import { frameworkActions, openScale } from "./actions.js";
import { descriptorTab } from "./descriptor.js";
import { logsTab } from "./logs.js";
import { taskParameters, tasksTab } from "./tasks.js";
import { timelineTab } from "./timeline.js";

const tabs = new Map([["tasks", tasksTab], ["timeline", timelineTab], ["logs", logsTab], ["descriptor", descriptorTab]]);

export function frameworkView(name, tabName, query) {
  const tab = tabs.has(tabName) ? tabName : "tasks";
  const listsTasks = tab === "tasks" || tab === "timeline";
  // The server counts the tasks and sends one page of them, whatever the framework's size.
  const snapshot = watch(`status ${name}`, withQuery(`${frameworkPath(name)}/Tasks`, taskParameters(listsTasks ? query : {})));
  const request = poll(`request ${name}`, `${frameworkPath(name)}/FrameworkRequest`, 5000);
  if (snapshot.error?.status === 404) {
    const back = h("a.button", { href: "#/frameworks" }, "Go to frameworks");
    return { title: name, content: h("div.card", empty("search", `There is no framework named ${name}`, h("p", "It may have been deleted."), back)) };
  }
  const content = whenLoaded(snapshot, (data) => {
    const framework = {
      name, summary: data.summarizedFrameworkInfo, status: data.frameworkStatus, attempt: data.frameworkAttempt,
      roles: data.taskRoles ?? [], tasks: data.taskStatuses, matched: data.matchedTaskNumber,
      descriptor: request.data?.frameworkDescriptor,
    };
    return [
      header(framework),
      h("div.stack.explanations", explanations(framework)),
      h("section.card.overview", overview(framework), h("div.roles", framework.roles.map((role) => roleRow(framework, role)))),
      h("nav.tabs", { "aria-label": "Details" }, [...tabs.keys()].map((each) =>
        h("a", { href: href(["frameworks", name, each]), "aria-current": each === tab ? "page" : null }, capitalize(each)))),
      h("div.stack", { key: tab }, tabs.get(tab)(framework, query)),
    ];
  });
  return { title: name, content };
}

function header(framework) {
  const { name, summary } = framework;
  return pageHeader([name, badge(frameworkPhase(summary), frameworkLabel(summary))], summary.frameworkDescription, frameworkActions(framework));
}

function explanations(framework) {
  const { status, summary, roles } = framework;
  const halted = roles.filter((role) => role.taskRoleRolloutStatus?.rolloutMessage);
  return [
    status.requestError && callout("failed", "The stored request is ignored", h("p", status.requestError)),
    isCompleted(summary) ? outcome(framework) : whyWaiting(framework),
    halted.map((role) => callout("failed", `The update of ${role.taskRoleName} has halted`, h("p", role.taskRoleRolloutStatus.rolloutMessage))),
    status.restartCount > 0 && callout("stopped", `The gang has restarted ${count(status.restartCount, "time")}`, h("p", status.restartReason)),
  ];
}

function whyWaiting({ name, summary, status }) {
  if (!status.waitingReason && frameworkPhase(summary) !== "waiting") return null;
  const why = poll(`why ${name}`, `${frameworkPath(name)}/Why`).data;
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

function overview({ summary, status }) {
  const retries = sum(Object.entries(status.frameworkRetryPolicyState), ([kind, total]) => (kind === "retriedCount" ? 0 : total));
  return facts(
    ["User", summary.userName],
    ["Queue", summary.queue],
    ["GPUs", summary.totalGpuNumber > 0 && number(summary.totalGpuNumber)],
    ["Submitted", time(summary.firstRequestTimestamp)],
    ["Duration", elapsed(status.frameworkCreatedTimestamp, status.frameworkCompletedTimestamp)],
    ["Version", summary.frameworkVersion],
    ["Retries", retries > 0 && retries],
    ["Application", status.applicationId && h("span.mono", status.applicationId)]);
}

function roleRow(framework, role) {
  const { taskRoleName: name } = role;
  const completed = isCompleted(framework.summary);
  const phases = Object.entries(rolePhases(role, completed)).filter(([, total]) => total > 0);
  return h("div.role", { key: name },
    h("div.clip", h("strong", { title: name }, name), h("span.description", `${number(role.taskNumber)} × ${needs(framework.descriptor?.taskRoles[name])}`)),
    h("div.bar", phases.map(([phase, total]) => h("span", { key: phase, class: phase, style: { "flex-grow": total } }))),
    h("div.legend",
      role.taskRoleRolloutStatus?.overallRolloutStatus === "IN_PROGRESS" && badge("starting", "updating"),
      phases.map(([phase, total]) => h("span", { key: phase, class: phase }, `${number(total)} ${phase}`))),
    !completed && iconButton("scale", `Scale ${name}`, () => openScale(framework, name)));
}

function needs(role) {
  if (!role) return "…";
  const { gpuNumber, cpuNumber, memoryMB } = role.taskService.resource;
  return [gpuNumber && count(gpuNumber, "GPU"), count(cpuNumber, "CPU"), memory(memoryMB)].filter(Boolean).join(", ");
}
