// What the forms for a new job and for an edit share: the fields of a descriptor,
// the buttons, and the server's answer.
//
// A form is { id, name, text, secrets, change(changes), submit(), discard() }. Its id names
// its draft. Its `visit` holds what is not worth keeping: { busy, problems, plan }.

import { jobPath, send } from "../api.js";
import { followLines } from "../diff.js";
import { h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { editor, goToLine } from "../editor.js";
import { redraw } from "../live.js";
import { openDialog } from "../overlays.js";
import { withValues } from "../secrets.js";
import { button, callout, field } from "../widgets.js";
import { planPanel } from "./plan.js";
import { withheldFields } from "./secrets.js";
import { nameRule } from "./signin.js";

export function formPage(form, ...fields) {
  const { visit } = form;
  const onsubmit = (event) => {
    event.preventDefault();
    const text = withValues(form.textToSend ?? form.text, new Map(form.secrets));
    attempt({ ...form, text }, event.submitter?.name === "check" ? checkPlacement : form.submit);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.currentTarget.requestSubmit();
  };
  return h("div.submit",
    h("form.card.stack", { onsubmit, onkeydown, autocomplete: "off", "aria-busy": Boolean(visit.busy) },
      fields,
      h("div.actions",
        h("button.button.primary", { type: "submit", title: "Ctrl+Enter" }, "Submit"),
        h("button.button", { type: "submit", name: "check" }, "Check placement"),
        h("span.spacer"),
        draftOf(form.id) && button("Discard draft", () => openDiscard(form), { icon: "trash", class: "quiet" }))),
    visit.problems ? problemList(form) : planPanel(visit.plan));
}

/** Changes the form. Its problems stay listed, with their lines, so that they can be mended one by one. */
export function type(form, changes) {
  const { visit } = form;
  if (visit.problems && "text" in changes) {
    const follow = followLines(form.text, changes.text);
    visit.problems = visit.problems.map((problem) => ({ ...problem, line: problem.line && follow(problem.line) }));
  }
  visit.plan = null;
  form.change(changes);
  redraw();
}

export function nameField(form) {
  const oninput = (event) => type(form, { name: event.target.value });
  return field("Name", h("input", { name: "name", value: form.name, oninput, ...nameRule, required: true, placeholder: "train-resnet", autocomplete: "off" }));
}

const maxFileBytes = 1 << 20;

/** `nameFor`, if given, resolves to the changes that name the job after a file. */
export function descriptorFields(form, nameFor) {
  const open = async (file) => {
    if (file.size > maxFileBytes) throw new Error(`${file.name} is larger than 1 MiB, too large for a descriptor`);
    // A textarea gives back only line feeds.
    const text = (await file.text()).replace(/\r\n?/g, "\n");
    type(form, { text, ...await nameFor?.(file, text) });
  };
  const onchange = ({ target }) => {
    const [file] = target.files;
    attempt(form, () => open(file)).then(() => (target.value = ""));
  };
  const marked = (form.visit.problems ?? []).map((problem) => problem.line).filter(Boolean);
  const text = h("div.field",
    h("div.field-head",
      h("label.label", { for: "descriptor" }, "Descriptor, in YAML or JSON"),
      h("input", { type: "file", accept: ".yaml,.yml,.json", hidden: true, onchange }),
      button("Open a file…", ({ currentTarget }) => currentTarget.previousSibling.click(), { class: "small" })),
    editor({ id: "descriptor", name: "text", required: true, value: form.text, oninput: (event) => type(form, { text: event.target.value }) }, marked));
  return [text, withheldFields(form, (secrets) => type(form, { secrets }))];
}

async function attempt(form, action) {
  const { visit } = form;
  if (visit.busy) return;
  Object.assign(visit, { busy: true, problems: null, plan: null });
  redraw();
  try {
    await action(form);
  } catch (error) {
    Object.assign(visit, { problems: problemsOf(error), unanswered: error.unreachable, revealed: false });
  }
  visit.busy = false;
  redraw();
}

async function checkPlacement({ name, text, visit }) {
  visit.plan = await (await send("POST", `${jobPath(name)}/DryRun`, text)).json();
}

/** The server gives one problem a line, as in "line 7: taskRoles.worker.taskNumber: is -1". */
function problemsOf({ message, warnings = [] }) {
  return [...message.split("\n"), ...warnings].map((whole) => {
    const [, line, text] = whole.match(/^(?:line (\d+): )?(.*)$/s);
    return { line: Number(line ?? 0), text };
  });
}

/** A form that shows no descriptor has `fieldOf`, which names the field behind a problem. */
function problemList({ visit, fieldOf }) {
  const item = ({ line, text }) => (line && !fieldOf
    ? h("li", h("button.problem", { type: "button", onclick: () => goToLine(line) }, h("span.place", `Line ${line}`), " ", h("span", text)))
    : h("li", text));
  const reveal = (element) => {
    if (visit.revealed) return;
    visit.revealed = true;
    element.scrollIntoView({ block: "nearest" });
    const first = visit.problems.find((problem) => problem.line);
    if (first && fieldOf) document.querySelector(".submit form").elements[fieldOf(first.text)]?.focus();
    else if (first) goToLine(first.line);
  };
  const title = visit.unanswered ? "No answer came" : "Nothing was submitted";
  return h("div.refused", { role: "alert", drawn: reveal }, callout("failed", title, h("ul.problems", visit.problems.map(item))));
}

function openDiscard(form) {
  openDialog({
    title: "Discard this draft?",
    body: () => h("p.muted", "What you typed in this form is lost. No job changes."),
    confirm: "Discard",
    danger: true,
    act() {
      Object.assign(form.visit, { problems: null, plan: null });
      form.discard();
    },
  });
}
