// The list of topics.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { Screen, Slice, TopicRow } from "../types.js" */
import { get } from "../api.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { count, short, size } from "../format.js";
import { bootstrapFlag } from "../pulse.js";
import { amended } from "../route.js";
import { rate, rates, sample } from "../series.js";
import { filter, noMatch, pager, table } from "../table.js";
import { badge, command, empty, heading, linkButton, nameLink } from "../widgets.js";

export const RECORDS_HINT = "End offset less start offset. It includes transaction markers and what compaction removed.";
export const TOO_FEW_HINT = "Fewer replicas are in sync than min.insync.replicas, so no record is committed.";

/** @type {Column<TopicRow>[]} */
const COLUMNS = [
  { title: "Topic", sort: "name", style: "wide", cell: (topic) => [nameLink("topics", topic.name), topicBadges(topic)] },
  { title: "Partitions", sort: "partitions", style: "number.extra", cell: (topic) => count(topic.partitions) },
  { title: "Records", sort: "records", style: "number.extra", hint: RECORDS_HINT, cell: (topic) => count(topic.records) },
  { title: "Size", sort: "size", style: "number", cell: (topic) => size(topic.bytes) },
  { title: "Bytes in/s", style: "number.extra", cell: (topic) => size(rate(`bytes in ${topic.name}`)) },
  { title: "Bytes out/s", style: "number.extra", cell: (topic) => size(rate(`bytes out ${topic.name}`)) },
  { title: "Records/s", style: "number", cell: (topic) => short(rate(`records in ${topic.name}`)) },
  { title: "Trend", style: "minor", cell: (topic) => sparkline("in", rates(`records in ${topic.name}`)) },
];

/** @param {TopicRow} topic */
export function sampleTopic(topic) {
  sample(`records in ${topic.name}`, topic.records_in);
  sample(`bytes in ${topic.name}`, topic.bytes_in);
  sample(`bytes out ${topic.name}`, topic.bytes_out);
}

/** @param {TopicRow} topic */
export function topicBadges({ leaderless, under_min_isr, under_replicated, unknown, offline, stalled, compacted, internal }) {
  return [
    leaderless > 0 && badge("bad", `${count(leaderless)} without a leader`),
    under_min_isr > 0 && badge("bad", `${count(under_min_isr)} with too few in sync`, TOO_FEW_HINT),
    under_replicated > 0 && badge("warn", `${count(under_replicated)} under-replicated`),
    unknown > 0 && badge("warn", `${count(unknown)} not counted`, "No node that holds these partitions has answered."),
    offline > 0 && badge("bad", `${count(offline)} offline`),
    stalled > 0 && badge("bad", "waiting for the disk"),
    compacted && badge("plain", "compacted"),
    internal && badge("plain", "internal"),
  ];
}

/**
 * @param {TopicRow[]} rows
 * @param {string} [order]
 */
export function topicTable(rows, order) {
  if (rows.length > 0) return table(COLUMNS, rows, (topic) => topic.name, order);
  return noMatch("topics") ?? empty("No topics yet",
    "A connector or a producer makes one with its first record. To make one now:",
    command(`amphour topics --create --topic orders${bootstrapFlag()}`));
}

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function topicsPage({ params: { q, sort = "name", skip, internal } }) {
  /** @type {Slice<TopicRow>} */
  const topics = await get(["topics"], { q, sort, skip, internal });
  topics.rows.forEach(sampleTopic);
  const toggle = amended({ internal: internal ? null : "true", skip: null });
  const draw = () => [
    heading("Topics", { actions: [linkButton(internal ? "Hide internal" : "Show internal", toggle), filter("topics")] }),
    h("section.card", null, topicTable(topics.rows, sort), pager(topics)),
  ];
  return { title: "Topics", draw };
}
