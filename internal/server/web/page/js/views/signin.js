import { call } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../live.js";
import { openDialog } from "../overlays.js";
import { saveSession, session } from "../session.js";
import { facts, field, refusal } from "../widgets.js";

let problem = null;

export const nameRule = { pattern: "[A-Za-z0-9._~\\-]{1,256}", title: "Letters, digits and - . _ ~", spellcheck: "false", autocapitalize: "off" };

const userField = (hint) => field("User name", h("input", { name: "user", autocomplete: "username", placeholder: "default", ...nameRule }), hint);

async function signIn(event) {
  event.preventDefault();
  const form = new FormData(event.target);
  const credentials = { token: form.get("token").trim(), user: form.get("user"), remember: form.has("remember") };
  try {
    await call("v1/Server", { credentials });
    saveSession(credentials);
    problem = null;
  } catch (error) {
    problem = error;
  }
  refresh();
}

export function signInView() {
  const token = h("input", {
    name: "token", type: "password", autocomplete: "current-password", required: true, autofocus: true,
    pattern: "\\s*[!-~]+\\s*", title: "One word of plain characters",
  });
  const content = h("form.sign-in.card.stack", { onsubmit: signIn },
    h("img", { src: "web/logo.svg", alt: "" }),
    h("h1", "Sign in to Heddle"),
    field("Token", token, ["Your own, or the server's: the file ", h("code", "token"), " in its data folder."]),
    userField("With the server's token, the owner of what you submit."),
    h("label.check", h("input", { type: "checkbox", name: "remember" }), "Stay signed in on this browser"),
    problem && refusal(problem),
    h("button.button.primary", { type: "submit" }, "Sign in"));
  return { title: "Sign in", content };
}

export function openAccount(server) {
  const about = facts(
    ["Role", server.admin ? "Admin" : "User"],
    ["Cluster", server.embedded ? "Embedded" : "Hadoop YARN"],
    ["Version", server.version]);
  const title = `Signed in as ${server.user}`;
  if (session.token) {
    openDialog({ title, body: () => about, confirm: "Sign out", act: () => saveSession({}) });
    return;
  }
  openDialog({
    title,
    body: () => [about, userField("This server takes your word for who you are.")],
    confirm: "Change user",
    act: (form) => saveSession({ user: form.get("user"), remember: true }),
  });
}
