// The map of nodes: every GPU as a cell in the colour of the job that holds it.

import { h } from "../dom.js";
import { compareText, count, matches, memory, ranges, sum } from "../format.js";
import { poll } from "../live.js";
import { jobHref, setQuery } from "../router.js";
import { badge, callout, empty, meter, pageHeader, pageOffset, pager, searchBox, segments, whenLoaded } from "../widgets.js";
import { describeGPU, describeIdle, describeOther, openNode } from "./node.js";

const pageSize = 60;

const isOpen = (node) => node.state === "RUNNING" && !node.quarantine;
const isHeld = (gpu) => Boolean(gpu.holder ?? gpu.otherServer);
const isFree = (gpu) => !isHeld(gpu) && !gpu.quarantine;
const freeGPUs = (node) => (isOpen(node) && !node.reservedFor ? node.gpus.filter(isFree).length : 0);
const reservedGPUs = (node) => (isOpen(node) && node.reservedFor ? node.gpus.filter(isFree) : []);

const filters = [
  ["", "All", () => true],
  ["free", "With free GPUs", (node) => freeGPUs(node) > 0],
  ["trouble", "Need attention", (node) => !isOpen(node) || node.gpus.some((gpu) => gpu.quarantine)],
];

export function nodesView(query, server) {
  const list = poll("nodes", "v1/Nodes");
  const nodes = list.data?.nodes ?? [];
  const reserved = nodes.flatMap(reservedGPUs).length;
  const subtitle = nodes.length > 0 && `${count(nodes.length, "node")} · ${count(sum(nodes, freeGPUs), "GPU")} free${reserved ? ` · ${reserved} reserved` : ""}`;
  const absence = h("div.card", empty("nodes", "The cluster has no nodes", h("p", "A node appears here once its NodeManager has registered.")));
  const open = (node) => openNode(node.host, list, server.admin);
  const body = whenLoaded(list, () => (nodes.length ? [totals(nodes), reservations(list.data.reservations), map(nodes, query, open)] : absence));
  return { title: "Nodes", content: [pageHeader("Nodes", subtitle), body] };
}

function totals(all) {
  const nodes = all.filter((node) => node.state === "RUNNING" || node.state === "DECOMMISSIONING");
  const gpus = nodes.flatMap((node) => node.gpus);
  const tile = (label, key, format) => h("div.card", meter(label, sum(nodes, (node) => node.used[key]), sum(nodes, (node) => node.total[key]), format));
  return h("div.totals",
    gpus.length > 0 && h("div.card", meter("GPUs in use", gpus.filter(isHeld).length, gpus.length)),
    tile("CPUs in use", "vCores"),
    tile("Memory in use", "memoryMB", memory),
    h("div.card", meter("Nodes open to tasks", all.filter(isOpen).length, all.length)));
}

function reservations(all) {
  const line = ({ frameworkName, description }) => h("p", frameworkName ? h("a.plain", { href: jobHref(frameworkName) }, description) : description);
  return all?.length > 0 && callout("waiting", "Kept idle for jobs that wait", all.map(line));
}

function map(nodes, query, open) {
  const holders = (node) => node.gpus.map((gpu) => gpu.holder?.frameworkName).join(" ");
  const found = query.q ? nodes.filter((node) => matches(query.q, node.host, node.rack, node.gpuType, node.labels, node.reservedFor, holders(node))) : nodes;
  const [, , wanted] = filters.find(([id]) => id === query.show) ?? filters[0];
  const shown = found.filter(wanted).sort((a, b) => compareText(a.rack, b.rack) || compareText(a.host, b.host));
  const offset = pageOffset(query, pageSize, shown.length);
  const racks = Map.groupBy(shown.slice(offset, offset + pageSize), (node) => node.rack);
  const hasRacks = nodes.some((node) => node.rack !== nodes[0].rack);
  assignHues(nodes);
  return [
    h("div.toolbar.bare",
      searchBox("Node, model or job", query),
      segments("Show", filters.map(([id, label, test]) => [id, label, found.filter(test).length]), query.show, (show) => setQuery({ show })),
      h("span.spacer"),
      nodes.some((node) => node.gpus.length > 0) && h("div.gpu-key", ["held", "reserved", "free", "quarantined"].map((kind) => h("span", h("span.gpu", { class: kind }), kind))),
      pager(offset, pageSize, shown.length)),
    shown.length === 0 && h("div.card", empty("search", "No node matches")),
    [...racks].map(([rack, members]) => h("section.rack", { key: rack },
      hasRacks && h("h2", rack),
      h("div.nodes", members.map((node) => nodeCard(node, open))))),
  ];
}

