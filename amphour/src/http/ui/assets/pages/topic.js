// One topic: its messages, its partitions, its consumers or its settings.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { GroupRow, PartitionRow, Placement, Screen, Setting, Slice, TopicRow } from "../types.js" */
import { Refusal, get } from "../api.js";
import { h } from "../dom.js";
import { NONE, count, duration, plural, size } from "../format.js";
import { href } from "../route.js";
import { answeringNode } from "../sources.js";
import { pager, table } from "../table.js";
import { badge, heading, muted, tabs } from "../widgets.js";
import { groupTable, sampleGroup } from "./groups.js";
import { messagesTab } from "./messages.js";
import { trafficCharts } from "./overview.js";
import { RECORDS_HINT, TOO_FEW_HINT, sampleTopic, topicBadges } from "./topics.js";

/** @typedef {{ topic: TopicRow, partitions: Slice<PartitionRow> }} TopicReply */

const TABS = ["Messages", "Partitions", "Consumers", "Settings"];
const NO_LIMIT = new Set(["-1", "9223372036854775807"]);

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function topicPage({ path: [, name, tab = "messages"], params }) {
  /** @type {TopicReply} */
  const reply = await get(["topics", name], { skip: params.skip });
  const { topic } = reply;
  sampleTopic(topic);
  const body = await loadTab(tab, reply, params);
  const totals = [plural(topic.partitions, "partition"), plural(topic.records, "record"), size(topic.bytes)];
  const draw = () => [
    heading(name, { section: "Topics", badges: topicBadges(topic), actions: muted(totals.join(" · ")) }),
    tabs("Views of the topic", TABS.map((title) => {
      const part = title.toLowerCase();
      return [title, href(["topics", name, part]), part === tab];
    })),
    body.draw(),
  ];
  return { ...body, title: name, draw };
}

/**
 * @param {string} tab
 * @param {TopicReply} reply
 * @param {Route["params"]} params
 * @returns {Promise<Omit<Screen, "title">>}
 */
async function loadTab(tab, { topic, partitions }, params) {
  if (tab === "messages") return messagesTab(topic, params);
  if (tab === "partitions") {
    const draw = () => [
      h("div.charts", { "data-key": "charts" }, trafficCharts(` ${topic.name}`)),
      h("section.card", null, table(partitionColumns(topic.name), partitions.rows, (row) => row.index), pager(partitions)),
    ];
    return { draw };
  }
  if (tab === "consumers") {
    /** @type {Slice<GroupRow>} */
    const groups = await get(["groups"], { topic: topic.name, skip: params.skip });
    groups.rows.forEach((group) => sampleGroup(group, topic.name));
    return { draw: () => h("section.card", null, groupTable(groups.rows, { topic: topic.name }), pager(groups)) };
  }
  if (tab === "settings") {
    /** @type {Setting[]} */
    const settings = await get(["topics", topic.name, "settings"]);
    settings.sort((a, b) => Number(a.source === "default") - Number(b.source === "default"));
    return { draw: () => h("section.card", null, table(SETTING_COLUMNS, settings, (setting) => setting.name)) };
  }
  throw new Refusal(`A topic has no page “${tab}”.`);
}

/** @param {PartitionRow} row */
function partitionState({ error, stalled, placement }) {
  if (error !== null) return [badge("bad", "Offline"), " ", error];
  if (placement?.redundancy === "leaderless") return badge("bad", "No leader");
  if (placement?.redundancy === "under_min_isr") return badge("bad", "Too few in sync", TOO_FEW_HINT);
  if (stalled) return badge("bad", "Waiting for the disk");
  return placement?.redundancy === "under_replicated" ? badge("warn", "Under-replicated") : badge("good", "Online");
}

/** @param {Placement} placement */
function replicaList({ replicas, in_sync, adding, removing }) {
  return replicas.map((node, index) => [
    index > 0 && ", ",
    in_sync.includes(node) ? node : h("span.late", { title: "Not in sync" }, node),
    adding.includes(node) && muted(" (adding)"),
    removing.includes(node) && muted(" (removing)"),
  ]);
}

/** @type {Column<PartitionRow>[]} */
const PLACEMENT_COLUMNS = [
  { title: "Leader", style: "number", cell: ({ placement }) => placement?.leader ?? NONE },
  { title: "Replicas", style: "number.extra", hint: "The first is the preferred leader.", cell: ({ placement }) => placement && replicaList(placement) },
  { title: "In sync", style: "number.extra", cell: ({ placement }) => placement?.in_sync.join(", ") || NONE },
];

/**
 * @param {string} topic
 * @returns {Column<PartitionRow>[]}
 */
function partitionColumns(topic) {
  /** @param {(row: PartitionRow) => string} text */
  const ifOnline = (text) => (/** @type {PartitionRow} */ row) => (row.error === null ? text(row) : NONE);
  return [
    { title: "Partition", cell: ({ index }) => h("a.name", { href: href(["topics", topic, "messages"], { partition: index }) }, index) },
    { title: "State", style: "prose", cell: partitionState },
    ...(answeringNode() === null ? [] : PLACEMENT_COLUMNS),
    { title: "Start offset", style: "number.extra", cell: ifOnline((row) => count(row.start)) },
    { title: "End offset", style: "number.extra", cell: ifOnline((row) => count(row.end)) },
    { title: "Records", style: "number", hint: RECORDS_HINT, cell: ifOnline(({ start, end }) => (start === null || end === null ? NONE : count(end - start))) },
    { title: "Size", style: "number", cell: ifOnline((row) => size(row.bytes)) },
  ];
}

/** @param {Setting} setting */
function inWords({ name, value }) {
  if (NO_LIMIT.has(value) && /\.(ms|bytes|messages)$/.test(name)) return "no limit";
  if (Number(value) >= 1000 && name.endsWith(".ms")) return duration(Number(value));
  return Number(value) >= 1024 && name.endsWith(".bytes") && size(Number(value));
}

/** @type {Column<Setting>[]} */
const SETTING_COLUMNS = [
  { title: "Setting", style: "loose", cell: ({ name }) => h("code", null, name) },
  { title: "Value", style: "loose", cell: (setting) => [h("code", null, setting.value), inWords(setting) && muted(` (${inWords(setting)})`)] },
  { title: "Set by", cell: ({ source }) => (source === "default" ? muted(source) : badge("good", source)) },
  { title: "Meaning", style: "prose.extra", cell: ({ doc }) => muted(doc.replaceAll("`", "")) },
];
