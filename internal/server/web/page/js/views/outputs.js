// A job's outputs, a folder at a time. The whole listing is fetched, so that the
// sizes of folders and a search cost no request.

import { jobPath, send } from "../api.js";
import { h } from "../dom.js";
import { bytes, compareText, count, matches, sum } from "../format.js";
import { icon } from "../icons.js";
import { memo, poll } from "../live.js";
import { notify } from "../overlays.js";
import { href } from "../router.js";
import { button, empty, facts, none, pageOffset, pager, searchBox, sortedTable, time, whenLoaded } from "../widgets.js";

const pageSize = 100;

/** `job` has no status if it has been deleted, and its tasks may then still be saving. */
export function pollOutputs({ name, status }) {
  const isSettled = status?.frameworkState === "FRAMEWORK_COMPLETED";
  return poll(`outputs ${name}`, `${jobPath(name)}/Outputs`, isSettled ? 30_000 : 3000, `${status?.run} ${status?.frameworkState}`);
}

export const totalOf = (files) => `${count(files.length, "file")}, ${bytes(sum(files, (file) => file.size))}`;

export function outputsTab(job, query) {
  return whenLoaded(pollOutputs(job), ({ outputDir, files }) => {
    const place = facts(["Kept in", h("span.mono.place", outputDir)], ["Size", files.length > 0 && totalOf(files)]);
    if (files.length === 0) {
      const hint = h("p", "What tasks write in ", h("code", "$HEDDLE_OUTPUT_DIR"), " appears here, while they run too.");
      return h("section.card.outputs", outputDir && place, empty("folder", "No outputs", hint));
    }
    const rows = memo("output rows", [files, query.dir, query.q], () => rowsOf(files, query));
    const offset = pageOffset(query, pageSize, rows.length);
    return h("section.card.outputs",
      place,
      h("div.toolbar",
        breadcrumbs(job.name, query.dir),
        h("span.spacer"),
        searchBox("Search files", query),
        button("Download all", () => download(job.name), { icon: "download" })),
      rows.length > 0
        ? sortedTable("Outputs", columnsOf(job.name), rows, (row) => row.escapedPath ?? row.path, { sort: query.sort ?? "name", offset, pageSize })
        : empty("search", query.q ? "No file matches" : "There is no such folder"),
      pager(offset, pageSize, rows.length));
  });
}

function rowsOf(files, { dir, q: search }) {
  const prefix = dir ? `${dir}/` : "";
  const below = files.filter((file) => file.path.startsWith(prefix)).map((file) => ({ ...file, label: file.path.slice(prefix.length) }));
  return search ? below.filter((file) => matches(search, file.label)) : foldFolders(below, prefix);
}

/** Replaces the files of each subfolder with one row, which counts them in `files`. */
function foldFolders(files, prefix) {
  const groups = Map.groupBy(files, ({ label }) => label.slice(0, label.indexOf("/") + 1));
  const folders = [...groups].filter(([label]) => label).map(([label, inside]) => ({
    path: prefix + label, label, files: inside.length, size: sum(inside, (file) => file.size),
    modifiedTimestamp: inside.reduce((latest, file) => Math.max(latest, file.modifiedTimestamp), 0),
  }));
  return [...folders, ...(groups.get("") ?? [])];
}

const folderHref = (name, dir) => href(["jobs", name, "outputs"], { dir });

function breadcrumbs(name, dir) {
  const parts = dir?.split("/") ?? [];
  const link = (part, i) => [h("span.faint", "/"), h("a", { href: folderHref(name, parts.slice(0, i + 1).join("/")) }, part)];
  return h("nav.breadcrumbs", { "aria-label": "Folder" }, h("a", { href: folderHref(name) }, "Outputs"), parts.map(link));
}

function columnsOf(name) {
  const nameCell = ({ path, escapedPath, label, files, link }) => {
    if (files) return [icon("folder"), h("a.row-link.clip", { href: folderHref(name, path.slice(0, -1)), title: label }, label), h("span.muted", count(files, "file"))];
    if (link) return [icon("link"), h("span.clip", { title: label }, label), h("span.clip.muted", { title: link }, `→ ${link}`)];
    return [icon("download"), h("button.row-link.clip", { type: "button", title: `Download ${label}`, onclick: () => download(name, escapedPath ? { escapedPath } : { path }) }, label)];
  };
  const foldersFirst = (a, b) => Boolean(b.files) - Boolean(a.files) || compareText(a.label, b.label);
  return [
    { title: "Name", class: "wide", compare: foldersFirst, cell: (row) => h("div.file", nameCell(row)) },
    { title: "Size", class: "number", value: (row) => row.size, cell: (row) => (row.link ? none : bytes(row.size)) },
    { title: "Modified", class: "number muted", value: (row) => row.modifiedTimestamp, cell: (row) => (row.modifiedTimestamp ? time(row.modifiedTimestamp) : none) },
  ];
}

/** The browser streams a download to disk only from a plain URL, which cannot carry the token. So the server signs one. */
async function download(name, file = {}) {
  try {
    const { url } = await (await send("POST", `${jobPath(name)}/OutputLinks`, file)).json();
    Object.assign(document.createElement("a"), { href: url.replace(/^\//, ""), download: "" }).click();
  } catch (error) {
    notify("failed", error.message);
  }
}
