// Shortcuts. Each is a quicker way to something that Tab and Enter reach too.

/** The first link of each row of each table. */
const ROW_LINKS = "main tbody tr > :first-child a";

/** @param {number} step */
function moveAmongRows(step) {
  const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(ROW_LINKS)]);
  const row = document.activeElement?.closest("tr") ?? document.querySelector("tr[aria-current]");
  const at = links.findIndex((link) => row?.contains(link));
  const first = step > 0 ? 0 : links.length - 1;
  links[at < 0 ? first : at + step]?.focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (target.matches("input")) {
    if (event.key !== "Escape") return;
    // It only leaves the box. The browser would also empty a filter.
    event.preventDefault();
    target.blur();
    return;
  }

  const isInRow = target.closest("tbody") !== null;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (event.key === "j" || (event.key === "ArrowDown" && isInRow)) moveAmongRows(1);
  else if (event.key === "k" || (event.key === "ArrowUp" && isInRow)) moveAmongRows(-1);
  else if (control instanceof HTMLInputElement) {
    control.focus();
    control.select();
  } else if (control instanceof HTMLElement) control.click();
  else return;
  event.preventDefault();
}

export function listenToKeys() {
  addEventListener("keydown", onKey);
}
