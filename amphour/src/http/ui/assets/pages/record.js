// One record in full, beside the message browser's list.

/** @import { Child } from "../dom.js" */
/** @import { Entry, Excerpt } from "../types.js" */
import { Refusal, get, url } from "../api.js";
import { h } from "../dom.js";
import { count, moment, plural, size } from "../format.js";
import { unpack } from "../payload/bytes.js";
import { forms, inBrief, inFull } from "../payload/view.js";
import { amended } from "../route.js";
import { badge, empty, facts, linkButton, muted, notice, tabs } from "../widgets.js";

const TRANSACTIONS = {
  committed: "Committed",
  aborted: "Aborted: read_committed consumers skip this record",
  open: "Open: read_committed consumers do not see this record yet",
};

/** @param {Entry} entry */
export function entryBadges({ kind, key, value, transaction }) {
  return [
    kind === "unreadable" && badge("bad", "unreadable"),
    (kind === "commit" || kind === "abort") && badge("plain", `${kind} marker`),
    kind === "control" && badge("plain", "control record"),
    transaction === "aborted" && badge("bad", "aborted", TRANSACTIONS.aborted),
    transaction === "open" && badge("warn", "open transaction", TRANSACTIONS.open),
    kind === "record" && key !== null && value === null && badge("warn", "tombstone", "A key with no value"),
  ];
}

/**
 * What stands for the value of an entry that no consumer is given.
 * @param {Entry} entry
 */
export function markerText({ kind, offset, next_offset, error, batch }) {
  if (kind === "unreadable") return `Offsets ${offset}–${next_offset - 1}: ${error}`;
  return kind === "control" ? "Consumers skip it" : `Ends the transaction of producer ${batch.producer}`;
}

/**
 * Gives a function that draws the record.
 * @param {string[]} path
 * @param {string | undefined} form
 * @param {string} closed The address without the record.
 * @returns {Promise<() => Child>}
 */
export async function loadRecord(path, form, closed) {
  /** @type {(badges: Child, body: Child) => Child} */
  const panel = (badges, body) => h("aside.card.detail", { "aria-label": "Record" },
    h("header", null, h("h2", null, `Offset ${path.at(-1)}`), badges, linkButton("Close", closed, "Escape")),
    h("div.body", { "data-key": path.join("/"), tabindex: 0 }, body));
  try {
    /** @type {Entry} */
    const entry = await get(path);
    return () => panel(entryBadges(entry), contents(entry, form, url(path)));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return () => panel(null, empty("Nothing to show", error.message));
  }
}

/**
 * @param {Entry} entry
 * @param {string | undefined} form
 * @param {string} address
 */
function contents(entry, form, address) {
  if (entry.kind !== "record") return [notice("plain", markerText(entry)), storage(entry)];
  const { key, value, headers, header_count } = entry;
  const unshown = header_count - headers.length;
  return [
    h("div.part", null, h("h3", null, "Key"), key !== null && download(key, `${address}/key`)),
    h("p.whole", null, inBrief(key)),
    valuePart(value, form, `${address}/value`),
    header_count > 0 && [
      h("div.part", null, h("h3", null, "Headers")),
      facts(headers.map(([name, content]) => [inBrief(name), inBrief(content)])),
      unshown > 0 && notice("plain", `It has ${plural(unshown, "more header")}.`),
    ],
    storage(entry),
  ];
}

/**
 * @param {Excerpt} excerpt
 * @param {string} address
 */
function download(excerpt, address) {
  return h("a.download", { href: address, download: true }, `Download ${size(excerpt.size)}`);
}

/**
 * @param {Excerpt | null} value
 * @param {string | undefined} wanted
 * @param {string} address
 */
function valuePart(value, wanted, address) {
  const title = h("h3", null, "Value");
  if (!value?.size) return [h("div.part", null, title), h("p.whole", null, inBrief(value))];
  const payload = unpack(value);
  const offered = forms(payload);
  const form = offered.find((name) => name.toLowerCase() === wanted) ?? offered[0];
  return [
    h("div.part", null, title,
      tabs("Forms of the value", offered.map((name) => [name, amended({ as: name.toLowerCase() }), name === form])),
      download(value, address)),
    payload.isCut && notice("warn", `This is the first ${size(payload.bytes.length)} of ${size(payload.size)}. The download has it all.`),
    inFull(payload, form),
  ];
}

/** @param {Entry} entry */
function storage({ timestamp, transaction, batch }) {
  const packing = batch.compression === "none" ? "not compressed" : batch.compression;
  /** @type {[string, Child][]} */
  const pairs = [
    ["Time", [moment(timestamp), muted(batch.log_append_time ? " UTC, set by the broker" : " UTC, set by the producer")]],
    ["Batch", `${plural(batch.records, "record")} from offset ${count(batch.base_offset)}, ${size(batch.bytes)}, ${packing}`],
    ["Producer", batch.producer],
    ["Transaction", transaction && TRANSACTIONS[transaction]],
  ];
  return [h("div.part", null, h("h3", null, "Storage")), facts(pairs.filter(([, value]) => value !== null))];
}
