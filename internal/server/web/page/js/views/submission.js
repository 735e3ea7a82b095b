// Sends a descriptor. Each write names the job that the user saw, or says that there
// is none, and the user is shown what an update would do before it is made.

import { getTagged, jobPath, send, warningsOf } from "../api.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { redraw } from "../live.js";
import { acknowledge, confirmed } from "../overlays.js";
import { go, jobHref } from "../router.js";
import { callout, sentences } from "../widgets.js";

const post = (name, text, headers, query) => send("POST", `${jobPath(name)}/Submit?${new URLSearchParams(query)}`, text, headers);

/** A job that is made here is no longer that of a file. An edit leaves a job its origin. */
const Origin = "the web page";

/** Creates a job, or asks whether to replace one of that name. `submitted` is called if the server accepts. */
export async function submitNew(name, text, submitted) {
  const response = await post(name, text, { "If-None-Match": "*" }, { Origin }).catch((error) => {
    if (error.status !== 412) throw error;
  });
  if (response) {
    await showReply(response, submitted);
    return;
  }
  const { data: request, etag } = await getTagged(`${jobPath(name)}/FrameworkRequest`);
  const intro = `A job of this name exists: ${request.frameworkDescriptor.user.name} submitted it ${ago(request.firstRequestTimestamp)}. ` +
    "To keep it as it is, cancel and choose another name.";
  await update(name, text, etag, { Replace: true, Origin }, submitted, () => ({ title: `Replace ${name}?`, intro, confirm: "Replace", danger: true }));
}

/** Updates a job, unless it has changed since it had this ETag. */
export function submitEdit(name, text, etag, submitted) {
  return update(name, text, etag, {}, submitted, (action) => (action === "newRun"
    ? { title: `Run ${name} anew?`, confirm: "Run" }
    : { title: `Update ${name}?`, confirm: "Update" }));
}

async function update(name, text, etag, options, submitted, questionFor) {
  const submit = (more) => post(name, text, { "If-Match": etag }, { ...options, ...more });
  const tryOut = async (more) => {
    const response = await submit({ DryRun: true, ...more });
    return { ...await response.json(), warnings: warningsOf(response) };
  };
  const plain = await tryOut();
  // Where the server would refuse to resume, that is not offered.
  const resumed = plain.action === "newRun" && await tryOut({ Resume: true }).catch(() => null);
  let resume = false;
  const onchange = ({ target }) => {
    resume = target.checked;
    redraw();
  };
  const { intro, ...question } = questionFor(plain.action);
  const body = () => [
    intro && h("p.muted", intro),
    resumed && h("label.check", h("input", { type: "checkbox", name: "resume", onchange }), "Go on with the outputs of the last run"),
    sentences((resume ? resumed : plain).changes),
    plain.warnings.map((warning) => callout("warning", warning)),
  ];
  if (await confirmed({ danger: plain.restarts, ...question, body })) await showReply(await submit({ Resume: resume }), submitted);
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
