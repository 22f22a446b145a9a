// Indents JSON without turning it into values, which would round 9007199254740993, shorten 1.10
// and drop a repeated key. Only white space changes.

/** @import { Payload } from "./bytes.js" */
/** @import { Children } from "../dom.js" */
import { h } from "../dom.js";

/** A string, which a cut may leave open; an empty container; punctuation; or any other word. */
const TOKEN = /"(?:[^"\\]|\\.?)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^ \t\r\n{}[\],:"]+/gs;
/** Later tokens are plain text, so that a large value makes few elements. */
const MAX_COLOURED = 2000;
const MAX_INDENT = 24;

/**
 * Whether it is an object or an array, or the start of one.
 * @param {Payload} payload
 */
export function isJson({ text, isCut }) {
  if (text === null || !/^\s*[{[]/.test(text)) return false;
  if (isCut) return /^\s*(\{\s*"|\[\s*([-\d"{[]|true|false|null))/.test(text);
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {string} text
 * @returns {Children}
 */
export function prettyJson(text) {
  const tokens = text.match(TOKEN) ?? [];
  /** @type {Children} */
  const parts = [];
  let [plain, depth] = ["", 0];
  const newLine = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), MAX_INDENT))}`;
  tokens.forEach((token, index) => {
    if (token === "{" || token === "[") {
      depth++;
      plain += token + newLine();
    } else if (token === "}" || token === "]") {
      depth--;
      plain += newLine() + token;
    } else if (token === ",") {
      plain += token + newLine();
    } else if (token === ":") {
      plain += ": ";
    } else if (parts.length >= 2 * MAX_COLOURED || /^[{[]/.test(token)) {
      plain += token;
    } else {
      const kind = tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
      parts.push(plain, h(`span.json-${kind}`, null, token));
      plain = "";
    }
  });
  return [...parts, plain];
}
