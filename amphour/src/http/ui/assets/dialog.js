// A question or a message that must be answered before anything else.

import { h } from "./dom.js";

/**
 * Resolves to whether `action` was chosen. Without one, the dialog can only be closed.
 * @param {string} title
 * @param {string} text
 * @param {string} [action]
 * @returns {Promise<boolean>}
 */
export function ask(title, text, action) {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question" },
    h("h2", { id: "question" }, title),
    h("p", null, text),
    h("div.actions", null,
      h("button.button", { onclick: () => dialog.close() }, action ? "Cancel" : "Close"),
      action !== undefined && h("button.button.primary", { onclick: () => dialog.close("yes") }, action))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
