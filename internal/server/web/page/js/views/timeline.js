// The job's phases and every attempt as bars in time, and lists of how the latest ones ended.

import { jobPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { date, duration, elapsed, exitText, percent } from "../format.js";
import { poll } from "../live.js";
import { exitPhase, isCompleted } from "../phases.js";
import { logHref } from "../router.js";
import { none, table, time, whenLoaded } from "../widgets.js";
import { goodputCard, phaseLane, restartsCard } from "./goodput.js";
import { exitCell, masterRole, nodeLink, taskCard, taskName } from "./tasks.js";

const maxAttempts = 2000;
const maxBarsInLane = 40;
const maxExitsListed = 50;

export const attemptId = (attempt) => `${attempt.frameworkAttempt}/${attempt.taskAttempt ?? 0}`;

const attemptHref = (name, attempt) => logHref(name, { role: attempt.taskRoleName, index: attempt.taskIndex, attempt: attemptId(attempt) });

export function timelineTab(job, query) {
  const path = withQuery(`${jobPath(job.name)}/History`, { Role: query.role, Limit: maxAttempts });
  return whenLoaded(poll(`history ${job.name}`, path), (history) => [
    goodputCard(job),
    taskCard(job, query, () => chart(job, history)),
    restartsCard(job),
    applicationExits(job, history.frameworkAttempts),
    taskExits(job.name, history.taskAttempts),
  ]);
}

function applicationLane({ name, status, attempt }, past) {
  const attempts = new Map([...past, { ...status, frameworkAttempt: attempt }].map((each) => [each.frameworkAttempt, each]));
  const bars = [...attempts.values()].map((each) => ({
    id: each.frameworkAttempt, start: each.applicationLaunchedTimestamp, end: each.applicationCompletedTimestamp,
    code: each.applicationExitCode, description: each.applicationExitDescription, where: each.applicationId,
    href: logHref(name, { role: masterRole, attempt: each.frameworkAttempt }),
  }));
  return { label: "Application", href: logHref(name, { role: masterRole }), bars };
}

function taskLane({ name, attempt }, task, past = []) {
  const attempts = new Map([{ ...task, frameworkAttempt: attempt }, ...past].map((each) => [attemptId(each), each]));
  const bars = [...attempts].map(([id, each]) => ({
    id, start: each.containerLaunchedTimestamp, end: each.containerCompletedTimestamp,
    code: each.containerExitCode, description: each.containerExitDescription, where: each.containerHost, href: attemptHref(name, each),
  }));
  return { label: taskName(task), href: logHref(name, { role: task.taskRoleName, index: task.taskIndex }), bars };
}

function chart(job, history) {
  const byTask = Map.groupBy(history.taskAttempts, taskName);
  const lanes = [applicationLane(job, history.frameworkAttempts), ...job.tasks.map((task) => taskLane(job, task, byTask.get(taskName(task))))];
  for (const lane of lanes) lane.bars = lane.bars.filter((bar) => bar.start).sort((a, b) => a.start - b.start).slice(-maxBarsInLane);
  const bars = lanes.flatMap((lane) => lane.bars);
  const { frameworkCreatedTimestamp: created, frameworkCompletedTimestamp: completed } = job.status;
  const start = Math.min(created, ...bars.map((bar) => bar.start));
  const end = Math.max(completed ?? Date.now(), start + 1000, ...bars.map((bar) => bar.end ?? bar.start));
  const step = tickStep(end - start);
  const ticks = Array.from({ length: Math.ceil((0.95 * (end - start)) / step) }, (_, i) => i * step);
  return h("div.timeline", { style: { "--tick": percent(step, end - start) } },
    h("div.lane.axis", h("span", { title: date(start) }, "Since the start"),
      h("div.track", ticks.map((at) => h("span", { style: { left: percent(at, end - start) } }, duration(at).replace(/ 0\w$/, ""))))),
    phaseLane(job, start, end),
    lanes.map((lane) => h("div.lane", { key: lane.label },
      h("a.row-link.clip", { href: lane.href }, lane.label),
      h("div.track", lane.bars.length ? lane.bars.map((bar) => drawBar(bar, start, end)) : h("span.unstarted", "Not started")))));
}

function tickStep(span) {
  const seconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const day = 86_400_000;
  return seconds.map((step) => step * 1000).find((step) => span / step <= 8) ?? day * Math.ceil(span / 8 / day);
}

function drawBar(bar, start, end) {
  const ended = bar.code !== null;
  const title = [`${date(bar.start)}, for ${elapsed(bar.start, bar.end)}`, bar.where, ended ? exitText(bar.code, bar.description) : "Running"];
  const style = { left: percent(bar.start - start, end - start), width: percent((bar.end ?? end) - bar.start, end - start) };
  return h("a.attempt", { key: bar.id, class: ended ? exitPhase(bar.code) : "running", href: bar.href, title: title.join("\n"), style });
}

function exitsCard(title, columns, attempts, keyOf) {
  const latest = attempts.slice(-maxExitsListed).reverse();
  return latest.length > 0 && h("section.card", h("h2.card-title", title), table(title, columns, latest, keyOf));
}

function applicationExits({ name, summary, attempt: current }, attempts) {
  // The last one's exit is the job's, which heads the page.
  const earlier = attempts.filter((each) => !isCompleted(summary) || each.frameworkAttempt !== current);
  const link = (each) => h("a.row-link.mono", { href: logHref(name, { role: masterRole, attempt: each.frameworkAttempt }) }, each.applicationId ?? "not submitted");
  const exit = (each) => exitCell({
    containerExitCode: each.applicationExitCode, containerExitDescription: each.applicationExitDescription, containerExitDiagnostics: each.applicationExitDiagnostics,
  });
  return exitsCard("Earlier applications", [
    { title: "Application", cell: link },
    { title: "Version", class: "number", cell: (each) => each.frameworkVersion },
    { title: "Ended", class: "number muted", cell: (each) => (each.applicationCompletedTimestamp ? time(each.applicationCompletedTimestamp) : none) },
    { title: "Exit", class: "wide", cell: exit },
  ], earlier, (each) => each.frameworkAttempt);
}

function taskExits(name, attempts) {
  const lastWords = (each) => each.stderrTail?.trim().split("\n").at(-1);
  return exitsCard("Latest exits", [
    { title: "Task", cell: (each) => h("a.row-link", { href: attemptHref(name, each) }, taskName(each)) },
    { title: "Attempt", class: "number", cell: (each) => each.taskAttempt },
    { title: "Node", cell: nodeLink },
    { title: "Ended", class: "number muted", cell: (each) => (each.containerCompletedTimestamp ? time(each.containerCompletedTimestamp) : none) },
    { title: "Exit", class: "half", cell: exitCell },
    { title: "Last line of stderr", class: "half", cell: (each) => h("div.clip.mono", { title: each.stderrTail }, lastWords(each) || none) },
  ], attempts, (each) => `${taskName(each)} ${attemptId(each)}`);
}
