// Sends a descriptor. Each write names the job that the user saw, or says that there
// is none, and the user is shown what an update would do before it is made.

import { getTagged, jobPath, send, warningsOf } from "../api.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { acknowledge, confirmed } from "../overlays.js";
import { go, jobHref } from "../router.js";
import { callout, sentences } from "../widgets.js";

const post = (name, text, headers, query = "") => send("POST", `${jobPath(name)}/Submit${query}`, text, headers);

/** Creates a job, or asks whether to replace one of that name. `submitted` is called if the server accepts. */
export async function submitNew(name, text, submitted) {
  const response = await post(name, text, { "If-None-Match": "*" }).catch((error) => {
    if (error.status !== 412) throw error;
  });
  if (response) {
    await showReply(response, submitted);
    return;
  }
  const { data: request, etag } = await getTagged(`${jobPath(name)}/FrameworkRequest`);
  const intro = `A job of this name exists: ${request.frameworkDescriptor.user.name} submitted it ${ago(request.firstRequestTimestamp)}. ` +
    "To keep it as it is, cancel and choose another name.";
  await update(name, text, etag, submitted, () => ({ title: `Replace ${name}?`, intro, confirm: "Replace", danger: true }));
}

/** Updates a job, unless it has changed since it had this ETag. */
export function submitEdit(name, text, etag, submitted) {
  return update(name, text, etag, submitted, (action) => (action === "newRun"
    ? { title: `Run ${name} anew?`, intro: "To go on from what the last run has saved, cancel and use Resume.", confirm: "Run" }
    : { title: `Update ${name}?`, confirm: "Update" }));
}

async function update(name, text, etag, submitted, questionFor) {
  const condition = { "If-Match": etag };
  const trial = await post(name, text, condition, "?DryRun=true");
  const { action, changes, restarts } = await trial.json();
  const { intro, ...question } = questionFor(action);
  const body = () => [intro && h("p.muted", intro), sentences(changes), warningsOf(trial).map((warning) => callout("warning", warning))];
  if (await confirmed({ danger: restarts, ...question, body })) await showReply(await post(name, text, condition), submitted);
}

const headlines = {
  created: (name) => `Submitted ${name}`,
  updated: (name) => `Updated ${name}`,
  unchanged: (name) => `${name} is unchanged`,
  newRun: (name, run) => `Submitted run ${run} of ${name}`,
};

/** Tells what a submission or a resumption has done, and goes to the job. */
export async function showReply(response, submitted) {
  const { frameworkName: name, run, action, changes } = await response.json();
  submitted?.();
  acknowledge(headlines[action](name, run), response, changes);
  go(jobHref(name));
}
