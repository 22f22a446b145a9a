// Splits FIX, and AMPS's NVFIX, into fields.

/** @import { Payload } from "./bytes.js" */
import { asText } from "./bytes.js";
import { DATA_AFTER_LENGTH } from "./fix-names.js";

const SOH = 1;
const BAR = 0x7c;
const EQUALS = 0x3d;

/** @typedef {{ tag: string, value: Uint8Array }} Field */

/**
 * The fields in order, or null if the bytes are anything but fields.
 * @param {Payload} payload
 * @returns {Field[] | null}
 */
export function fixFields({ bytes, isCut }) {
  // Logs write the separator as a bar, but so does much that is not FIX.
  const isLogged = !bytes.includes(SOH) && asText(bytes.subarray(0, 5)) === "8=FIX";
  const separator = isLogged ? BAR : SOH;
  if (!bytes.includes(separator)) return null;

  /** @type {Field[]} */
  const fields = [];
  for (let at = 0; at < bytes.length; ) {
    const equals = bytes.indexOf(EQUALS, at);
    // What follows the last field may be the start of a tag that was cut, or the end of a line.
    if (equals < 0 && fields.length > 0 && (isCut || asText(bytes.subarray(at)).trim() === "")) break;
    const tag = asText(bytes.subarray(at, Math.max(equals, at)));
    if (!/^[\w.-]{1,64}$/.test(tag)) return null;
    const end = bytes.indexOf(separator, equals + 1 + dataLength(tag, fields.at(-1)));
    at = end < 0 ? bytes.length : end;
    fields.push({ tag, value: bytes.subarray(equals + 1, at++) });
  }
  return fields;
}

/**
 * A data field may hold the separator, so the field before it gives its length.
 * @param {string} tag
 * @param {Field | undefined} previous
 */
function dataLength(tag, previous) {
  if (!previous || DATA_AFTER_LENGTH.get(previous.tag) !== tag) return 0;
  const length = asText(previous.value);
  return /^\d+$/.test(length) ? Number(length) : 0;
}
