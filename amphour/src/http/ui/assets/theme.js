// The button that chooses light, dark, or whichever the system uses.

import { fixed } from "./dom.js";

const THEMES = ["auto", "light", "dark"];
const KEY = "amphour.theme";

/** A browser that blocks site data throws on any use of its storage. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

export function offerThemes() {
  const button = fixed("#theme");
  let chosen = Math.max(THEMES.indexOf(storage()?.getItem(KEY) ?? ""), 0);
  const apply = () => {
    document.documentElement.dataset.theme = THEMES[chosen];
    button.textContent = `Theme: ${THEMES[chosen]}`;
  };
  button.onclick = () => {
    chosen = (chosen + 1) % THEMES.length;
    apply();
    storage()?.setItem(KEY, THEMES[chosen]);
  };
  apply();
}
