// The small parts that views share.

import { h } from "./dom.js";
import { ago, capitalize, compareText, date, number, percent } from "./format.js";
import { icon } from "./icons.js";
import { setQuery } from "./router.js";

export const badge = (phase, label = phase) => h("span.badge", { class: phase }, capitalize(label));

export const time = (timestamp) => h("time", { title: date(timestamp) }, ago(timestamp));

export const none = h("span.faint", "–");

export function button(label, onclick, { icon: name, ...props } = {}) {
  return h("button.button", { type: "button", onclick, ...props }, name && icon(name), label);
}

export function iconButton(name, label, onclick, props) {
  return h("button.button.quiet.square", { type: "button", title: label, "aria-label": label, onclick, ...props }, icon(name));
}

export function pageHeader(title, subtitle, ...actions) {
  return h("header.page-header", h("div.titles", h("h1", title), subtitle && h("p.subtitle", subtitle)), h("div.actions", actions));
}

export function callout(phase, title, ...details) {
  return h("div.callout", { class: phase }, icon(phase), h("div", h("strong", title), details));
}

export function sentences(texts) {
  return texts?.length > 0 && h("ul.sentences", texts.map((text) => h("li", text)));
}

export function refusal(error) {
  const warnings = error.warnings ?? [];
  return h("div", { role: "alert" }, callout("failed", error.message, warnings.map((text) => h("p", text))));
}

export function empty(iconName, title, ...details) {
  return h("div.empty", icon(iconName), h("h2", title), details);
}

/** Draws a poll's data, which stays on show while the server fails to renew it. */
export function whenLoaded({ data, error }, draw) {
  if (data) return [error && !error.unreachable && refusal(error), draw(data)];
  return error ? refusal(error) : h("div.loading", { role: "status" }, "Loading…");
}

/** Lists [term, value] pairs, less those with no value. */
export function facts(...pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h("dl.facts", given.map(([term, value]) => h("div", { key: term }, h("dt", term), h("dd", value))));
}

export function meter(label, used, total, format = number) {
  const bar = h("div.bar", h("span", { style: { width: percent(used, total) } }));
  return h("div.meter", h("span.muted", label), h("span", format(used), h("span.muted", ` of ${format(total)}`)), bar);
}

/** Each column is { title, class, cell(item), sorted, onsort }. A click on a row follows its first link. */
export function table(label, columns, items, keyOf) {
  const heading = (column) => h("th", { scope: "col", class: column.class, "aria-sort": column.sorted },
    column.onsort ? h("button", { type: "button", onclick: column.onsort }, column.title) : column.title);
  const row = (item) => h("tr", { key: keyOf(item), onclick: followRow }, columns.map((column) => h("td", { class: column.class }, column.cell(item))));
  return h("div.table-scroll", h("table", { "aria-label": label }, h("thead", h("tr", columns.map(heading))), h("tbody", items.map(row))));
}

// The order in which each list was last sorted, so that drawing a long one again costs nothing.
const orders = new WeakMap();

/**
 * Is a page of a table whose headings sort it. Each column also has value(item) or
 * compare(a, b). `sort` is a column's title in lower case, after a "-" if descending.
 */
export function sortedTable(label, columns, items, keyOf, { sort, offset, pageSize }) {
  const descending = sort.startsWith("-");
  const idOf = (column) => column.title.toLowerCase();
  const by = columns.find((column) => idOf(column) === sort.replace("-", "")) ?? columns.at(-1);
  const compareValues = (a, b) => (typeof a === "string" ? compareText(a, b) : a - b);
  const compare = by.compare ?? ((a, b) => compareValues(by.value(a), by.value(b)));
  if (orders.get(items) !== sort) items.sort((a, b) => (descending ? -1 : 1) * compare(a, b));
  orders.set(items, sort);
  const sortable = columns.map((column) => {
    const nextDescends = column === by ? !descending : column.class?.startsWith("number");
    return {
      ...column,
      sorted: column === by ? (descending ? "descending" : "ascending") : null,
      onsort: () => setQuery({ sort: (nextDescends ? "-" : "") + idOf(column) }),
    };
  });
  return table(label, sortable, items.slice(offset, offset + pageSize), keyOf);
}

function followRow(event) {
  if (!event.target.closest("a, button, details") && getSelection().isCollapsed) event.currentTarget.querySelector("a.row-link, .file .row-link")?.click();
}

export function searchBox(placeholder, query) {
  const oninput = (event) => setQuery({ q: event.target.value });
  return h("label.search", icon("search"),
    h("input", { type: "search", placeholder, "aria-label": placeholder, spellcheck: "false", value: query.q, oninput }), h("kbd", "/"));
}

/** Offers [value, label] choices in a menu. */
export function menu(label, choices, selected, choose) {
  return h("select", { "aria-label": label, value: selected ?? "", onchange: (event) => choose(event.target.value) },
    choices.map(([value, text]) => h("option", { key: value, value }, text)));
}

/** Offers [value, label, count] choices side by side. */
export function segments(label, choices, selected, choose) {
  return h("div.segments", { role: "group", "aria-label": label }, choices.map(([value, text, total]) =>
    h("button", { type: "button", "aria-pressed": value === (selected ?? ""), onclick: () => choose(value) },
      text, total !== undefined && h("span.count", number(total)))));
}

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint && h("span.hint", hint));
}

/** The position of the first item on the page that a query names. */
export function pageOffset(query, size, total = Number.MAX_SAFE_INTEGER / 2) {
  const page = Math.min(parseInt(query.page, 10) || 1, Math.ceil(total / size));
  return Math.max(0, page - 1) * size;
}

export function pager(offset, size, total) {
  if (total <= size && offset === 0) return null;
  const [page, pages] = [offset / size + 1, Math.max(1, Math.ceil(total / size))];
  const turn = (to) => setQuery({ page: Math.min(to, pages) });
  return h("nav.pager", { "aria-label": "Pages" },
    h("span.muted", `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))} of ${number(total)}`),
    iconButton("previous", "Previous page", () => turn(page - 1), { disabled: page <= 1 }),
    pages > 2 && menu("Page", Array.from({ length: pages }, (_, i) => [i + 1, `Page ${i + 1}`]), page, (to) => turn(Number(to))),
    iconButton("next", "Next page", () => turn(page + 1), { disabled: page >= pages }));
}
