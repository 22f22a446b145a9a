// The nodes of a cluster.

/** @import { Route } from "../route.js" */
/** @import { Column } from "../table.js" */
/** @import { NodeRow, Screen, Slice } from "../types.js" */
/** @import { Tone } from "../widgets.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { NONE, count, size } from "../format.js";
import { answeringNode } from "../sources.js";
import { pager, table } from "../table.js";
import { badge, heading } from "../widgets.js";

/** @type {Record<NodeRow["state"], [Tone, string]>} */
const STATES = {
  up: ["good", "Up"],
  leaving: ["warn", "Stopping"],
  silent: ["bad", "Not answering"],
  down: ["bad", "Down"],
};

/** @param {NodeRow} node */
function identity({ id, is_controller }) {
  return [
    h("strong", null, id),
    is_controller && badge("plain", "controller", "It elects the partitions' leaders."),
    id === answeringNode() && badge("plain", "this console"),
  ];
}

/** @param {NodeRow} node */
function state({ state, silence, condition }) {
  return [
    badge(...STATES[state], silence ?? undefined),
    condition !== null && condition.offline > 0 && badge("bad", `${count(condition.offline)} offline`),
  ];
}

/** @param {NodeRow} node */
function etcd({ condition }) {
  if (condition === null) return NONE;
  return condition.in_touch ? "In touch" : badge("bad", "Out of touch");
}

/** @param {NodeRow} node */
function outOfSync({ duties: { out_of_sync } }) {
  return out_of_sync > 0 ? h("span.late", null, count(out_of_sync)) : 0;
}

/** @type {Column<NodeRow>[]} */
const COLUMNS = [
  { title: "Node", style: "loose", cell: identity },
  { title: "State", cell: state },
  { title: "Address", style: "extra", hint: "Where the other nodes reach it.", cell: (node) => node.address ?? NONE },
  { title: "Rack", style: "minor", cell: (node) => node.rack ?? NONE },
  { title: "etcd", style: "extra", cell: etcd },
  { title: "Version", style: "minor", cell: (node) => node.condition?.version ?? NONE },
  { title: "Leads", style: "number.extra", cell: (node) => count(node.duties.led) },
  { title: "Replicas", style: "number.extra", cell: (node) => count(node.duties.held) },
  { title: "Out of sync", style: "number", cell: outOfSync },
  { title: "Stored", style: "number.minor", hint: "All of its replicas.", cell: (node) => size(node.condition?.bytes ?? null) },
  { title: "Free", style: "number.extra", cell: (node) => size(node.condition?.free_bytes ?? null) },
];

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
export async function nodesPage({ params: { skip } }) {
  /** @type {Slice<NodeRow>} */
  const nodes = await get(["nodes"], { skip });
  const draw = () => [heading("Nodes"), h("section.card", null, table(COLUMNS, nodes.rows, (node) => node.id), pager(nodes))];
  return { title: "Nodes", draw };
}
