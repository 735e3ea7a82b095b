// Light or dark follows the system until the user chooses the other.

const key = "heddle.theme";
const root = document.documentElement;

export function restoreTheme() {
  try {
    root.dataset.theme = localStorage.getItem(key) ?? "";
  } catch {
    // Storage is blocked.
  }
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  try {
    localStorage.setItem(key, root.dataset.theme);
  } catch {
    // The choice then lasts until the page is closed.
  }
}
