// The masked fields for a form's secrets. A form keeps them as `secrets`: a list of
// [name, value], whose values are never stored or shown, and join its text only when that is sent.

import { h } from "../dom.js";
import { withheldIn } from "../secrets.js";
import { button, field, iconButton } from "../widgets.js";

// With any other autocomplete, a browser fills in the token that it keeps for this site.
const masked = (props) => h("input", { type: "password", autocomplete: "new-password", ...props });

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
    masked({
      name: "secretValue", value, "aria-label": `Value of ${name || "the secret"}`, placeholder: "Value", required: true,
      oninput: ({ target }) => change(secrets.with(at, [name, target.value])),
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
    masked({
      name: `secret ${name}`, value: values.get(name) ?? "", required: !keepsSecrets, placeholder: keepsSecrets ? "Unchanged" : "Value",
      oninput: ({ target }) => change([...values.set(name, target.value)]),
    }),
    keepsSecrets ? "Leave it empty to keep the value that the job has." : "A new job needs the value, since no job gives its own out."));
}
