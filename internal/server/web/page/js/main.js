// The page's frame, and the choice of view.
//
//   URL (router.js) ──► view ──► description ──► elements (dom.js)
//                        │ ▲
//                   asks ▼ │ redraws
//                      live.js ◄──► api.js
//
// A view is a function from the route to { title, content }. It is called again
// after every change, and once a second for the clocks.

import { h, render } from "./dom.js";
import { keepDraftsOnlyOf } from "./drafts.js";
import { icon } from "./icons.js";
import { listenForShortcuts, showShortcuts } from "./keyboard.js";
import { forgetEverything, isOffline, poll, redraw, startDrawing } from "./live.js";
import { clearOverlays, closeDialog, overlays } from "./overlays.js";
import { currentRoute, dropQuery } from "./router.js";
import { onSessionEnd } from "./session.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { editView } from "./views/edit.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { nodesView } from "./views/nodes.js";
import { queuesView } from "./views/queues.js";
import { openAccount, signInView } from "./views/signin.js";
import { submitView } from "./views/submit.js";
import { button, empty, iconButton, whenLoaded } from "./widgets.js";

const sections = { jobs: "Jobs", nodes: "Nodes", queues: "Queues" };

function chooseView({ path: [section = "jobs", name, tab], query }, server) {
  switch (section) {
    case "jobs":
      return name ? jobView(name, tab, query) : jobsView(query);
    case "nodes":
      return nodesView(query, server);
    case "queues":
      return queuesView(query);
    case "submit":
      return query.from ? editView(query.from) : submitView(server);
    default:
      return { title: "Not found", content: empty("search", "There is no such page", h("a", { href: "#/" }, "Go to jobs")) };
  }
}

function topBar(current, server) {
  const link = ([section, label]) => h("a", { href: `#/${section}`, "aria-current": section === current ? "page" : null }, icon(section), label);
  const offline = isOffline();
  return h("header.top-bar", h("div.top-bar-content",
    h("a.brand", { href: "#/", title: server && `Heddle ${server.version}` }, h("img", { src: "web/logo.svg", alt: "" }), "Heddle"),
    h("nav.sections", { "aria-label": "Sections" }, Object.entries(sections).map(link)),
    h("span.connection", { class: offline ? "failed" : "running", role: "status" }, offline ? "Reconnecting…" : "Live"),
    iconButton("keyboard", "Keyboard shortcuts", showShortcuts),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    server && button(server.user, () => openAccount(server), { icon: "user", class: "quiet", id: "account" })));
}

let hasShownUser = false;

/** Leaves nothing of the last user for the next. A link that was opened before signing in stays whole. */
function forgetUser() {
  if (hasShownUser) dropQuery();
  hasShownUser = false;
  keepDraftsOnlyOf(null);
  clearOverlays();
  forgetEverything();
}

function draw() {
  const route = currentRoute();
  const server = poll("server", "v1/Server", 5000);
  const signedOut = server.error?.status === 401;
  let view = { title: "Loading", content: whenLoaded(server, () => null) };
  if (signedOut || server.data) keepDraftsOnlyOf(signedOut ? null : server.data.user);
  hasShownUser ||= Boolean(server.data);
  if (signedOut) view = signInView();
  else if (server.data) view = chooseView(route, server.data);
  document.title = `${view.title} · Heddle`;
  render(document.getElementById("app"),
    !signedOut && button("Skip to content", () => document.querySelector("main").focus(), { class: "skip" }),
    !signedOut && topBar(route.path[0] ?? "jobs", server.data),
    h("main", { key: route.path.slice(0, 2).join("/"), tabindex: -1 }, view.content),
    overlays());
}

let shownPath = currentRoute().path.join("/");

addEventListener("hashchange", () => {
  const path = currentRoute().path.join("/");
  if (path !== shownPath) scrollTo(0, 0);
  shownPath = path;
  closeDialog();
  redraw();
});
onSessionEnd(forgetUser);
restoreTheme();
listenForShortcuts();
startDrawing(draw);
