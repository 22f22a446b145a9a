// Requests to the broker. Addresses are relative, so a proxy may serve it under any prefix.

import { query } from "./route.js";
import { noteSources } from "./sources.js";

const TIMEOUT_MS = 8000;
/** The answer to a pause or a resume, which has no body. */
const ACCEPTED = 202;

/** The broker answered, and said no. Any other failure means that it cannot be reached. */
export class Refusal extends Error {}

/** The broker did not answer. */
export class Outage extends Error {}

/**
 * @param {string} url
 * @param {string} method
 */
async function send(url, method) {
  let response, body;
  try {
    response = await fetch(url, { method, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    body = isJson ? await response.json() : null;
  } catch (cause) {
    throw new Outage("no answer", { cause });
  }
  if (body?.sources) noteSources(body.sources);
  if (response.ok && (body !== null || response.status === ACCEPTED)) return body;
  // Anything but our JSON comes from a proxy: it has lost the broker, or wants a login.
  throw body?.message ? new Refusal(body.message) : new Outage(`HTTP ${response.status}`);
}

/** @param {(string | number)[]} path */
export function url(path) {
  return `api/${path.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {(string | number)[]} path
 * @param {import("./route.js").Params} [params]
 * @returns {Promise<any>}
 */
export function get(path, params = {}) {
  return send(url(path) + query(params), "GET");
}

/**
 * Pauses or resumes a connector through Kafka Connect's REST API.
 * @param {string} name
 * @param {"pause" | "resume"} action
 */
export async function steer(name, action) {
  await send(`../connectors/${encodeURIComponent(name)}/${action}`, "PUT");
}
