import { h } from "./dom.js";
import { openDialog } from "./overlays.js";
import { go } from "./router.js";
import { toggleTheme } from "./theme.js";

const find = (selector) => document.querySelector(selector);

const shortcuts = [
  ["g j", "Go to jobs", () => go("#/jobs")],
  ["g n", "Go to nodes", () => go("#/nodes")],
  ["g q", "Go to queues", () => go("#/queues")],
  ["n", "New job", () => go("#/submit")],
  ["/", "Search", () => find("input[type=search]")?.focus()],
  ["j", "Next row", () => moveFocus(1)],
  ["k", "Previous row", () => moveFocus(-1)],
  ["]", "Next page", () => find('[aria-label="Next page"]')?.click()],
  ["[", "Previous page", () => find('[aria-label="Previous page"]')?.click()],
  ["t", "Switch between light and dark", toggleTheme],
  ["?", "Show these keys", showShortcuts],
];

function moveFocus(step) {
  const rows = [...document.querySelectorAll(".row-link")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

export function showShortcuts() {
  const line = ([keys, meaning]) => h("div", h("dt", meaning), h("dd", keys.split(" ").map((key) => h("kbd", key))));
  openDialog({ title: "Keyboard", body: () => h("dl.shortcuts", shortcuts.map(line)) });
}

export function listenForShortcuts() {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    // AltGr, with which many layouts type a bracket, counts as Ctrl and Alt.
    if (event.metaKey || event.ctrlKey !== event.altKey || find("dialog")) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const [, , act] = shortcuts.find(([keys]) => keys === `${previous} ${event.key}`) ?? shortcuts.find(([keys]) => keys === event.key) ?? [];
    previous = event.key;
    if (!act) return;
    event.preventDefault();
    act();
  });
}
