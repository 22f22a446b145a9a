// Tables, and the controls that ask the broker for other rows: it sorts, filters and pages.

/** @import { Child } from "./dom.js" */
/** @import { Slice } from "./types.js" */
import { h } from "./dom.js";
import { count } from "./format.js";
import { amended, current } from "./route.js";
import { empty, linkButton, muted } from "./widgets.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [style] Classes: `number`, `wide` or `prose`. A phone wraps what is `loose` and
 *   leaves out what is `extra`, and half a screen already leaves out what is `minor`.
 * @property {string} [sort] The broker's name for this order.
 * @property {string} [hint]
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {string} [order] The order in force, if the headings may change it.
 */
export function table(columns, rows, key, order) {
  /** @param {Column<T>} column */
  const head = ({ title, style = "", sort, hint }) => h(`th.${style}`,
    { scope: "col", title: hint, "aria-sort": order && sort === order && (sort === "name" ? "ascending" : "descending") },
    order && sort ? h("a", { href: amended({ sort, skip: null }) }, title) : title);
  /** @param {T} row */
  const line = (row) => h("tr", { "data-key": key(row) },
    columns.map(({ cell, style = "" }) => h(`td.${style}`, null, cell(row))));
  return h("div.scroll", { "data-key": "table" },
    h("table", null, h("thead", null, h("tr", null, columns.map(head))), h("tbody", null, rows.map(line))));
}

/**
 * @param {Slice<unknown>} slice
 * @param {string} [param] The parameter that says how many rows to skip.
 */
export function pager({ total, skip, limit, rows }, param = "skip") {
  if (total <= limit) return null;
  const last = Math.floor((total - 1) / limit) * limit;
  /** @param {number} to */
  const at = (to) => to !== skip && amended({ [param]: to || null });
  const hasKeys = param === "skip";
  return h("footer", null,
    muted(`${count(skip + 1)}–${count(skip + rows.length)} of ${count(total)}`),
    h("nav.actions", { "aria-label": "Pages of rows" },
      linkButton("First", at(0)),
      linkButton("Previous", at(Math.max(skip - limit, 0)), hasKeys ? "[" : undefined),
      linkButton("Next", at(Math.min(skip + limit, last)), hasKeys ? "]" : undefined),
      linkButton("Last", at(last))));
}

/** @param {string} things */
export function filter(things) {
  return h("input.filter", {
    type: "search",
    value: current().params.q ?? "",
    placeholder: `Filter ${things} (press /)`,
    "aria-label": `Filter ${things}`,
    "aria-keyshortcuts": "/",
    oninput: (event) => location.replace(amended({ q: event.target.value || null, skip: null })),
  });
}

/**
 * What to show for no rows, if the filter is the reason.
 * @param {string} things
 */
export function noMatch(things) {
  const { q } = current().params;
  if (!q) return null;
  return empty(`No ${things} match “${q}”`, h("a", { href: amended({ q: null }) }, "Clear the filter"));
}
