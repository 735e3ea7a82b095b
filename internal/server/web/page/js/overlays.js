// What is drawn above the page: one dialog, and passing notices.

import { warningsOf } from "./api.js";
import { h } from "./dom.js";
import { redraw, refresh } from "./live.js";
import { button, callout, refusal, sentences } from "./widgets.js";

let dialog = null;
let dialogsOpened = 0;
const notices = new Set();

/**
 * Opens a dialog, whose `body` is called at each drawing. `act` gets the form's
 * fields when the user confirms, and the dialog stays open if it throws.
 */
export function openDialog({ title, body, confirm, danger, act, closed }) {
  dialog?.closed?.();
  dialog = { key: dialogsOpened++, title, body, confirm, danger, act, closed };
  redraw();
}

/** Asks a question in a dialog, and resolves to whether the user confirmed. */
export function confirmed(question) {
  return new Promise((resolve) => openDialog({ ...question, act: () => resolve(true), closed: () => resolve(false) }));
}

export function closeDialog() {
  // Closing it before it is removed gives the focus back to whatever opened it.
  document.querySelector("dialog")?.close();
  dialog?.closed?.();
  dialog = null;
  redraw();
}

export function clearOverlays() {
  notices.clear();
  closeDialog();
}

async function submitDialog(event) {
  event.preventDefault();
  const mine = dialog;
  if (mine.busy) return;
  Object.assign(mine, { busy: true, error: null });
  redraw();
  try {
    await mine.act(new FormData(event.target, event.submitter));
    if (dialog === mine) closeDialog();
  } catch (error) {
    Object.assign(mine, { busy: false, error });
  }
  refresh();
}

function drawDialog(mine) {
  const { key, title, body, confirm, danger, error, busy } = mine;
  const drawn = (element) => {
    if (!mine.opened) element.showModal();
    mine.opened = true;
  };
  return h("dialog", { key, "aria-labelledby": "dialog-title", drawn, onclose: () => dialog === mine && closeDialog() },
    h("form", { onsubmit: submitDialog, "aria-busy": Boolean(busy) },
      h("h2", { id: "dialog-title" }, title),
      h("div.stack", body()),
      error && refusal(error),
      h("div.actions",
        button(confirm ? "Cancel" : "Close", closeDialog),
        confirm && h("button.button", { type: "submit", class: danger ? "danger" : "primary" }, confirm))));
}

export function notify(phase, text, details = []) {
  const notice = { phase, text, details };
  notices.add(notice);
  redraw();
  setTimeout(() => notices.delete(notice), phase === "succeeded" && details.length === 0 ? 4000 : 15000);
}

/** Tells of a write that the server accepted, and of its warnings. */
export function acknowledge(text, response, details) {
  notify("succeeded", text, details);
  for (const warning of warningsOf(response)) notify("warning", warning);
}

export function overlays() {
  const notice = ({ phase, text, details }) => callout(phase, text, sentences(details));
  return [h("div.notices", { role: "status" }, [...notices].map(notice)), dialog && drawDialog(dialog)];
}
