// The list of frameworks. All of it is fetched, so that a search, the counts and
// any order cost no request.

import { h } from "../dom.js";
import { capitalize, compareText, count, elapsed, matches, number, sum } from "../format.js";
import { icon } from "../icons.js";
import { poll } from "../live.js";
import { frameworkLabel, frameworkPhase, frameworkPhases } from "../phases.js";
import { frameworkHref, setQuery } from "../router.js";
import { badge, button, empty, menu, none, pageHeader, pageOffset, pager, searchBox, segments, table, time, whenLoaded } from "../widgets.js";

const pageSize = 50;

const lifetime = (f) => (f.frameworkCompletedTimestamp ?? Date.now()) - f.firstRequestTimestamp;

const columns = [
  { title: "Name", class: "wide", value: (f) => f.frameworkName, cell: nameCell },
  { title: "State", value: (f) => frameworkPhases.indexOf(frameworkPhase(f)), cell: stateCell },
  { title: "User", value: (f) => f.userName },
  { title: "Queue", value: (f) => f.queue },
  { title: "Tasks", class: "number", value: (f) => f.totalTaskNumber, cell: (f) => number(f.totalTaskNumber) },
  { title: "GPUs", class: "number", value: (f) => f.totalGpuNumber, cell: (f) => (f.totalGpuNumber ? number(f.totalGpuNumber) : none) },
  { title: "Duration", class: "number", value: lifetime, cell: (f) => elapsed(f.firstRequestTimestamp, f.frameworkCompletedTimestamp) },
  { title: "Submitted", class: "number muted", value: (f) => f.firstRequestTimestamp, cell: (f) => time(f.firstRequestTimestamp) },
];

function nameCell({ frameworkName: name, frameworkDescription: description }) {
  return h("div.clip", h("a.row-link", { href: frameworkHref(name), title: name }, name), description && h("span.description", description));
}

function stateCell(framework) {
  const phase = frameworkPhase(framework);
  return [badge(phase, frameworkLabel(framework)), phase === "failed" && h("span.aside", `exit ${framework.applicationExitCode}`)];
}

const newButton = h("a.button.primary", { href: "#/submit" }, icon("plus"), "New framework");

export function frameworksView(query) {
  const list = poll("frameworks", "v1/Frameworks");
  const all = list.data?.summarizedFrameworkInfos ?? [];
  const body = whenLoaded(list, () => (all.length ? listing(all, query) : welcome()));
  return { title: "Frameworks", content: [pageHeader("Frameworks", all.length > 0 && overview(all), newButton), body] };
}

function overview(all) {
  const part = (phase) => {
    const some = all.filter((framework) => frameworkPhase(framework) === phase);
    const gpus = sum(some, (framework) => framework.totalGpuNumber);
    return `${number(some.length)} ${phase}${gpus ? ` (${count(gpus, "GPU")})` : ""}`;
  };
  return `${part("running")} · ${part("waiting")}`;
}

function welcome() {
  return h("div.card", empty("frameworks", "No frameworks yet",
    h("p", "A framework is a job: one or more roles, each with its tasks. Submit one here, or from a terminal:"),
    h("pre.snippet", "heddle run -- python train.py")));
}

function listing(all, query) {
  const found = all.filter((f) => (!query.user || f.userName === query.user) && (!query.queue || f.queue === query.queue) &&
    (!query.q || matches(query.q, f.frameworkName, f.frameworkDescription, f.userName, f.queue)));
  const inPhase = (phase) => found.filter((framework) => frameworkPhase(framework) === phase);
  const shown = query.state ? inPhase(query.state) : found;
  const states = [["", "All", found.length], ...frameworkPhases.map((phase) => [phase, capitalize(phase), inPhase(phase).length])];
  const choices = (label, values, selected) => [["", label], ...[...new Set([...values, selected])].filter(Boolean).sort(compareText).map((v) => [v, v])];
  const offset = pageOffset(query, pageSize, shown.length);
  const clear = () => setQuery({ q: null, state: null, user: null, queue: null });
  return h("section.card",
    h("div.toolbar",
      searchBox("Search frameworks", query),
      segments("State", states, query.state, (state) => setQuery({ state })),
      h("span.spacer"),
      menu("User", choices("All users", all.map((f) => f.userName), query.user), query.user, (user) => setQuery({ user })),
      menu("Queue", choices("All queues", all.map((f) => f.queue), query.queue), query.queue, (queue) => setQuery({ queue }))),
    shown.length ? sortedTable(shown, query, offset) : empty("search", "No framework matches", button("Clear the filters", clear)),
    pager(offset, pageSize, shown.length));
}

function sortedTable(frameworks, { sort = "-submitted" }, offset) {
  const descending = sort.startsWith("-");
  const idOf = (column) => column.title.toLowerCase();
  const by = columns.find((column) => idOf(column) === sort.replace("-", "")) ?? columns.at(-1);
  const compare = (a, b) => (typeof a === "string" ? compareText(a, b) : a - b);
  frameworks.sort((a, b) => (descending ? -1 : 1) * compare(by.value(a), by.value(b)));
  const sortable = columns.map((column) => {
    const nextDescends = column === by ? !descending : column.class?.startsWith("number");
    return {
      cell: column.value, ...column,
      sorted: column === by ? (descending ? "descending" : "ascending") : null,
      onsort: () => setQuery({ sort: (nextDescends ? "-" : "") + idOf(column) }),
    };
  });
  return table("Frameworks", sortable, frameworks.slice(offset, offset + pageSize), (framework) => framework.frameworkName);
}
