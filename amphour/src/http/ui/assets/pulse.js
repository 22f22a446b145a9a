// The broker's clock and traffic, sampled on every page, and the sign that it has stopped answering.

/** @import { Pulse } from "./types.js" */
import { get } from "./api.js";
import { fixed, h, patch } from "./dom.js";
import { NONE, duration, timeOfDay } from "./format.js";
import { sample } from "./series.js";

/** @type {number | null} */
let heardMs = null;
let kafka = "";

export async function takePulse() {
  /** @type {Pulse} */
  const pulse = await get(["pulse"]);
  heardMs = pulse.now_ms;
  kafka = pulse.kafka;
  sample("records in", pulse.records_in);
  sample("bytes in", pulse.bytes_in);
  sample("bytes out", pulse.bytes_out);
}

/** Where the broker listens for Kafka clients. */
export function kafkaAddress() {
  return kafka;
}

/** What a command needs to find this broker, which on the usual port is nothing. */
export function bootstrapFlag() {
  return kafka.endsWith(":9092") ? "" : ` --bootstrap-server ${kafka}`;
}

/** The broker's time. Ages are told by it, since the browser's clock may differ. */
export function now() {
  return heardMs ?? Date.now();
}

/** @param {number | null} ms */
export function age(ms) {
  return ms === null ? NONE : duration(now() - ms);
}

/** @param {number | null} ms */
export function ago(ms) {
  return ms === null ? NONE : `${age(ms)} ago`;
}

/** @param {boolean} isReachable */
export function showReachable(isReachable) {
  document.body.classList.toggle("cut-off", !isReachable);
  patch(fixed("#clock"), isReachable ? `${timeOfDay(now())} UTC` : "No answer");
  const stale = heardMs !== null && `What you see is from ${timeOfDay(heardMs)} UTC. `;
  patch(fixed("#outage"), !isReachable && [
    h("strong", null, `The broker at ${location.host} is not answering. `),
    stale,
    "The console keeps trying.",
  ]);
}
