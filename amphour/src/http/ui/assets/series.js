// The recent values of counters and gauges. The broker keeps no history: it starts with the page.

/** @typedef {{ at: number, value: number, basis?: string }} Point `at` is on the clock of `performance.now()`. */

const KEPT_MS = 5 * 60 * 1000;
/** Samples that are closer than this, as after a click, would make a rate jump about. */
const MIN_STEP_MS = 500;
/** A rate is the mean over so long, which hides the beat between a producer's batches and ours. */
const SMOOTHING_MS = 2500;
/** After so long without a sample, a line is dotted. */
export const BREAK_MS = 15000;
const MAX_SERIES = 2000;

/** @type {Map<string, Point[]>} The least recently sampled comes first. */
const all = new Map();
let basis = "";

/**
 * Names the nodes that the next samples are sums over. No rate is told from sums over different ones.
 * @param {string} nodes
 */
export function rebase(nodes) {
  basis = nodes;
}

/**
 * @param {string} key
 * @param {number | null} value
 */
export function sample(key, value) {
  if (value === null) return;
  const at = performance.now();
  const points = values(key).filter((point) => point.at > at - KEPT_MS);
  if (at - (points.at(-1)?.at ?? -Infinity) >= MIN_STEP_MS) points.push({ at, value, basis });
  all.delete(key);
  all.set(key, points);
  if (all.size > MAX_SERIES) all.delete(all.keys().next().value ?? key);
}

/** @param {string} key */
export function values(key) {
  return all.get(key) ?? [];
}

/**
 * How fast a counter rose, per second.
 * @param {string} key
 * @returns {Point[]}
 */
export function rates(key) {
  const points = values(key);
  const found = [];
  let first = 0;
  for (let index = 1; index < points.length; index++) {
    const [before, now] = [points[index - 1], points[index]];
    // A counter that falls has started again.
    if (now.value < before.value || now.basis !== before.basis || now.at - before.at > BREAK_MS) {
      first = index;
      continue;
    }
    while (now.at - points[first + 1].at >= SMOOTHING_MS) first++;
    found.push({ at: now.at, value: ((now.value - points[first].value) * 1000) / (now.at - points[first].at) });
  }
  return found;
}

/**
 * The present rate, once there are two samples to tell it from.
 * @param {string} key
 */
export function rate(key) {
  const last = rates(key).at(-1);
  return last && last.at === values(key).at(-1)?.at ? last.value : null;
}
