// Shows bytes in the form that suits them.

/** @import { Child } from "../dom.js" */
/** @import { Excerpt } from "../types.js" */
/** @import { Payload } from "./bytes.js" */
import { h } from "../dom.js";
import { plural } from "../format.js";
import { muted, notice } from "../widgets.js";
import { asHex, asText, hexDump, isText, unpack } from "./bytes.js";
import { TAGS, VALUES } from "./fix-names.js";
import { fixFields } from "./fix.js";
import { isJson, prettyJson } from "./json.js";

const MAX_FIELDS = 500;

/**
 * The forms that the payload can be shown in, the best first.
 * @param {Payload} payload
 */
export function forms(payload) {
  if (isJson(payload)) return ["JSON", "Text", "Hex"];
  if (fixFields(payload)) return ["FIX", "Text", "Hex"];
  return isText(payload) ? ["Text", "Hex"] : ["Hex", "Text"];
}

/**
 * @param {Payload} payload
 * @param {string} form One of its `forms`.
 * @returns {Child}
 */
export function inFull(payload, form) {
  if (form === "FIX") return fixTable(payload);
  if (form === "Hex") return h("pre.hex", { tabindex: 0 }, hexDump(payload.bytes));
  const text = payload.text ?? asText(payload.bytes);
  return h("pre", null, form === "JSON" ? prettyJson(text) : text);
}

/** @param {Payload} payload */
function fixTable(payload) {
  const fields = fixFields(payload) ?? [];
  const rows = fields.slice(0, MAX_FIELDS).map(({ tag, value }) => {
    const text = asText(value);
    const meaning = VALUES.get(tag)?.get(text);
    return h("tr", null,
      h("td.number.muted", null, tag),
      h("th", { scope: "row" }, TAGS.get(tag)),
      h("td", null, h("code", null, text), meaning !== undefined && [" ", h("span.meaning", null, meaning)]));
  });
  const more = fields.length - rows.length;
  return [
    h("table.fix", { "aria-label": "FIX fields" }, h("tbody", null, rows)),
    more > 0 && notice("plain", `The Text form has ${plural(more, "more field")}.`),
  ];
}

/**
 * On one line.
 * @param {Excerpt | null} excerpt
 * @returns {Child}
 */
export function inBrief(excerpt) {
  if (excerpt === null) return h("em.muted", null, "null");
  if (excerpt.size === 0) return h("em.muted", null, "empty");
  const payload = unpack(excerpt);
  const more = payload.isCut && "…";
  const [form] = forms(payload);
  if (form === "Hex") return h("code", null, muted("hex "), asHex(payload.bytes), more);
  const text = payload.text ?? asText(payload.bytes);
  return h("code", null, form === "FIX" ? text.replaceAll("\x01", "│") : text, more);
}
