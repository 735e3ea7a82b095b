// The list of jobs. All live jobs and the last to end are fetched, so that a search,
// the counts and any order cost no request.

import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { capitalize, compareText, count, elapsed, matches, number, size, sum } from "../format.js";
import { icon } from "../icons.js";
import { memo, poll } from "../live.js";
import { baseName, jobLabel, jobPhase, jobPhases } from "../phases.js";
import { jobHref, setQuery } from "../router.js";
import { badge, button, empty, menu, none, pageHeader, pageOffset, pager, searchBox, segments, sortedTable, time, whenLoaded } from "../widgets.js";

const pageSize = 50;
// A month of a busy cluster is too much to fetch every few seconds, unless the user asks.
const maxEnded = 2000;

const lifetime = (f) => (f.frameworkCompletedTimestamp ?? Date.now()) - f.firstRequestTimestamp;

export const summaryColumns = [
  { title: "State", value: (f) => jobPhases.indexOf(jobPhase(f)), cell: stateCell },
  { title: "User", value: (f) => f.userName, cell: (f) => f.userName },
  { title: "Queue", value: (f) => f.queue, cell: (f) => f.queue },
  { title: "Tasks", class: "number", value: (f) => f.presentTaskNumber ?? f.totalTaskNumber, cell: tasksCell },
  { title: "GPUs", class: "number", value: (f) => f.totalGpuNumber, cell: (f) => (f.totalGpuNumber ? number(f.totalGpuNumber) : none) },
  { title: "Duration", class: "number", value: lifetime, cell: (f) => elapsed(f.firstRequestTimestamp, f.frameworkCompletedTimestamp) },
  { title: "Submitted", class: "number muted", value: (f) => f.firstRequestTimestamp, cell: (f) => time(f.firstRequestTimestamp) },
];

const columns = [{ title: "Name", class: "wide", value: (f) => f.frameworkName, cell: nameCell }, ...summaryColumns];

function nameCell({ frameworkName: name, frameworkDescription: description, waitingReason, silence }) {
  const link = h("a.row-link", { href: jobHref(name), title: name }, baseName(name), h("span.run", name.slice(baseName(name).length)));
  const note = silence ? `No progress for ${elapsed(silence.sinceTimestamp)}; see heddle stacks ${name}` : (waitingReason ?? description);
  return h("div.clip", link, note && h("span.description", { title: note }, note));
}

function stateCell(job) {
  const phase = jobPhase(job);
  return [badge(phase, jobLabel(job)), phase === "failed" && h("span.aside", `exit ${job.applicationExitCode}`), job.silence && badge("warning", "silent")];
}

function tasksCell(job) {
  return [size(job.presentTaskNumber, job.minTaskNumber, job.totalTaskNumber), job.spareTaskNumber > 0 && h("span.muted", ` + ${count(job.spareTaskNumber, "spare")}`)];
}

const newButton = h("a.button.primary", { href: "#/submit" }, icon("plus"), "New job");

export function jobsView(query) {
  const list = poll("jobs", withQuery("v1/Frameworks", { Runs: "all", Deleting: "true", Recent: query.all ? null : maxEnded }));
  const all = list.data?.summarizedFrameworkInfos ?? [];
  const body = whenLoaded(list, () => (all.length ? listing(all, query) : welcome()));
  return { title: "Jobs", content: [pageHeader("Jobs", all.length > 0 && memo("job totals", [all], () => overview(all)), newButton), body, omission(list.data?.omitted)] };
}

function omission(omitted) {
  return omitted > 0 && h("p.pager.muted",
    h("span", `The list and its search leave out ${count(omitted, "job")} that ended earlier.`),
    button("Include them", () => setQuery({ all: true }), { class: "small" }));
}

function overview(all) {
  const part = (phase) => {
    const some = all.filter((job) => jobPhase(job) === phase);
    const gpus = sum(some, (job) => job.totalGpuNumber);
    return `${number(some.length)} ${phase}${gpus ? ` (${count(gpus, "GPU")})` : ""}`;
  };
  return `${part("running")} · ${part("waiting")}`;
}

function welcome() {
  return h("div.card", empty("jobs", "No jobs yet",
    h("p", "A job has one or more roles, each with its tasks. Submit one here, or from a terminal:"),
    h("pre.snippet", "heddle run -- python train.py")));
}

/** No list has deleted jobs, but their outputs are found by name. */
function deletedJobLink(search) {
  return /^[\w.~-]+(@\d+)?$/.test(search ?? "") && h("a", { href: jobHref(search) }, `Look for the outputs of a deleted job named ${search}`);
}

/** YARN takes a queue's full path, and also its end. */
const sameQueue = (a, b) => a === b || a.endsWith(`.${b}`) || b.endsWith(`.${a}`);

function select(all, query) {
  const found = all.filter((f) => (!query.user || f.userName === query.user) && (!query.queue || sameQueue(f.queue, query.queue)) &&
    (!query.q || matches(query.q, f.frameworkName, f.frameworkDescription, f.userName, f.queue)));
  const inPhase = (phase) => found.filter((job) => jobPhase(job) === phase);
  const shown = query.state ? inPhase(query.state) : found;
  const states = [["", "All", found.length], ...jobPhases.map((phase) => [phase, capitalize(phase), inPhase(phase).length])];
  const choices = (label, values, selected) => [["", label], ...[...new Set([...values, selected])].filter(Boolean).sort(compareText).map((v) => [v, v])];
  return { shown, states, users: choices("All users", all.map((f) => f.userName), query.user), queues: choices("All queues", all.map((f) => f.queue), query.queue) };
}

function listing(all, query) {
  const { shown, states, users, queues } = memo("selected jobs", [all, query.q, query.state, query.user, query.queue], () => select(all, query));
  const offset = pageOffset(query, pageSize, shown.length);
  const clear = () => setQuery({ q: null, state: null, user: null, queue: null });
  return h("section.card",
    h("div.toolbar",
      searchBox("Search jobs", query),
      segments("State", states, query.state, (state) => setQuery({ state })),
      h("span.spacer"),
      menu("User", users, query.user, (user) => setQuery({ user })),
      menu("Queue", queues, query.queue, (queue) => setQuery({ queue }))),
    shown.length
      ? sortedTable("Jobs", columns, shown, (job) => job.frameworkName, { sort: query.sort ?? "-submitted", offset, pageSize })
      : empty("search", "No job matches", button("Clear the filters", clear), deletedJobLink(query.q?.trim())),
    pager(offset, pageSize, shown.length));
}
