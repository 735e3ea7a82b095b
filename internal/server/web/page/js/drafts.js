// What the user has typed and not yet submitted: one draft for each form. Drafts are
// in the tab's own storage, so they outlast a reload, and two tabs never overwrite
// each other's. They go when their user does. A browser may write that storage to disk,
// so the values of secrets stay in memory, and so does a descriptor that may hold one.

import { mayHoldSecret } from "./secrets.js";

const key = "heddle.drafts";

function load() {
  try {
    return JSON.parse(sessionStorage.getItem(key));
  } catch {
    return null; // Storage is blocked, or holds something else.
  }
}

let kept = { user: null, forms: {}, ...load() };

const askBeforeLeaving = (event) => event.preventDefault();

const isStorable = ({ text = "" }) => !mayHoldSecret(text);
const withoutValues = (draft) => ({ ...draft, secrets: draft.secrets?.map(([name]) => [name, ""]) });

function save() {
  const drafts = Object.entries(kept.forms);
  const storable = drafts.filter(([, draft]) => isStorable(draft)).map(([form, draft]) => [form, withoutValues(draft)]);
  let isAllStored = storable.length === drafts.length;
  try {
    if (storable.length === 0) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify({ user: kept.user, forms: Object.fromEntries(storable) }));
  } catch {
    isAllStored = drafts.length === 0; // Storage is blocked or full.
  }
  if (isAllStored) removeEventListener("beforeunload", askBeforeLeaving);
  else addEventListener("beforeunload", askBeforeLeaving);
}

/** Drops the drafts unless they are this user's. Null stands for nobody. */
export function keepDraftsOnlyOf(user) {
  if (kept.user === user) return;
  kept = { user, forms: {} };
  save();
}

export const draftOf = (form) => kept.forms[form];

export function changeDraft(form, changes) {
  kept.forms[form] = { ...kept.forms[form], ...changes };
  save();
}

export function dropDraft(form) {
  delete kept.forms[form];
  save();
}
