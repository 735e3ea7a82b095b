// What the user has typed and not yet submitted: one draft for each form. Drafts are
// in the tab's own storage, so they outlast a reload, and two tabs never overwrite
// each other's. They may hold secrets, so they go when their user does.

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

function save() {
  const isEmpty = Object.keys(kept.forms).length === 0;
  removeEventListener("beforeunload", askBeforeLeaving);
  try {
    if (isEmpty) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify(kept));
  } catch {
    // Storage is blocked or full, so a reload would lose the latest typing.
    if (!isEmpty) addEventListener("beforeunload", askBeforeLeaving);
  }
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
