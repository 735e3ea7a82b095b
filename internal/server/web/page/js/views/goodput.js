// Where a job's time has gone: in all, along the timeline, and to each restart.

import { h } from "../dom.js";
import { capitalize, count, date, duration, percent, sum } from "../format.js";
import { isCompleted } from "../phases.js";
import { table, time } from "../widgets.js";

/** The phases in their order, each with the class that gives it its colour. */
const tones = { waiting: "waiting", fetching: "succeeded", starting: "starting", running: "running", lost: "failed", ending: "stopped" };

/** A warm restart takes a fraction of a second. */
const fineDuration = (milliseconds) => (milliseconds < 10_000 ? `${(milliseconds / 1000).toFixed(milliseconds < 1000 ? 2 : 1)}s` : duration(milliseconds));

/** The server answers only when something changes, so the last span of a live job is drawn up to now. */
function accountOf({ status, summary }) {
  const spans = status.goodput?.spans?.map((span) => ({ ...span }));
  if (!spans) return null;
  const parts = Object.fromEntries(Object.keys(tones).map((phase) => [phase, status.goodput[`${phase}Ms`]]));
  const last = spans.at(-1);
  if (!isCompleted(summary)) {
    const since = Math.max(0, Date.now() - last.startTimestamp - last.durationMs);
    parts[last.phase] += since;
    last.durationMs += since;
    last.open = true;
  }
  return { parts, spans, total: sum(Object.values(parts), (part) => part), restartCount: status.goodput.restartCount };
}

// Rounding up could claim 100%.
const share = ({ parts, total }) => `${(Math.floor((1000 * parts.running) / total) / 10).toFixed(1)}%`;

export function runningShare(job) {
  const account = accountOf(job);
  return account?.total > 0 && share(account);
}

export function goodputCard(job) {
  const account = accountOf(job);
  if (!(account?.total > 0)) return null;
  const parts = Object.entries(account.parts).filter(([phase, part]) => part > 0 || (phase === "lost" && account.restartCount > 0));
  const label = (phase, part) => `${capitalize(phase)} ${fineDuration(part)}${phase === "lost" ? ` to ${count(account.restartCount, "restart")}` : ""}`;
  return h("section.card.goodput",
    h("h2.card-title", `Goodput: running for ${share(account)} of ${fineDuration(account.total)}`),
    h("div.bar", parts.map(([phase, part]) => h("span", { key: phase, class: tones[phase], style: { "flex-grow": part } }))),
    h("div.legend", parts.map(([phase, part]) => h("span", { key: phase, class: tones[phase] }, label(phase, part)))));
}

/** The timeline's first lane. Only a job's latest spans are on record. */
export function phaseLane(job, start, end) {
  const spans = accountOf(job)?.spans;
  const draw = (span, index) => h("span.attempt.phase", {
    key: index, class: tones[span.phase],
    title: [`${capitalize(span.phase)} from ${date(span.startTimestamp)}, for ${fineDuration(span.durationMs)}`, span.reason].filter(Boolean).join("\n"),
    style: { left: percent(span.startTimestamp - start, end - start), width: percent(span.durationMs, end - start) },
  });
  return spans && h("div.lane", h("span.clip", "Job"), h("div.track", spans.map(draw)));
}

export function restartsCard(job) {
  const account = accountOf(job);
  const restarts = account?.spans.filter((span) => span.phase === "lost").reverse().map((span, age) => ({ ...span, number: account.restartCount - age }));
  return restarts?.length > 0 && h("section.card", h("h2.card-title", "Latest restarts"), table("Latest restarts", [
    { title: "Restart", class: "number", cell: (each) => each.number },
    { title: "Began", class: "number muted", cell: (each) => time(each.startTimestamp) },
    { title: "Lost", class: "number", cell: (each) => `${fineDuration(each.durationMs)}${each.open ? " so far" : ""}` },
    { title: "Reason", class: "wide", cell: (each) => h("div.clip", { title: each.reason }, each.reason ?? "its tasks are stopping") },
  ], restarts, (each) => each.number));
}
