// The message browser: a page of one partition's records, oldest first.

/** @import { Child } from "../dom.js" */
/** @import { Params, Route } from "../route.js" */
/** @import { Entry, Records, Screen, TopicRow } from "../types.js" */
import { Refusal, get } from "../api.js";
import { h, reload } from "../dom.js";
import { count, moment, plural, size } from "../format.js";
import { inBrief } from "../payload/view.js";
import { bootstrapFlag, now } from "../pulse.js";
import { current, href } from "../route.js";
import { command, empty, linkButton, muted, notice } from "../widgets.js";
import { entryBadges, loadRecord, markerText } from "./record.js";
import { SEEK_HELP, parseSeek } from "./seek.js";

/** @typedef {(params: Params) => string} Link Gives an address within this partition. */

/** @type {{ scroller?: Element | null, rows?: string, open?: string }} What was last shown. */
let arranged = {};

/**
 * @param {TopicRow} topic
 * @param {Route["params"]} params
 * @returns {Promise<Omit<Screen, "title">>}
 */
export async function messagesTab(topic, params) {
  const { partition = String(topic.first_filled ?? 0), from, before, time, tail, open } = params;
  const path = ["topics", topic.name, "partitions", partition, "records"];
  /** @type {Link} */
  const link = (changes) => href(["topics", topic.name, "messages"], { partition, ...changes });

  /** @type {Records} */
  let page;
  try {
    page = await get(path, tail ? {} : { from, before, time });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // The other partitions must stay within reach.
    const toolbar = () => h("div.toolbar", null, partitionPicker(partition, topic.partitions, link));
    return { draw: () => h("section.card", null, toolbar(), empty("These records cannot be read", error.message)) };
  }
  const isForward = !tail && (from !== undefined || time !== undefined);
  // The newest records are others a moment later, so links from here name these.
  const here = isForward ? { from, time } : { before: page.to };
  const record = open === undefined ? null : await loadRecord([...path, open], params.as, link(here));

  const draw = () => h(`div.browser.${record ? "split" : ""}`, { "data-key": "browser" },
    h("section.card", { "aria-label": "Records" },
      h("div.toolbar", null,
        partitionPicker(partition, topic.partitions, link),
        seekBox(time === undefined ? (from ?? "") : moment(time), link),
        tailSwitch(page, Boolean(tail), link)),
      !tail && outOfRange(page, params),
      page.from === page.to
        ? nothing(page, topic.name, Boolean(tail))
        : list(page, topic.compacted, open, (offset) => link({ ...here, open: offset })),
      h("footer", null,
        tail ? h("span.live", null, "Following the newest records") : muted(extent(page)),
        pageTurns(page, Boolean(tail), link))),
    record?.());
  const shown = () => arrange(`${path} ${page.from} ${page.to}`, open, isForward);
  // The first record, and the end of a transaction, are worth waiting for.
  const isSettled = page.from < page.to && !page.records.some((entry) => entry.transaction === "open");
  return { draw, shown, still: !tail && isSettled };
}

/**
 * Scrolls new rows into place. Among the same rows, the focus goes into a record that opens, which
 * Tab would reach only after every row, and comes back to its row when it closes.
 * @param {string} rows Names the rows.
 * @param {string | undefined} open
 * @param {boolean} isForward
 */
function arrange(rows, open, isForward) {
  const [before, scroller] = [arranged, document.querySelector(".records")];
  arranged = { scroller, rows, open };
  if (!scroller) return;
  if (scroller !== before.scroller || rows !== before.rows) {
    scroller.scrollTop = isForward ? 0 : scroller.scrollHeight;
    scroller.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  } else if (open !== before.open) {
    const next = open === undefined ? `.records [data-key="${Number(before.open)}"] a` : ".detail .body";
    /** @type {HTMLElement | null} */ (document.querySelector(next))?.focus();
  }
}

/**
 * @param {string} partition
 * @param {number} partitions
 * @param {Link} link
 */
function partitionPicker(partition, partitions, link) {
  /** @param {{ target: HTMLInputElement }} event */
  const onchange = ({ target }) => {
    const { tail, time } = current().params;
    if (target.reportValidity()) location.hash = link({ partition: target.valueAsNumber, tail, time });
  };
  return h("label.partition", null, "Partition",
    h("input", { type: "number", min: 0, max: partitions - 1, required: true, value: partition, disabled: partitions === 1, onchange }),
    partitions > 1 && muted(`of 0–${partitions - 1}`));
}

/**
 * @param {string} value
 * @param {Link} link
 */
