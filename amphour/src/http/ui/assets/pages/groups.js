// The list of consumer groups.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { GroupRow, Screen, Slice } from "../types.js" */
import { get } from "../api.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { age, ago, bootstrapFlag, now } from "../pulse.js";
import { sample, values } from "../series.js";
import { filter, noMatch, pager, table } from "../table.js";
import { badge, command, empty, heading, muted, nameLink, topicLinks } from "../widgets.js";

export const LAG_HINT = "Offsets between the group's last commit and the end of the partition.";
/** Twice the time between the commits of a Kafka client with its default settings. */
const LATE_MS = 10000;
const BEHIND_HINT = "The age of the next unread record, in the partition with the most lag.";

/**
 * @param {GroupRow} group
 * @param {string} [topic] The one topic that its figures are for.
 */
export function lagSeries(group, topic = "") {
  return `lag ${topic}/${group.name}`;
}

/**
 * @param {GroupRow} group
 * @param {string} [topic]
 */
export function sampleGroup(group, topic) {
  sample(lagSeries(group, topic), group.lag);
}

/** @param {GroupRow} group */
export function groupBadge({ state, members, lag }) {
  if (members === 0) return badge(lag ? "warn" : "plain", "No members", `Kafka's state: ${state}`);
  return state === "Stable" ? badge("good", state) : badge("warn", "Rebalancing", `Kafka's state: ${state}`);
}

/** @param {GroupRow} group */
export function lagText({ lag, is_lag_partial }) {
  return `${is_lag_partial && lag !== null ? "≥ " : ""}${count(lag)}`;
}

/** @param {{ lag: number | null, is_lag_partial?: boolean, unread_ms: number | null }} row */
export function behind({ lag, is_lag_partial, unread_ms }) {
  if (lag === 0 && !is_lag_partial) return muted("caught up");
  return unread_ms !== null && now() - unread_ms >= LATE_MS ? h("span.late", null, age(unread_ms)) : age(unread_ms);
}

/**
 * @param {GroupRow[]} rows
 * @param {{ order?: string, topic?: string }} [options] With neither, only the main columns.
 */
export function groupTable(rows, { order, topic } = {}) {
  if (rows.length === 0) {
    return noMatch("groups") ?? empty(topic ? "No group reads this topic" : "No consumer groups yet",
      "A group appears when a consumer joins it or commits an offset:",
      command(`amphour consume --topic ${topic ?? "orders"} --group my-group${bootstrapFlag()}`));
  }
  const isFull = order !== undefined || topic !== undefined;
  /** @type {(Column<GroupRow> | false)[]} */
  const columns = [
    { title: "Group", sort: "name", style: "wide", cell: (group) => nameLink("groups", group.name) },
    { title: "State", style: "extra", cell: groupBadge },
    order !== undefined && { title: "Topics", style: "minor", cell: (group) => topicLinks(group.topics) },
    isFull && { title: "Members", style: "number.minor", cell: (group) => count(group.members) },
    isFull && { title: "Last commit", style: "number.extra", cell: (group) => ago(group.committed_ms) },
    { title: "Behind by", style: "number", hint: BEHIND_HINT, cell: behind },
    { title: "Lag", sort: "lag", style: "number", hint: LAG_HINT, cell: (group) => h("strong", null, lagText(group)) },
    { title: "Trend", style: "extra", cell: (group) => sparkline("lag", values(lagSeries(group, topic))) },
  ];
  return table(columns.filter((column) => column !== false), rows, (group) => group.name, order);
}

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function groupsPage({ params: { q, sort = "name", skip } }) {
  /** @type {Slice<GroupRow>} */
  const groups = await get(["groups"], { q, sort, skip });
  groups.rows.forEach((group) => sampleGroup(group));
  const draw = () => [
    heading("Consumer groups", { actions: filter("groups") }),
    h("section.card", null, groupTable(groups.rows, { order: sort }), pager(groups)),
  ];
  return { title: "Groups", draw };
}
