// What can be done to a job. Each action asks before it acts, and acts only on the
// job as it was when the question was asked.

import { call, etagOf, jobPath, send } from "../api.js";
import { h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { count, duration } from "../format.js";
import { icon } from "../icons.js";
import { acknowledge, notify, openDialog } from "../overlays.js";
import { baseName, isCompleted, isLive } from "../phases.js";
import { go, href, jobHref } from "../router.js";
import { sessionSignal } from "../session.js";
import { button, field } from "../widgets.js";
import { editDraftID } from "./edit.js";
import { pollOutputs, totalOf } from "./outputs.js";
import { showReply } from "./submission.js";

export function jobActions(job) {
  const { name, summary } = job;
  if (summary.deleting) return [button("Kill now", () => openKill(job), { icon: "stop" })];
  const live = isLive(summary);
  const stopping = summary.executionType === "STOP";
  return [
    isCompleted(summary) && button("Resume", () => openResume(job), { icon: "resume", disabled: !job.descriptor }),
    editLink(name, live ? "Edit" : "Run again"),
    live && button("Scale", () => openScale(job), { icon: "scale", disabled: stopping }),
    live && button("Stop", () => openStop(job), { icon: "stop", disabled: stopping }),
    button("Delete", () => openDelete(job), { icon: "trash" }),
  ];
}

export function editLink(name, label) {
  return h("a.button", { href: href(["submit"], { from: name }) }, icon("edit"), label, draftOf(editDraftID(name)) && h("span.count", "draft"));
}

/** Sends a write that the server refuses unless the job still has this ETag. */
function write({ name, etag }, method, path, content) {
  return send(method, jobPath(name) + path, content, etag && { "If-Match": etag }).catch((error) => {
    if (error.status !== 412) throw error;
    throw new Error(`Nothing was done: ${error.message}. Cancel to see it as it is now.`);
  });
}

/** Offers to scale every role, or only the one that is named. */
export function openScale({ name, etag, roles }, only) {
  const offered = roles.filter((role) => !only || role.taskRoleName === only);
  const input = ({ taskRoleName: role, taskNumber, minTaskNumber }) => field(role,
    h("input", { name: role, type: "number", min: 0, step: 1, placeholder: taskNumber, required: offered.length === 1 }),
    minTaskNumber ? `It is elastic, and has at most ${count(taskNumber, "task")} now.` : `It has ${count(taskNumber, "task")} now.`);
  const seen = { name, etag };
  openDialog({
    title: `Scale ${name}`,
    body: () => [h("p.muted", "Scaling down stops the tasks with the highest indexes."), offered.map(input)],
    confirm: "Scale",
    async act(form) {
      for (const [role, text] of form) {
        if (text === "") continue;
        const taskNumber = Number(text);
        const response = await write(seen, "PUT", `/TaskRoles/${encodeURIComponent(role)}/TaskNumber`, { taskNumber });
        seen.etag = etagOf(response);
        acknowledge(`Scaling ${role} to ${count(taskNumber, "task")}`, response);
      }
    },
  });
}

function openStop(job) {
  openDialog({
    title: `Stop ${job.name}?`,
    body: () => h("p.muted", "Its tasks get their grace period to save their work. Its status, logs and outputs stay, and it can be resumed."),
    confirm: "Stop",
    danger: true,
    act: async () => acknowledge(`Stopping ${job.name}`, await write(job, "PUT", "/ExecutionType", { executionType: "STOP" })),
  });
}

function openKill({ name, summary }) {
  const run = { name: `${baseName(name)}@${summary.run}` }; // The bare name is free, and may be taken.
  openDialog({
    title: `Kill the tasks of ${name}?`,
    body: () => h("p.muted", "They lose the rest of their grace period, and whatever they have not saved."),
    confirm: "Kill",
    danger: true,
    act: async () => acknowledge(`Killing the tasks of ${name}`, await write(run, "DELETE", "?GraceSec=0")),
  });
}

const timeUnits = [[60, "minutes"], [3600, "hours"], [86400, "days"]];

function openResume(job) {
  const { name, descriptor } = job;
  const roles = Object.entries(descriptor.taskRoles);
  const retries = [...new Set(roles.map(([, role]) => role.taskRetryPolicy.maxRetryCount))].join(" or ");
  const limit = descriptor.maxRunTimeSec ? `It was ${duration(1000 * descriptor.maxRunTimeSec)}; 0 is none.` : "It had none.";
  const amount = (key, props) => h("input", { name: key, type: "number", min: 0, step: 1, ...props });
  const unit = h("select", { name: "unit", "aria-label": "Unit" }, timeUnits.map(([value, text]) => h("option", { value, selected: text === "hours" }, text)));
  openDialog({
    title: `Resume ${name}?`,
    body: () => [
      h("p.muted", "It runs again with the outputs that it has saved, and all of its retries. What you leave empty stays as it was."),
      field("Time limit", h("div.with-unit", amount("limit", { step: "any" }), unit), limit),
      h("div.field-row",
        field("Retries", amount("retries", { min: -1, placeholder: retries }), "Of each task; -1 is no limit."),
        roles.map(([role, { taskNumber }]) => field(roles.length > 1 ? `Tasks of ${role}` : "Tasks", amount(`tasks ${role}`, { placeholder: taskNumber })))),
    ],
    confirm: "Resume",
    async act(form) {
      // JSON leaves out what is undefined.
      const given = (key) => (form.get(key) === "" ? undefined : Number(form.get(key)));
      await showReply(await write(job, "POST", "/Resume", {
        maxRunTimeSec: given("limit") && Math.max(1, Math.round(given("limit") * given("unit"))),
        retries: given("retries"),
        taskNumbers: Object.fromEntries(roles.map(([role]) => [role, given(`tasks ${role}`)])),
      }));
    },
  });
}

function openDelete(job) {
  const { name, summary } = job;
  // Once it is deleted, the bare name may mean another run.
  const run = `${baseName(name)}@${summary.run ?? 1}`;
  let files;
  const body = () => {
    files = pollOutputs(job).data?.files;
    return [
      h("p.muted", `${isCompleted(summary) ? "Its" : "Its tasks are stopped, and its"} status and logs are forgotten. This cannot be undone. Other runs of the name stay.`),
      h("label.check", h("input", { type: "checkbox", name: "outputs" }), `Delete its outputs too${files ? ` (${totalOf(files)})` : ""}`),
      job.resumedRun && h("p.muted", `They are also the outputs of run ${job.resumedRun}, which this one resumed.`),
    ];
  };
  openDialog({
    title: `Delete ${name}?`,
    body,
    confirm: "Delete",
    danger: true,
    async act(form) {
      acknowledge(`Deleted ${name}`, await write(job, "DELETE", ""));
      if (form.has("outputs")) deleteOutputsOnceEnded(run);
      const leavesOutputs = !form.has("outputs") && files?.length > 0;
      go(leavesOutputs ? jobHref(run) : "#/jobs");
    },
  });
}

async function deleteOutputs(name) {
  const { deleted, left } = await (await call(`${jobPath(name)}/Outputs`, { method: "DELETE" })).json();
  if (!deleted) throw new Error(left);
  notify("succeeded", `Deleted the outputs of ${name}`);
}

const maxEndingSec = 600;

/** The server refuses with 409 while the tasks use their grace period, since they may still save. */
async function deleteOutputsOnceEnded(name, waitedSec = 0, signedOut = sessionSignal()) {
  try {
    signedOut.throwIfAborted();
    await deleteOutputs(name);
  } catch (error) {
    if (signedOut.aborted) return;
    if (error.status !== 409 || waitedSec === maxEndingSec) {
      notify("failed", `The outputs of ${name} are still there`, [error.message]);
      return;
    }
    if (waitedSec === 2) notify("waiting", `The outputs of ${name} go once its tasks have stopped. Keep this page open until then.`);
    setTimeout(() => deleteOutputsOnceEnded(name, waitedSec + 1, signedOut), 1000);
  }
}

export function openDeleteOutputs(name, files) {
  openDialog({
    title: `Delete the outputs of ${name}?`,
    body: () => h("p.muted", `This deletes ${totalOf(files)}, and cannot be undone.`),
    confirm: "Delete",
    danger: true,
    act: () => deleteOutputsOnceEnded(name),
  });
}
