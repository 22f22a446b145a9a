// In a cluster: which node is answering, and which others it could not ask.

/** @import { Sources } from "./types.js" */
import { fixed, h, patch } from "./dom.js";
import { rebase } from "./series.js";
import { notice } from "./widgets.js";

/** @type {Sources | null} */
let latest = null;
/** @type {Sources["unheard"]} Of all the replies since the notes were last shown. */
let unheard = {};

/** @param {Sources} sources */
export function noteSources(sources) {
  latest = sources;
  Object.assign(unheard, sources.unheard);
  rebase(sources.heard.join());
}

/** The id of the node that serves the console, or null if the broker is alone. */
export function answeringNode() {
  return latest?.node ?? null;
}

export function showSources() {
  if (latest === null) return;
  fixed("#nodes").hidden = false;
  patch(fixed("#node"), `Node ${latest.node}`);
  patch(fixed("#notes"), [
    !latest.in_touch && notice("bad",
      h("strong", null, `Node ${latest.node} is out of touch with etcd. `),
      "It still serves, but what it says of nodes, leaders and replicas may be out of date."),
    Object.entries(unheard).map(([node, why]) => notice("warn",
      h("strong", null, `Node ${node} is not answering node ${latest?.node}, `),
      `so what only it knows is missing here: ${why}.`)),
  ]);
  unheard = {};
}
