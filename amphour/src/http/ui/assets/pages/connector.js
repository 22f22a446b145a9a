// One connector: its flow, its tasks, its position and its settings.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { ConnectorRow, Screen, Slice, TaskRow } from "../types.js" */
import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { NONE, count, short } from "../format.js";
import { ago } from "../pulse.js";
import { rates } from "../series.js";
import { pager, table } from "../table.js";
import { badge, card, empty, facts, figures, heading, muted, nameLink, notice, topicLinks } from "../widgets.js";
import { guaranteeName, healthBadge, pauseButton, sampleConnector } from "./connectors.js";

/**
 * @typedef {object} ConnectorReply
 * @property {ConnectorRow} connector
 * @property {Slice<TaskRow>} tasks
 * @property {Slice<[string, string]>} config
 */

const POSITION_HINT = "The bookmark to resume after, as of the last checkpoint. Only a bookmark subscription has one.";

/** @type {Column<TaskRow>[]} */
const TASK_COLUMNS = [
  { title: "Task", cell: (task) => task.id },
  { title: "State", cell: healthBadge },
  { title: "AMPS server", style: "minor", cell: (task) => task.server ?? NONE },
  { title: "Position", style: "prose.half", hint: POSITION_HINT, cell: ({ bookmark }) => (bookmark === null ? muted(NONE) : h("code", null, bookmark)) },
  { title: "Last error", style: "prose.half.extra", cell: (task) => task.last_error ?? muted("none") },
  { title: "Last message", style: "number.extra", cell: (task) => ago(task.last_message_ms) },
  { title: "Messages", style: "number.extra", cell: (task) => count(task.messages) },
];

/** @param {ConnectorRow} connector */
function lastError({ health, last_error }) {
  if (last_error === null) return null;
  const isPresent = health === "failed" || health === "disconnected";
  return notice(isPresent ? "bad" : "warn", h("strong", null, isPresent ? "Error: " : "Last error: "), last_error);
}

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function connectorPage({ path: [, name], params: { skip } }) {
  /** @type {ConnectorReply} */
  const { connector, tasks, config } = await get(["connector"], { name, skip });
  const { counters, group } = connector;
  const isSink = connector.type === "sink";
  const columns = TASK_COLUMNS.filter(({ title }) => !isSink || title !== "Position");
  sampleConnector(connector);
  const draw = () => [
    heading(name, {
      section: "Connectors",
      badges: [healthBadge(connector), connector.node !== null && badge("plain", `node ${connector.node}`)],
      actions: [h("span", null, muted(isSink ? "Reads " : "Writes to "), topicLinks(connector.topics)), pauseButton(connector)],
    }),
    lastError(connector),
    h("div.halves", null,
      chart("Messages per second", [{ label: isSink ? "to AMPS" : "from AMPS", colour: isSink ? "out" : "in", points: rates(`messages ${name}`) }], short),
      h("section.card", null, figures([
        ["Guarantee", guaranteeName(connector)],
        ["Last message", ago(connector.last_message_ms)],
        ["Messages", count(counters.messages)],
        ["Duplicates dropped", count(counters.duplicates)],
        ["Possible gaps", count(counters.possible_gaps)],
        ["Skipped", count(counters.skipped)],
      ]))),
    card("Tasks", group === null
      ? h("a", { href: `../connectors/${encodeURIComponent(name)}/offsets` }, "Stored offsets as JSON")
      : h("span", null, muted("Offsets and lag: "), nameLink("groups", group)),
      tasks.total > 0
        ? table(columns, tasks.rows, (task) => task.id)
        : empty("No tasks", "A stopped connector has none. Its position is in its stored offsets."),
      pager(tasks)),
    card("Configuration", muted("Passwords are masked"),
      facts(config.rows.map(([key, value]) => [h("code", null, key), h("code", null, value)])),
      config.total > config.limit && notice("plain", `These are the first ${config.limit} of ${count(config.total)} keys.`)),
  ];
  return { title: name, draw };
}