const claimant = (gpu, node) => gpu.holder?.frameworkName ?? node.reservedFor;

const palette = [275, 170, 70, 335, 230, 130, 305, 100, 200, 45];
const hues = new Map();

/** Gives each job the hue that fewest others have, and keeps it while it holds a GPU. */
function assignHues(nodes) {
  const names = new Set(nodes.flatMap((node) => node.gpus.flatMap((gpu) => claimant(gpu, node) ?? [])));
  for (const name of hues.keys()) if (!names.has(name)) hues.delete(name);
  const uses = palette.map((hue) => [...hues.values()].filter((taken) => taken === hue).length);
  for (const name of names) {
    if (hues.has(name)) continue;
    const rarest = uses.indexOf(Math.min(...uses));
    uses[rarest]++;
    hues.set(name, palette[rarest]);
  }
}

function gpuKind({ holder, otherServer, quarantine }, node) {
  if (quarantine) return "quarantined";
  if (otherServer) return "held";
  if (!holder) return node.reservedFor ? "reserved" : "free";
  return holder.containerId ? "held" : "reserved";
}

function nodeCard(node, open) {
  const cell = (gpu) => h("span.gpu", { class: gpuKind(gpu, node), title: `GPU ${gpu.index}: ${describeGPU(gpu, node)}`, style: { "--hue": hues.get(claimant(gpu, node)) } }, gpu.index);
  const line = (gpus, props, label) => h("li", props, label, h("span.muted", ranges(gpus.map((gpu) => gpu.index))));
  const held = Map.groupBy(node.gpus.filter((gpu) => gpu.holder), (gpu) => gpu.holder.frameworkName);
  const foreign = Map.groupBy(node.gpus.filter((gpu) => gpu.otherServer), (gpu) => describeOther(gpu.otherServer));
  const aside = Map.groupBy(node.gpus.filter((gpu) => gpu.quarantine), (gpu) => gpu.quarantine.reason);
  const trouble = node.quarantine?.reason ?? (node.state !== "RUNNING" && node.healthReport);
  return h("article.card.node", { key: node.id, class: isOpen(node) ? "" : "closed" },
    h("header",
      h("button.row-link.clip", { type: "button", title: node.host, onclick: () => open(node) }, node.host),
      node.state !== "RUNNING" && badge(["LOST", "UNHEALTHY"].includes(node.state) ? "failed" : "stopped", node.state.toLowerCase()),
      node.quarantine && badge("failed", "quarantined"),
      isOpen(node) && h("span.muted", [node.gpuType, ...(node.labels ?? [])].filter(Boolean).join(" · "))),
    node.gpus.length > 0 && h("div.gpus", { onclick: () => open(node) }, node.gpus.map(cell)),
    h("ul.holders",
      [...held].map(([name, gpus]) => line(gpus, { style: { "--hue": hues.get(name) } }, h("a.plain.clip", { href: jobHref(name) }, name))),
      [...foreign].map(([who, gpus]) => line(gpus, {}, h("span.clip", { title: who }, who))),
      node.reservedFor && line(reservedGPUs(node), { class: "reserved", style: { "--hue": hues.get(node.reservedFor) } }, h("span.clip", { title: describeIdle(node) }, describeIdle(node))),
      [...aside].map(([reason, gpus]) => line(gpus, { class: "failed" }, h("span.clip", { title: reason }, reason))),
      trouble && h("li.failed", h("span.clip", { title: trouble }, trouble))),
    h("footer", meter("CPUs", node.used.vCores, node.total.vCores), meter("GiB", node.used.memoryMB >> 10, node.total.memoryMB >> 10)));
}
