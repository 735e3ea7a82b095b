// What can be done to a framework. Each action asks before it acts.

import { call, frameworkPath, send } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { acknowledge, openDialog } from "../overlays.js";
import { isCompleted } from "../phases.js";
import { go, href } from "../router.js";
import { button, field } from "../widgets.js";

export function frameworkActions(framework) {
  const { name, summary } = framework;
  const completed = isCompleted(summary);
  const stopping = summary.executionType === "STOP";
  return [
    h("a.button", { href: href(["submit"], { from: name }) }, icon("edit"), completed ? "Run again" : "Edit"),
    !completed && button("Scale", () => openScale(framework), { icon: "scale", disabled: stopping }),
    !completed && button("Stop", () => openStop(name), { icon: "stop", disabled: stopping }),
    button("Delete", () => openDelete(name), { icon: "trash" }),
  ];
}

/** Offers to scale every role, or only the one that is named. */
export function openScale({ name, roles }, only) {
  const offered = roles.filter((role) => !only || role.taskRoleName === only);
  const input = ({ taskRoleName: role, taskNumber }) => field(role,
    h("input", { name: role, type: "number", min: 0, step: 1, placeholder: taskNumber, required: offered.length === 1 }),
    `It has ${count(taskNumber, "task")} now.`);
  openDialog({
    title: `Scale ${name}`,
    body: () => [h("p.muted", "Scaling down stops the tasks with the highest indexes."), offered.map(input)],
    confirm: "Scale",
    async act(form) {
      for (const [role, text] of form) {
        if (text === "") continue;
        const taskNumber = Number(text);
        const response = await send("PUT", `${frameworkPath(name)}/TaskRoles/${encodeURIComponent(role)}/TaskNumber`, { taskNumber });
        acknowledge(`Scaling ${role} to ${count(taskNumber, "task")}`, response);
      }
    },
  });
}

function openStop(name) {
  openDialog({
    title: `Stop ${name}?`,
    body: () => h("p.muted", "Its tasks get their grace period to save their work. Its status and logs stay."),
    confirm: "Stop",
    danger: true,
    act: async () => acknowledge(`Stopping ${name}`, await send("PUT", `${frameworkPath(name)}/ExecutionType`, { executionType: "STOP" })),
  });
}

function openDelete(name) {
  openDialog({
    title: `Delete ${name}?`,
    body: () => h("p.muted", "Any running task is stopped, and its status and history are forgotten. This cannot be undone."),
    confirm: "Delete",
    danger: true,
    async act() {
      acknowledge(`Deleted ${name}`, await call(frameworkPath(name), { method: "DELETE" }));
      go("#/frameworks");
    },
  });
}
