// The bytes of a key, a value or a header, and whether they are text.

/** @import { Excerpt } from "../types.js" */

/**
 * @typedef {object} Payload
 * @property {Uint8Array} bytes
 * @property {number} size Of the whole, of which `bytes` may be only the start.
 * @property {boolean} isCut
 * @property {string | null} text Null unless the bytes are UTF-8.
 */

/**
 * @param {Excerpt} excerpt
 * @returns {Payload}
 */
export function unpack({ base64, size }) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const isCut = bytes.length < size;
  try {
    // As a stream, so that a character which the cut has split is no error.
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: isCut });
    return { bytes, size, isCut, text };
  } catch {
    return { bytes, size, isCut, text: null };
  }
}

/**
 * Small binary numbers are valid UTF-8 too, and are told from text by their control characters.
 * @param {Payload} payload
 */
export function isText({ text }) {
  return text !== null && !/[\0-\x08\x0e-\x1a\x1c-\x1f]/.test(text);
}

/**
 * With a replacement character for whatever is not UTF-8.
 * @param {Uint8Array} bytes
 */
export function asText(bytes) {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
}

/** @param {Uint8Array} bytes */
export function asHex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

/**
 * Sixteen bytes a line, as `hexdump -C` shows them.
 * @param {Uint8Array} bytes
 */
export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = bytes.subarray(at, at + 16);
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(`${at.toString(16).padStart(5, "0")}  ${asHex(line).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}
