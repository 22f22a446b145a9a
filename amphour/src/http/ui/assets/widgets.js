// The small parts that pages are made of.

/** @import { Child, Children } from "./dom.js" */
/** @import { Slice } from "./types.js" */
import { h } from "./dom.js";
import { NONE, count } from "./format.js";
import { href } from "./route.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {string} title
 * @param {{ section?: string, badges?: Child, actions?: Child }} [parts]
 */
export function heading(title, { section, badges, actions } = {}) {
  return h("div.heading", { "data-key": "heading" },
    section !== undefined && h("a.crumb", { href: href([section.toLowerCase()]) }, section),
    h("h1", null, title),
    badges,
    h("div.actions", null, actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Children} body
 */
export function card(title, aside, ...body) {
  return h("section.card", { "aria-label": title, "data-key": title },
    h("header", null, h("h2", null, title), aside),
    body);
}

/**
 * A state, told by a word as well as by a colour.
 * @param {Tone} tone
 * @param {string} text
 * @param {string} [explanation]
 */
export function badge(tone, text, explanation) {
  return h(`span.badge.${tone}`, { title: explanation }, text);
}

/**
 * @param {Tone} tone
 * @param {Children} text
 */
export function notice(tone, ...text) {
  return h(`p.notice.${tone}`, null, text);
}

/**
 * Says why there is nothing, and what to do about it.
 * @param {string} title
 * @param {Children} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", { "data-key": "empty" }, h("h3", null, title), advice.map((line) => h("p", null, line)));
}

/** @param {string} text */
export function command(text) {
  return h("code.command", null, text);
}

/** @param {Children} text */
export function muted(...text) {
  return h("span.muted", null, text);
}

/** @param {[label: string, value: Child][]} pairs */
export function figures(pairs) {
  return h("dl.figures", null, pairs.map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, value))));
}

/** @param {[label: Child, value: Child][]} pairs */
export function facts(pairs) {
  return h("dl.facts", null, pairs.map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));
}

/**
 * @param {string} label
 * @param {[name: string, address: string, isCurrent: boolean][]} choices
 */
export function tabs(label, choices) {
  return h("nav.tabs", { "aria-label": label, "data-key": label },
    choices.map(([name, address, isCurrent]) => h("a", { href: address, "aria-current": isCurrent && "page" }, name)));
}

/**
 * A link that looks like a button. With no address it is disabled, but keeps the focus.
 * @param {string} text
 * @param {string | false} address
 * @param {string} [shortcut]
 */
export function linkButton(text, address, shortcut) {
  return h("a.button", {
    href: address,
    role: !address && "link",
    tabindex: !address && -1,
    "aria-disabled": !address && "true",
    "aria-keyshortcuts": shortcut,
    title: shortcut && `Shortcut: ${shortcut}`,
  }, text);
}

/**
 * A link to a topic, a group or a connector.
 * @param {string} section
 * @param {string} name
 */
export function nameLink(section, name) {
  return h("a.name", { href: href([section, name]), title: name }, name || "(no name)");
}

/** @param {Slice<string>} topics */
export function topicLinks({ rows, total }) {
  if (total === 0) return muted(NONE);
  const links = rows.map((name, index) => [index > 0 && ", ", nameLink("topics", name)]);
  return [links, total > rows.length && muted(` and ${count(total - rows.length)} more`)];
}
