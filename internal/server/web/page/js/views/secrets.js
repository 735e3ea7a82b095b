// The masked fields for a form's secrets. A form keeps them as `secrets`: a list of
// [name, value], whose values are never stored or shown, and join its text only when that is sent.

import { h } from "../dom.js";
import { withheldIn } from "../secrets.js";
import { button, field, iconButton } from "../widgets.js";

// A password field turns line breaks into spaces, which would spoil a pasted key unseen. So
// within the field a noncharacter stands for them.
const lineBreak = "\ufdd0";

function pasteLines(event) {
  const { target, clipboardData } = event;
  const text = clipboardData.getData("text/plain");
  if (!text.trim().includes("\n")) return;
  event.preventDefault();
  target.setRangeText(text.replace(/\r?\n/g, lineBreak), target.selectionStart, target.selectionEnd, "end");
  target.dispatchEvent(new Event("input", { bubbles: true }));
}

function masked(value, change, props) {
  return h("input", {
    type: "password",
    autocomplete: "new-password", // With any other, a browser fills in the token that it keeps for this site.
    value: value.replaceAll("\n", lineBreak),
    oninput: ({ target }) => change(target.value.replaceAll(lineBreak, "\n")),
    onpaste: pasteLines,
    ...props,
  });
}

/** For a form that chooses the names too. */
export function secretRows({ secrets }, change) {
  const isRepeated = (name, at) => secrets.findIndex(([other]) => other === name) < at;
  const row = ([name, value], at) => h("div.secret", { key: at },
    h("input.mono", {
      name: "secretName", value: name, "aria-label": "Name of the secret", placeholder: "HF_TOKEN", required: true,
      pattern: "[A-Za-z_]\\w*", title: "The name of a variable: letters, digits and _", spellcheck: "false", autocapitalize: "off",
      oninput: ({ target }) => change(secrets.with(at, [target.value, value])),
      drawn: (input) => input.setCustomValidity(name && isRepeated(name, at) ? "Another secret has this name." : ""),
    }),
    masked(value, (typed) => change(secrets.with(at, [name, typed])), {
      name: "secretValue", "aria-label": `Value of ${name || "the secret"}`, placeholder: "Value", required: true,
    }),
    iconButton("trash", `Remove ${name || "the secret"}`, () => change(secrets.toSpliced(at, 1))));
  return h("div.field",
    h("div.field-head", h("span.label", "Secrets"), button("Add a secret", () => change([...secrets, ["", ""]]), { class: "small" })),
    secrets.map(row),
    h("span.hint", "Tasks get each as a variable. It is stored encrypted, masked in logs, and never shown again."));
}

/** For the secrets that a form's descriptor names without a value. */
export function withheldFields({ text, secrets, keepsSecrets }, change) {
  const values = new Map(secrets);
  return withheldIn(text).map((name) => field(`Secret ${name}`,
    masked(values.get(name) ?? "", (typed) => change([...values.set(name, typed)]), {
      name: `secret ${name}`, required: !keepsSecrets, placeholder: keepsSecrets ? "Unchanged" : "Value",
    }),
    keepsSecrets ? "Leave it empty to keep the value that the job has." : "A new job needs the value, since no job gives its own out."));
}
