// The queue tree, with each queue's use drawn against its share.

import { h } from "../dom.js";
import { memory, number, percent } from "../format.js";
import { poll } from "../live.js";
import { setQuery } from "../router.js";
import { badge, empty, none, pageHeader, searchBox, segments, table, whenLoaded } from "../widgets.js";

const resources = [
  { key: "gpus", label: "GPUs", format: number },
  { key: "vCores", label: "CPUs", format: number },
  { key: "memoryMB", label: "Memory", format: memory },
];

const schedulers = { capacityScheduler: "Capacity scheduler", fairScheduler: "Fair scheduler", fifoScheduler: "FIFO scheduler" };

export function queuesView(query) {
  const scheduler = poll("queues", "v1/Queues");
  const body = whenLoaded(scheduler, ({ root }) => tree(root, query));
  return { title: "Queues", content: [pageHeader("Queues", schedulers[scheduler.data?.type]), body] };
}

/** Lists the queues that match, with those above them, parents first. */
function flatten(queue, search, depth = 0) {
  const below = (queue.children ?? []).flatMap((child) => flatten(child, search, depth + 1));
  return below.length || queue.name.toLowerCase().includes(search) ? [{ ...queue, depth }, ...below] : [];
}

function tree(root, query) {
  const capacity = ({ key }) => Math.max(root.share[key], root.steadyShare[key], root.used[key]) || root.max[key];
  const counted = resources.filter((resource) => resource.key !== "gpus" || capacity(resource) > 0);
  const resource = counted.find(({ key }) => key === query.by) ?? counted[0];
  const queues = flatten(root, (query.q ?? "").trim().toLowerCase());
  return h("section.card",
    h("div.toolbar",
      searchBox("Search queues", query),
      segments("Resource", counted.map(({ key, label }) => [key, label]), resource.key, (by) => setQuery({ by })),
      h("span.spacer"),
      h("div.share-key", [["used", "Used"], ["over", "Over share"], ["wanted", "Asked for"], ["share", "Share"]].map(([kind, label]) => h("span", h("i", { class: kind }), label)))),
    queues.length ? table("Queues", columns(resource, capacity(resource)), queues, (queue) => queue.name) : empty("search", "No queue matches"));
}

function columns({ key, format }, capacity) {
  const amount = (value) => (value > 0 ? format(value) : none);
  return [
    { title: "Queue", cell: nameCell },
    { title: "Use against share", class: "wide", cell: (queue) => shareBar(queue, key, capacity) },
    { title: "Used", class: "number", cell: (queue) => amount(queue.used[key]) },
    { title: "Share", class: "number", cell: (queue) => amount(queue.share[key]) },
    { title: "Asked for", class: "number", cell: (queue) => amount(queue.demand[key] - queue.used[key]) },
    { title: "Min", class: "number muted", cell: (queue) => amount(queue.min[key]) },
    { title: "Max", class: "number muted", cell: (queue) => (queue.max[key] < capacity ? format(queue.max[key]) : none) },
    { title: "Running", class: "number", cell: runningCell },
    { title: "Pending", class: "number", cell: (queue) => queue.pendingApps || none },
  ];
}

function nameCell(queue) {
  const starved = [queue.fairShareStarvation, queue.minShareStarvation].some((lack) => Object.values(lack ?? {}).some(Boolean));
  return h("div.queue-name", { title: queue.name, style: { "--depth": queue.depth } },
    h(queue.children ? "strong" : "span", queue.name.split(".").at(-1)),
    h("span.aside", [queue.policy?.toLowerCase(), queue.weight && queue.weight !== 1 && `weight ${queue.weight}`].filter(Boolean).join(" · ")),
    queue.stopped && badge("stopped"),
    starved && badge("waiting", "starved"));
}

function runningCell({ runningApps, maxRunningApps }) {
  return maxRunningApps === undefined ? runningApps || none : [runningApps, h("span.muted", ` of ${number(maxRunningApps)}`)];
}

function shareBar(queue, key, capacity) {
  const [used, share, demand] = [queue.used[key], queue.share[key], queue.demand[key]];
  // A policy that shares by memory alone gives no share of the rest to exceed.
  const within = share > 0 ? Math.min(used, share) : used;
  const reach = (kind, value) => h("i", { class: kind, style: { width: percent(value, capacity) } });
  return h("div.share-bar", { "aria-hidden": true },
    reach("wanted", demand), reach("over", used), reach("used", within),
    share > 0 && h("i.share", { style: { left: percent(share, capacity) } }));
}
