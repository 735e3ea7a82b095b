// Where a dry run put a descriptor's tasks.

import { h } from "../dom.js";
import { count, number, ranges } from "../format.js";
import { callout, empty, none, table } from "../widgets.js";
import { taskName } from "./tasks.js";

const maxListed = 100;

const columns = [
  { title: "Task", cell: taskName },
  { title: "Node", class: "wide", cell: (placement) => h("div.clip", placement.host) },
  { title: "GPUs", cell: (placement) => ranges(placement.gpus) || none },
];

export function planPanel(plan) {
  if (!plan) {
    return h("aside.card", empty("nodes", "Placement", h("p", "Check the placement to see where each task would go now, or why it would wait. Nothing is started.")));
  }
  const { fits, placements, unplaced, warnings } = plan;
  const refused = ({ taskRoleName, taskNumber, reason, never }) => callout(never ? "failed" : "waiting",
    `${count(taskNumber, "task")} of ${taskRoleName} ${never ? "can never be placed" : "would wait"}`, h("p", reason));
  return h("aside.stack", { role: "status" },
    fits && callout("succeeded", "Every task fits now"),
    unplaced.map(refused),
    warnings.map((warning) => callout("warning", warning)),
    placements.length > 0 && h("div.card",
      table("Placement", columns, placements.slice(0, maxListed), taskName),
      placements.length > maxListed && h("p.pager.muted", `and ${number(placements.length - maxListed)} more`)));
}
