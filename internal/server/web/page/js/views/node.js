// One node in a dialog: who holds each GPU, and an admin's quarantine controls.

import { call, send, withQuery } from "../api.js";
import { h } from "../dom.js";
import { date, memory } from "../format.js";
import { refresh } from "../live.js";
import { acknowledge, openDialog } from "../overlays.js";
import { jobHref, logHref } from "../router.js";
import { button, facts, field, refusal } from "../widgets.js";
import { taskName } from "./tasks.js";

const describeHolder = (holder) => `${holder.frameworkName} ${holder.spare ? `${holder.taskRoleName} spare` : taskName(holder)}${holder.containerId ? "" : " (reserved)"}`;

function describeQuarantine({ reason, untilTimestamp }) {
  return `quarantined${untilTimestamp ? ` until ${date(untilTimestamp)}` : ""}: ${reason}`;
}

export const describeOther = ({ user, pid, leftover }) =>
  leftover ? `processes that an ended task has left (user ${user})` : `another server's job${pid ? ` (user ${user}, pid ${pid})` : ""}`;

export const describeIdle = ({ reservedFor }) => (reservedFor ? `reserved for ${reservedFor}` : "free");

export function describeGPU({ holder, otherServer, quarantine }, node) {
  return [holder && describeHolder(holder), otherServer && describeOther(otherServer), quarantine && describeQuarantine(quarantine)].filter(Boolean).join("; ") || describeIdle(node);
}

function describeLift(index, { quarantine, gpus }) {
  const left = [quarantine && "the node as a whole", ...gpus.filter((gpu) => gpu.quarantine).map((gpu) => `GPU ${gpu.index}`)].filter(Boolean);
  return `Lifted the quarantine of ${index === undefined ? "the node" : `GPU ${index}`}.${left.length ? ` Still in quarantine: ${left.join(", ")}.` : ""}`;
}

/** Shows a node of `list`, which is a poll of all of them. */
export function openNode(host, list, isAdmin) {
  const path = `v1/Nodes/${encodeURIComponent(host)}/Quarantine`;
  let problem = null;
  let lifted = null;
  const lift = async (index) => {
    problem = lifted = null;
    try {
      const response = await call(withQuery(path, { Gpus: index }), { method: "DELETE" });
      lifted = describeLift(index, await response.json());
    } catch (error) {
      problem = error;
    }
    refresh();
  };
  openDialog({
    title: host,
    body() {
      const node = list.data.nodes.find((each) => each.host === host);
      return node ? [details(node, isAdmin && lift), problem && refusal(problem), lifted && h("p", { role: "status" }, lifted)] : h("p", "The node has left the cluster.");
    },
    confirm: isAdmin && "Quarantine",
    danger: true,
    async act(form) {
      const gpus = form.getAll("gpu").map(Number);
      const response = await send("PUT", path, { gpus, reason: form.get("reason") });
      acknowledge(`Quarantined ${gpus.length ? `GPU ${gpus.join(", ")} of ` : ""}${host}`, response);
    },
  });
}

function details(node, lift) {
  const aside = (quarantine, index) => quarantine && [
    h("span.quarantine", describeQuarantine(quarantine)), lift && button("Lift", () => lift(index), { class: "small" })];
  const holderHref = ({ frameworkName: name, taskRoleName: role, taskIndex: index, spare }) => (spare ? jobHref(name) : logHref(name, { role, index }));
  const holderLink = (holder) => h("a.clip", { href: holderHref(holder) }, describeHolder(holder));
  const row = ({ index, holder, otherServer, quarantine }) => h("li", { key: index },
    h("label.check", lift && h("input", { type: "checkbox", name: "gpu", value: index }), `GPU ${index}`),
    holder && holderLink(holder),
    otherServer && h("span.clip", describeOther(otherServer)),
    !holder && !otherServer && !quarantine && h("span.muted", describeIdle(node)),
    aside(quarantine, index));
  return [
    facts(["Rack", node.rack], ["GPU model", node.gpuType], ["Labels", node.labels?.join(", ")], ["Containers", node.containers],
      ["CPUs", node.total.vCores], ["Memory", memory(node.total.memoryMB)], ["Reserved for", node.reservedFor], ["Health", node.healthReport]),
    h("ul.gpu-list", node.quarantine && h("li", h("span.check", "Node"), aside(node.quarantine)), node.gpus.map(row)),
    lift && field("Reason for a quarantine", h("input", { name: "reason", maxlength: 160, required: true }),
      "It keeps new tasks off the ticked GPUs or, with none ticked, the whole node. Running tasks stay."),
  ];
}
