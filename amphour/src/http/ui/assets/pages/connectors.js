// The list of connectors, and the button that pauses and resumes one.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { ConnectorRow, Health, Screen, Slice } from "../types.js" */
/** @import { Tone } from "../widgets.js" */
import { Refusal, get, steer } from "../api.js";
import { sparkline } from "../chart.js";
import { ask } from "../dialog.js";
import { h, reload } from "../dom.js";
import { NONE, plural, short } from "../format.js";
import { ago } from "../pulse.js";
import { rate, rates, sample } from "../series.js";
import { answeringNode } from "../sources.js";
import { filter, noMatch, pager, table } from "../table.js";
import { badge, command, empty, heading, muted, nameLink, topicLinks } from "../widgets.js";

/** @type {Record<Health, [Tone, string]>} */
const HEALTH = {
  failed: ["bad", "Failed"],
  unassigned: ["bad", "No node"],
  disconnected: ["bad", "Disconnected"],
  connecting: ["warn", "Connecting"],
  paused: ["warn", "Paused"],
  stopped: ["warn", "Stopped"],
  connected: ["good", "Connected"],
  finished: ["plain", "Finished"],
};

const CATCHES_UP = "When it is resumed it catches up, as far as the AMPS transaction log reaches back.";
const SINK_CATCHES_UP = "When it is resumed it catches up, as far as its topics' retention reaches back.";
/** @type {Record<string, { name: string, ifPaused: string } | undefined>} */
const GUARANTEES = {
  exactly_once: { name: "Exactly once", ifPaused: CATCHES_UP },
  exactly_once_until_restart: { name: "Exactly once until restart", ifPaused: CATCHES_UP },
  at_least_once: { name: "At least once", ifPaused: CATCHES_UP },
  queue: { name: "Queue", ifPaused: "Messages stay in the queue, or go to its other subscribers." },
  snapshot: { name: "Snapshot", ifPaused: "It misses updates meanwhile, and takes a new snapshot when it is resumed." },
  at_most_once: { name: "At most once", ifPaused: "Messages that are published meanwhile are lost to it for good." },
};

/** @param {{ health: Health }} row */
export function healthBadge({ health }) {
  return badge(...HEALTH[health]);
}

/** @param {ConnectorRow} connector */
export function guaranteeName({ guarantee }) {
  return guarantee === null ? NONE : (GUARANTEES[guarantee]?.name ?? guarantee);
}

/** @param {ConnectorRow} connector */
export function sampleConnector(connector) {
  sample(`messages ${connector.name}`, connector.counters.messages);
}

/** @param {ConnectorRow} connector */
export function pauseButton({ name, type, state, guarantee }) {
  const action = state === "PAUSED" || state === "STOPPED" ? "resume" : "pause";
  const onclick = async () => {
    const effect = `It disconnects from AMPS. ${type === "sink" ? SINK_CATCHES_UP : (GUARANTEES[guarantee ?? ""]?.ifPaused ?? "")}`;
    if (action === "pause" && !(await ask(`Pause ${name}?`, effect, "Pause"))) return;
    try {
      await steer(name, action);
    } catch (error) {
      await ask(`Cannot ${action} ${name}`, error instanceof Refusal ? error.message : "The broker did not answer.");
    }
    reload();
  };
  const text = action === "pause" ? "Pause" : "Resume";
  return h("button.button", { onclick, "aria-label": `${text} ${name}` }, text);
}

/**
 * @param {ConnectorRow[]} rows
 * @param {boolean} [isFull]
 */
export function feedTable(rows, isFull = false) {
  if (rows.length === 0) {
    return noMatch("connectors") ?? empty("No connectors yet",
      "A connector feeds an AMPS subscription into a topic, or a topic to AMPS:",
      command("amphour connectors create source.json"));
  }
  /** @param {ConnectorRow} connector */
  const name = ({ name, health, last_error, counters }) => [
    nameLink("connectors", name),
    counters.possible_gaps > 0 && badge("warn", plural(counters.possible_gaps, "possible gap")),
    last_error !== null && (isFull || HEALTH[health][0] === "bad") && h("div.last-error", { title: last_error }, last_error),
  ];
  /** @param {ConnectorRow} connector */
  const route = ({ type, amps_topic, topics }) => (type === "sink"
    ? [topicLinks(topics), muted(" → AMPS "), h("span.clip", null, amps_topic ?? "")]
    : [muted("AMPS "), h("span.clip", null, amps_topic ?? NONE), muted(" → "), topicLinks(topics)]);
  /** @type {(Column<ConnectorRow> | false)[]} */
  const columns = [
    { title: "Connector", style: "wide", cell: name },
    { title: "State", cell: healthBadge },
    answeringNode() !== null && { title: "Node", style: "number.extra", cell: (connector) => connector.node ?? NONE },
    isFull && { title: "Flow", style: "minor", cell: route },
    isFull && { title: "Guarantee", style: "extra", cell: guaranteeName },
    { title: "Last message", style: "number.extra", cell: (connector) => ago(connector.last_message_ms) },
    { title: "Msgs/s", style: isFull ? "number.extra" : "number", cell: (connector) => h("strong", null, short(rate(`messages ${connector.name}`))) },
    { title: "Trend", style: "minor", cell: (connector) => sparkline(connector.type === "sink" ? "out" : "in", rates(`messages ${connector.name}`)) },
    isFull && { title: "Action", style: "number", cell: pauseButton },
  ];
  return table(columns.filter((column) => column !== false), rows, (connector) => connector.name);
}

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function connectorsPage({ params: { q, skip } }) {
  /** @type {Slice<ConnectorRow>} */
  const connectors = await get(["connectors"], { q, skip });
  connectors.rows.forEach(sampleConnector);
  const draw = () => [
    heading("Connectors", { actions: filter("connectors") }),
    h("section.card", null, feedTable(connectors.rows, true), pager(connectors)),
  ];
  return { title: "Connectors", draw };
}
