// The form that edits a job, or runs it again.
//
// Its draft has a `base`: the request that the form was opened with, and its ETag.
// If the job has changed since, the server refuses the draft, until the user has
// seen the changes and moved the draft to the new base.

import { jobPath } from "../api.js";
import { merge } from "../diff.js";
import { h } from "../dom.js";
import { changeDraft, draftOf, dropDraft } from "../drafts.js";
import { focusEditor } from "../editor.js";
import { poll, redraw, refresh, whileShown } from "../live.js";
import { baseName } from "../phases.js";
import { jobHref } from "../router.js";
import { button, callout, pageHeader, sentences, whenLoaded } from "../widgets.js";
import { descriptorText } from "../yaml.js";
import { descriptorFields, formPage, nameField, type } from "./form.js";
import { submitEdit, submitNew } from "./submission.js";

export const editDraftID = (name) => `edit ${name}`;

export function editView(from) {
  const id = editDraftID(from);
  const visit = whileShown(`form ${id}`);
  const present = poll(`edited ${from}`, `${jobPath(from)}/FrameworkRequest`);
  const isGone = present.error?.status === 404;
  if (present.data && !isGone) visit.opened ??= { name: baseName(from), text: editableText(present.data), base: baseOf(present) };
  const draft = draftOf(id) ?? visit.opened;
  const isEarlierRun = from !== baseName(from);
  const title = isEarlierRun ? `Run ${from} again` : `Edit ${from}`;
  const header = pageHeader(title, "You will see what restarts before it does. Under another name, this is submitted as a new job.",
    h("a.button", { href: jobHref(from) }, "Back to the job"));
  if (!draft) return { title, content: [header, whenLoaded({ error: present.error })] };

  const updates = draft.base && draft.name === from;
  const form = {
    id, visit, name: draft.name, text: draft.text, textToSend: updates ? draft.text : withoutInheritance(draft.text),
    secrets: draft.secrets ?? [], keepsSecrets: Boolean(draft.base) && draft.name === baseName(from),
    change: (changes) => changeDraft(id, { ...draft, ...changes }),
    submit: (sent) => (updates ? update(sent, draft.base) : submitNew(sent.name, sent.text, () => dropDraft(id))),
    discard() {
      dropDraft(id);
      Object.assign(visit, { opened: null, merged: null });
    },
  };
  let notice = visit.merged && mergedNotice(visit.merged);
  if (updates && isGone) notice = deletedNotice(form);
  else if (updates && present.data && present.etag !== draft.base.etag) notice = changedNotice(form, draft.base, baseOf(present));
  else if (form.textToSend !== form.text) notice = callout("warning", "This job will not have the variables of the shell that submitted the first",
    h("p", "Put those that it needs in env or secrets."));
  return { title, content: [header, h("div.stack.stale", { role: "status" }, notice), formPage(form, nameField(form), descriptorFields(form))] };
}

const baseOf = ({ data: request, etag }) => ({ request, etag });

/** The variables that a job inherited from a shell are sealed for it alone. The line stays, so that errors name the right ones. */
const withoutInheritance = (text) => text.replace(/^(caller:\n(?: .*\n)*?) +env: .*$/m, "$1");

/** The server chooses the versions, and a submission always asks to run. */
function editableText(request) {
  const descriptor = structuredClone(request.frameworkDescriptor);
  delete descriptor.version;
  delete descriptor.executionType;
  for (const role of Object.values(descriptor.taskRoles)) delete role.taskService.version;
  return descriptorText(descriptor);
}

async function update({ id, name, text }, base) {
  await submitEdit(name, text, base.etag, () => dropDraft(id)).catch((error) => {
    if (![404, 412].includes(error.status)) throw error;
    refresh();
    throw new Error(`${name} has changed since this form was opened. See the top of the page for how to go on.`);
  });
}

function deletedNotice(form) {
  const keep = () => {
    Object.assign(form.visit, { problems: null, merged: null });
    type(form, { base: null });
    focusEditor();
  };
  return callout("warning", `${form.name} has been deleted since this form was opened`,
    h("p", "Your text is kept, and can be submitted as a new job."),
    h("div.actions", button("Go on as a new job", keep, { class: "small" })));
}

function changedNotice(form, base, present) {
  const catchUp = () => {
    const merged = merge(editableText(base.request), form.text, editableText(present.request));
    Object.assign(form.visit, { problems: null, plan: null, merged: { overruled: merged.overruled } });
    form.change({ text: merged.text, base: present });
    focusEditor();
    redraw();
  };
  return callout("warning", `${form.name} has changed since this form was opened`,
    sentences(differences(base.request, present.request)),
    h("p", "Submitting this text could undo that. Bring the changes in, and what you typed is kept."),
    h("div.actions", button("Bring the changes in", catchUp, { class: "small" })));
}

function mergedNotice({ overruled }) {
  if (overruled.length === 0) return callout("succeeded", "The form is up to date, with your edits. Check it, then submit.");
  return callout("warning", "The form is up to date, but your edits replace these lines of the job",
    h("pre.diagnostics", { tabindex: 0 }, overruled.join("\n")));
}

function differences(before, after) {
  const [old, present] = [before, after].map((request) => new Map(leaves(request.frameworkDescriptor)));
  const paths = [...new Set([...old.keys(), ...present.keys()])].filter((path) => old.get(path) !== present.get(path));
  const isNewRun = before.firstRequestTimestamp !== after.firstRequestTimestamp || before.run !== after.run;
  const found = [
    ...(isNewRun ? ["It has been run anew."] : []),
    ...paths.map((path) => `${path} was ${old.get(path) ?? "not set"}, and is now ${present.get(path) ?? "not set"}.`),
  ];
  return found.length > 0 ? found : ["It was submitted again, with the same descriptor."];
}

/** Lists the values of a descriptor as [path, text]. */
function leaves(value, path = []) {
  if (value?.constructor === Object) return Object.entries(value).flatMap(([key, child]) => leaves(child, [...path, key]));
  if (path[0] === "secrets" && path.length === 2) return [[path.join("."), "set"]];
  return value === null ? [] : [[path.join("."), JSON.stringify(value)]];
}
