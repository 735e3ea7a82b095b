// The URL's fragment holds all that selects what is shown, so any view can be
// bookmarked or sent to a colleague: #/jobs/train/logs?role=worker&index=3

import { withQuery } from "./api.js";
import { redraw } from "./live.js";

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  // The API's word for jobs leads to them too.
  const elements = path.replace(/^frameworks\b/, "jobs").split("/").filter(Boolean).map(decode);
  return { path: elements, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

function decode(element) {
  try {
    return decodeURIComponent(element);
  } catch {
    return element;
  }
}

export function href(path, query = {}) {
  return withQuery(`#/${path.map(encodeURIComponent).join("/").replaceAll("%40", "@")}`, query);
}

export const jobHref = (name) => href(["jobs", name]);
export const logHref = (name, query) => href(["jobs", name, "logs"], query);

export function go(target) {
  location.hash = target;
}

/** Drops the filters and searches from the address, with no step in the history. */
export function dropQuery() {
  history.replaceState(null, "", href(currentRoute().path));
}

/** Changes the view's filters, with no step in the history, and returns to its first page. */
export function setQuery(changes) {
  const { path, query } = currentRoute();
  history.replaceState(null, "", href(path, { ...query, page: null, ...changes }));
  redraw();
}
