// Numbers, sizes and times as text. Times are always UTC.

export const NONE = "–";

const WHOLE = new Intl.NumberFormat("en-US");
const SHORT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number | null} number */
export function count(number) {
  return number === null ? NONE : WHOLE.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Three digits at most, as in `1.25M`.
 * @param {number | null} number
 */
export function short(number) {
  if (number === null) return NONE;
  return SHORT.format(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));
}

/** @param {number | null} bytes */
export function size(bytes) {
  if (bytes === null) return NONE;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  const scaled = bytes / 1024 ** power;
  return `${Number(scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0))} ${UNITS[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return "<1 s";
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} days`;
}

/**
 * `2025-01-02 03:04:05.678`. A producer may set any number, and one that is no date stays a number.
 * @param {number | string} ms
 */
export function moment(ms) {
  const date = new Date(Number(ms));
  if (Number(ms) === -1) return "no timestamp";
  if (Number.isNaN(date.getTime())) return String(ms);
  return date.toISOString().replace("T", " ").replace("Z", "");
}

/**
 * `03:04:05`
 * @param {number} ms
 */
export function timeOfDay(ms) {
  return moment(ms).slice(-12, -4);
}
