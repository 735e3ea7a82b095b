// How ready a job is for a failure: its standbys and spares. And whether it seems to hang.

import { h } from "../dom.js";
import { count, duration, elapsed, gpuMask, sum } from "../format.js";
import { isCompleted } from "../phases.js";
import { badge, callout, none, table } from "../widgets.js";
import { nodeLink } from "./tasks.js";

export function silence({ name, summary }) {
  if (!summary.silence) return null;
  const { sinceTimestamp, habitSec } = summary.silence;
  return callout("warning", "This job may hang",
    h("p", `It has shown no progress for ${elapsed(sinceTimestamp)}, though it had never paused for more than ${duration(1000 * habitSec)}. `,
      "To see where each rank is, run ", h("code", `heddle stacks ${name}`), "."));
}

/** If the hang has failed the job, the outcome has its report. */
export function lastHang({ status }) {
  const isShown = status.applicationExitDiagnostics?.includes(status.hangReport);
  return status.hangReport && !isShown && callout("warning", "The last hang", h("pre.diagnostics", { tabindex: 0 }, status.hangReport));
}

/** Says in how many tasks something is so, and why, as in "cold in 2 tasks: …". */
function inTasks(roles, state, countKey, reasonKey, link = ":") {
  const total = sum(roles, (role) => role.warmth?.[countKey] ?? 0);
  const reason = roles.map((role) => role.warmth?.[reasonKey]).find(Boolean);
  return total > 0 && `${state} in ${count(total, "task")}${reason ? `${link} ${reason}` : ""}`;
}

const clauses = (...all) => all.filter(Boolean).join("; ");

/** Pairs for the overview's facts. */
export function warmthFacts({ roles, summary }) {
  return [
    ["Last restart", clauses(inTasks(roles, "warm", "startedWarmTaskNumber", "notPreloaded", ", but"), inTasks(roles, "cold", "startedColdTaskNumber", "coldStart"))],
    ["Standbys", !isCompleted(summary) && clauses(inTasks(roles, "ready", "standbyReadyTaskNumber"), inTasks(roles, "none", "noStandbyTaskNumber", "noStandby"))],
  ];
}

function standbyCell({ containerWarmth: warmth }) {
  if (warmth?.standbyReady) return "Ready";
  return warmth?.noStandby ? h("div.clip", { title: warmth.noStandby }, `None: ${warmth.noStandby}`) : none;
}

export function sparesCard({ status: { spares } }) {
  return spares?.length > 0 && h("section.card", h("h2.card-title", "Spares"), table("Spares", [
    { title: "For", class: "roomy", cell: (spare) => spare.taskRoleName },
    { title: "State", class: "roomy", cell: (spare) => (spare.ready ? badge("running", "ready") : badge("starting", "preparing")) },
    { title: "Node", class: "roomy", cell: nodeLink },
    { title: "GPUs", cell: (spare) => gpuMask(spare.containerGpus) || none },
    { title: "Standby", class: "wide", cell: standbyCell },
  ], spares, (spare) => spare.containerId));
}
