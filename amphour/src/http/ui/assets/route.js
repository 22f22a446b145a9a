// The address after the `#`, which holds all that is needed to show a page again.

/** @typedef {Record<string, string | number | null | undefined>} Params */
/** @typedef {{ path: string[], params: Record<string, string | undefined> }} Route */

/** @returns {Route} */
export function current() {
  const [, path = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { path: path.split("/").map(decode), params: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/**
 * `?a=1&b=2`, without the parameters that have no value.
 * @param {Params} params
 */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value !== null && value !== undefined);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/**
 * @param {string[]} path
 * @param {Params} [params]
 */
export function href(path, params = {}) {
  return `#/${path.map(encodeURIComponent).join("/")}${query(params)}`;
}

/**
 * The present address with some parameters changed.
 * @param {Params} changes
 */
export function amended(changes) {
  const { path, params } = current();
  return href(path, { ...params, ...changes });
}
