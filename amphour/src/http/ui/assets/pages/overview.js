// Is the feed flowing, and how far behind is each consumer?

/** @import { Child } from "../dom.js" */
/** @import { Overview, Screen, Slice } from "../types.js" */
/** @import { Tone } from "../widgets.js" */
import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, plural, short, size } from "../format.js";
import { kafkaAddress } from "../pulse.js";
import { href } from "../route.js";
import { rate, rates, sample, values } from "../series.js";
import { card } from "../widgets.js";
import { feedTable, sampleConnector } from "./connectors.js";
import { groupTable, sampleGroup } from "./groups.js";
import { sampleTopic, topicTable } from "./topics.js";

/** @returns {Promise<Screen>} */
export async function overviewPage() {
  /** @type {Overview} */
  const overview = await get(["overview"]);
  const { connectors, groups, topics } = overview;
  sample("lag", overview.lag);
  connectors.rows.forEach(sampleConnector);
  groups.rows.forEach((group) => sampleGroup(group));
  topics.rows.forEach(sampleTopic);
  const draw = () => [
    verdict(overview),
    h("div.charts", null,
      trafficCharts(""),
      chart("Consumer lag", [{ label: "records, all groups", colour: "lag", points: values("lag") }], short)),
    h("div.halves", null,
      card("Feeds", more("connectors", connectors), feedTable(connectors.rows)),
      card("Consumers", more("groups", groups), groupTable(groups.rows))),
    card("Busiest topics", more("topics", topics), topicTable(topics.rows)),
  ];
  return { title: "Overview", draw };
}

/** @param {string} suffix Follows the names of the series: nothing for the whole broker's. */
export function trafficCharts(suffix) {
  return [
    chart("Records per second", [{ label: "in", colour: "in", points: rates(`records in${suffix}`) }], short),
    chart("Bytes per second", [
      { label: "in", colour: "in", points: rates(`bytes in${suffix}`) },
      { label: "out", colour: "out", points: rates(`bytes out${suffix}`) },
    ], size, 1024),
  ];
}

/**
 * @param {string} section
 * @param {Slice<unknown>} slice
 */
function more(section, { total, rows }) {
  return h("a", { href: href([section]) }, total > rows.length ? `All ${count(total)} ${section}` : `All ${section}`);
}

/**
 * What needs attention, the worst first.
 * @param {Overview} overview
 * @returns {[Tone, string][]}
 */
function troubles({ cluster, offline, stalled, health, possible_gaps }) {
  /** @type {[Tone, number | undefined, string, string][]} */
  const kinds = [
    ["bad", cluster?.down, "node", "down"],
    ["bad", cluster?.silent, "node", "not answering"],
    ["bad", cluster?.out_of_touch, "node", "out of touch with etcd"],
    ["bad", cluster?.leaderless, "partition", "without a leader"],
    ["bad", cluster?.under_min_isr, "partition", "with too few in sync"],
    ["bad", offline, "partition", "offline"],
    ["bad", stalled, "partition", "waiting for the disk"],
    ["bad", health.failed, "feed", "failed"],
    ["bad", health.unassigned, "feed", "without a node"],
    ["bad", health.disconnected, "feed", "disconnected"],
    ["warn", cluster?.under_replicated, "partition", "under-replicated"],
    ["warn", health.connecting, "feed", "connecting"],
    ["warn", health.paused, "feed", "paused"],
    ["warn", health.stopped, "feed", "stopped"],
    ["warn", possible_gaps, "possible gap", "in a feed"],
  ];
  return kinds.flatMap(([tone, number, noun, what]) => (number ? [[tone, `${plural(number, noun)} ${what}`]] : []));
}

/**
 * @param {Overview} overview
 * @returns {[Tone, string]}
 */
function summary(overview) {
  const found = troubles(overview);
  if (found.length > 0) return [found[0][0], found.map(([, text]) => text).join(", ")];
  const connected = overview.health.connected ?? 0;
  const feeds = connected > 0 ? `${plural(connected, "feed")} connected` : `The ${overview.cluster ? "cluster" : "broker"} is up`;
  const flow = rate("records in");
  if (flow === null) return ["good", feeds];
  return flow > 0 ? ["good", `${feeds}, records are flowing`] : ["plain", `${feeds}, no records are arriving`];
}

/**
 * @param {Overview} overview
 * @returns {Child}
 */
function verdict(overview) {
  const [tone, text] = summary(overview);
  const details = [
    `Kafka on ${kafkaAddress()}`,
    ...(overview.cluster ? [plural(overview.cluster.nodes, "node")] : []),
    plural(overview.topics.total, "topic"),
    plural(overview.partitions, "partition"),
    `${size(overview.bytes)} stored`,
    `${size(overview.free_bytes)} free${overview.cluster ? " on the fullest node" : ""}`,
    plural(overview.connections, "connection"),
    `durability ${overview.durability}`,
    `v${overview.version}`,
  ];
  return h(`div.verdict.${tone}`, { "data-key": "verdict" }, h("h1", null, text), h("p.muted", null, details.join(" · ")));
}
