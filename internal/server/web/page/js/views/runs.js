// The runs of one name, latest first.

import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { poll } from "../live.js";
import { baseName } from "../phases.js";
import { jobHref } from "../router.js";
import { pageOffset, pager, table, whenLoaded } from "../widgets.js";
import { summaryColumns } from "./jobs.js";

const pageSize = 50;

export function runsTab({ name, summary: shown }, query) {
  const base = baseName(name);
  const link = ({ frameworkName, run = 1 }) => h("div.clip",
    h("a.row-link", { href: jobHref(frameworkName) }, `Run ${run}`),
    h("span.description", [frameworkName === base && "latest", run === (shown.run ?? 1) && "shown here"].filter(Boolean).join(", ")));
  const columns = [{ title: "Run", class: "wide", cell: link }, ...summaryColumns];
  return whenLoaded(poll(`runs ${base}`, withQuery("v1/Frameworks", { Runs: "all", Search: base })), (list) => {
    const runs = list.summarizedFrameworkInfos.filter((each) => baseName(each.frameworkName) === base).sort((a, b) => (b.run ?? 1) - (a.run ?? 1));
    const offset = pageOffset(query, pageSize, runs.length);
    return [
      h("section.card", table("Runs", columns, runs.slice(offset, offset + pageSize), (each) => each.frameworkName), pager(offset, pageSize, runs.length)),
      goneRuns(base, runs),
    ];
  });
}

const maxGoneRuns = 20;

/** A gap in the numbers is a run that was deleted or has expired, and its outputs may remain. */
function goneRuns(base, runs) {
  const kept = new Set(runs.map(({ run = 1 }) => run));
  const gone = [];
  for (let run = runs[0]?.run ?? 0; run > 0 && gone.length < maxGoneRuns; run--) {
    if (!kept.has(run)) gone.push(`${base}@${run}`);
  }
  const link = (name, i) => [i > 0 && ", ", h("a", { href: jobHref(name) }, name)];
  return gone.length > 0 && h("p.muted", "Deleted or expired, perhaps with outputs still kept: ", gone.map(link));
}
