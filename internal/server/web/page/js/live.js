// Keeps the page up to date. A view asks for its data each time it is drawn, and
// the work that fetches it runs for as long as some view goes on asking.

import { getTagged } from "./api.js";

const pollers = new Map();
let drawPage = () => {};
let drawPending = false;

export function startDrawing(draw) {
  drawPage = draw;
  // A browser allows six connections to a server, so hidden tabs must not hold any.
  document.addEventListener("visibilitychange", refresh);
  setInterval(() => document.hidden || redraw(), 1000);
  redraw();
}

/** Draws the page again, once for any number of calls in a row. */
export function redraw() {
  if (drawPending) return;
  drawPending = true;
  queueMicrotask(() => {
    drawPending = false;
    for (const poller of pollers.values()) poller.wanted = false;
    drawPage();
    for (const [name, poller] of pollers) {
      if (poller.wanted) continue;
      stop(poller);
      pollers.delete(name);
    }
  });
}

/** Fetches everything again now, as after a write. */
export function refresh() {
  pollers.forEach(stop);
  redraw();
}

/** Drops all that has been fetched, and all that views keep while they are shown. */
export function forgetEverything() {
  refresh();
  pollers.clear();
}

function stop(poller) {
  poller.controller?.abort();
  poller.controller = null;
}

function want(name) {
  const poller = pollers.get(name) ?? { state: {} };
  pollers.set(name, poller);
  poller.wanted = true;
  return poller;
}

/** Returns an object that lasts for as long as its name is asked for. */
export const whileShown = (name) => want(name).state;

/** Returns what compute() gave last, unless an input has changed. The page is drawn too often to go through a long list each time. */
export function memo(name, inputs, compute) {
  const last = whileShown(name);
  if (!last.inputs?.every((input, i) => input === inputs[i])) Object.assign(last, { inputs, value: compute() });
  return last.value;
}

/**
 * Returns the state that step(state, signal) keeps up to date. A step resolves to
 * the milliseconds until the next. The state lasts as long as the name is asked
 * for, and a new `input` only starts the steps afresh.
 */
export function repeat(name, input, step) {
  const poller = want(name);
  if (poller.input !== input) stop(poller);
  poller.input = input;
  if (!poller.controller && !document.hidden) {
    poller.controller = new AbortController();
    run(poller.state, step, poller.controller.signal);
  }
  return poller.state;
}

const retryMs = 2000;

async function run(state, step, signal) {
  while (!signal.aborted) {
    let restMs = retryMs;
    try {
      restMs = await step(state, signal);
      state.error = null;
    } catch (error) {
      if (signal.aborted) return;
      state.error = error;
    }
    redraw();
    await new Promise((resolve) => setTimeout(resolve, restMs));
  }
}

/** Returns { data, etag, error } of a route that is read every few seconds, and at once when `cue` changes. */
export function poll(name, path, everyMs = 2000, cue = "") {
  return repeat(name, `${path} ${cue}`, async (state, signal) => {
    const began = performance.now();
    Object.assign(state, await getTagged(path, signal));
    // A large cluster's answers are asked for less often.
    return Math.max(everyMs, 5 * (performance.now() - began));
  });
}

/** Is poll for a route that holds its answer until the revision changes. */
export function watch(name, path) {
  let revision = "";
  return repeat(name, path, async (state, signal) => {
    // After an error, the answer must come at once to show that all is well again.
    Object.assign(state, await getTagged(`${path}&Revision=${state.error ? "" : revision}`, signal));
    revision = state.data.revision;
    return 250;
  });
}

/** Reports whether what the page shows may be stale for want of an answer. */
export function isOffline() {
  return [...pollers.values()].some(({ state }) => state.error?.unreachable);
}