function seekBox(value, link) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const input = /** @type {HTMLInputElement} */ (/** @type {HTMLFormElement} */ (event.target).elements[0]);
    const place = parseSeek(input.value, now());
    input.setCustomValidity(place ? "" : SEEK_HELP);
    if (!input.reportValidity() || !place) return;
    // From here on the keys move among the records.
    input.blur();
    location.hash = link(place);
  };
  return h("form.seek", { onsubmit }, "From",
    h("input", {
      value,
      placeholder: "offset, 14:30, or 5m",
      title: SEEK_HELP,
      "aria-label": "Offset or time",
      "aria-keyshortcuts": "/",
      oninput: (event) => event.target.setCustomValidity(""),
    }),
    h("button.button", null, "Go"));
}

/**
 * @param {Records} page
 * @param {boolean} isTailing
 * @param {Link} link
 */
function pageTurns({ start, end, from, to }, isTailing, link) {
  const newest = linkButton("Newest", link({}));
  // Its address may be the present one, and yet there may be newer records.
  newest.onclick = () => {
    if (location.hash === link({})) reload();
  };
  return h("nav.actions", { "aria-label": "Pages of records" },
    linkButton("Oldest", from > start && link({ from: start })),
    linkButton("Older", from > start && link({ before: from }), "["),
    linkButton("Newer", !isTailing && end > start && link({ from: to }), "]"),
    newest);
}

/**
 * @param {Records} page
 * @param {boolean} isTailing
 * @param {Link} link
 */
function tailSwitch({ to }, isTailing, link) {
  const onclick = () => (location.hash = link(isTailing ? { before: to } : { tail: 1 }));
  const props = { onclick, "aria-keyshortcuts": "t", title: "Shortcut: t" };
  return h("button.button.primary", props, isTailing ? "Stop tail" : "Live tail");
}

/** @param {Records} page */
function extent({ start, end, from, to }) {
  if (start === end) return `The next offset is ${count(end)}`;
  const whole = `${count(start)}–${count(end - 1)}`;
  return from === to ? `The partition has offsets ${whole}` : `Offsets ${count(from)}–${count(to - 1)} of ${whole}`;
}

/**
 * @param {Records} page
 * @param {Route["params"]} params
 */
function outOfRange({ start, end }, { from }) {
  if (Number(from) < start) return notice("warn", `Offset ${from} has been deleted. The partition starts at ${start}.`);
  return Number(from) > end && notice("warn", `Offset ${from} has not been written. The next will be ${end}.`);
}

/**
 * @param {Records} page
 * @param {string} topic
 * @param {boolean} isTailing
 */
function nothing({ start, end, to }, topic, isTailing) {
  if (start < end) {
    return to === end ? empty("Nothing that new yet", "Records will appear here as they arrive.") : empty("Nothing older");
  }
  return empty(isTailing ? "Waiting for the first record" : "This partition is empty",
    start > 0 && `Its ${plural(start, "earlier record")} ${start === 1 ? "has" : "have"} been deleted.`,
    "To write to the topic:",
    command(`amphour produce --topic ${topic}${bootstrapFlag()}`));
}

/**
 * @param {Records} page
 * @param {boolean} compacted
 * @param {string | undefined} open
 * @param {(offset: number) => string} link
 */
function list({ from, to, records }, compacted, open, link) {
  /** @type {(first: number, next: number) => Child} */
  const gap = (first, next) => first < next && h("tr.gap", { "data-key": `gap ${first}` },
    h("td", { colspan: 5 },
      next - first === 1 ? `No record at offset ${first}` : `No records at offsets ${first}–${next - 1}`,
      compacted && ": removed by compaction"));
  const rows = records.map((entry, index) => [
    gap(records[index - 1]?.next_offset ?? from, entry.offset),
    row(entry, String(entry.offset) === open, link(entry.offset)),
  ]);
  return h("div.scroll.records", { "data-key": "records" },
    h("table", null,
      h("thead", null, h("tr", null,
        h("th.number", null, "Offset"),
        h("th.time", null, "Time (UTC)"),
        h("th", null, "Key"),
        h("th", null, "Value"),
        h("th.number.size", null, "Size"))),
      h("tbody", null, rows, gap(records.at(-1)?.next_offset ?? from, to))));
}

/**
 * @param {Entry} entry
 * @param {boolean} isOpen
 * @param {string} address
 */
function row(entry, isOpen, address) {
  const isRecord = entry.kind === "record";
  // Dragging over a row selects its text, and must not open it.
  const onclick = () => {
    if (getSelection()?.type !== "Range") location.hash = address;
  };
  return h(`tr.${entry.kind}.${entry.transaction ?? ""}`, { "data-key": entry.offset, "aria-current": isOpen && "true" },
    h("td.number", null, h("a", { href: address }, entry.offset)),
    h("td.time.muted", { onclick }, moment(entry.timestamp)),
    h("td.key", { onclick }, isRecord && inBrief(entry.key)),
    h("td.value", { onclick }, entryBadges(entry), isRecord ? inBrief(entry.value) : muted(markerText(entry))),
    h("td.number.size.muted", { onclick }, isRecord && entry.value && size(entry.value.size)));
}
