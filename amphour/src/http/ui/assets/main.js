// Loads the page that the address names, draws it, and does so again every second.

/** @import { Screen } from "./types.js" */
/** @import { Route } from "./route.js" */
import { Outage, Refusal } from "./api.js";
import { fixed, h, patch, visible } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { connectorPage } from "./pages/connector.js";
import { connectorsPage } from "./pages/connectors.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { showReachable, takePulse } from "./pulse.js";
import { current, href } from "./route.js";
import { showSources } from "./sources.js";
import { offerThemes } from "./theme.js";
import { empty } from "./widgets.js";

const INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 5000;

const main = fixed("main");
/** @type {{ screen: Screen, address: string, subject: string } | null} */
let showing = null;
/** Counts refreshes, so that a slow answer cannot replace a later one. */
let turn = 0;
let timer = 0;

/**
 * @param {Route} route
 * @returns {Promise<Screen>}
 */
async function load(route) {
  const [section, name] = route.path;
  try {
    if (section === "") return await overviewPage();
    if (section === "topics") return await (name ? topicPage(route) : topicsPage(route));
    // A group's name may be empty.
    if (section === "groups") return await (name === undefined ? groupsPage(route) : groupPage(route));
    if (section === "connectors") return await (name ? connectorPage(route) : connectorsPage(route));
    if (section === "nodes") return await nodesPage(route);
    return apology("There is no such page.", "");
  } catch (error) {
    if (error instanceof Refusal) return apology(error.message, section === "nodes" ? "" : section);
    throw error;
  }
}

/**
 * @param {string} why
 * @param {string} section
 * @returns {Screen}
 */
function apology(why, section) {
  const back = () => h("a", { href: href([section]) }, `Go to the ${section || "overview"}`);
  return { title: "Nothing to show", draw: () => h("section.card", null, empty("Nothing to show", why, back())) };
}

/**
 * @param {Screen} screen
 * @param {Route} route
 */
function show(screen, route) {
  const subject = href(route.path.slice(0, 2));
  const hasMoved = showing !== null && showing.subject !== subject;
  showing = { screen, subject, address: location.hash };
  document.title = `${visible(screen.title)} · amphour`;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === href([route.path[0]]) ? "page" : null;
  }
  if (hasMoved) main.replaceChildren();
  patch(main, screen.draw());
  if (hasMoved) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  screen.shown?.();
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began, route] = [++turn, performance.now(), current()];
  const isSettled = showing?.address === location.hash && showing.screen.still;
  try {
    const [screen] = await Promise.all([isSettled ? null : load(route), takePulse()]);
    if (mine !== turn) return;
    showReachable(true);
    showSources();
    if (screen) show(screen, route);
  } catch (error) {
    if (!(error instanceof Outage || error instanceof Refusal)) throw error;
    if (mine === turn) showReachable(false);
  } finally {
    // A busy broker is asked less often, and a hidden tab does not ask at all.
    const pause = Math.min(Math.max(INTERVAL_MS, 3 * (performance.now() - began)), MAX_INTERVAL_MS);
    if (mine === turn) main.ariaBusy = null;
    if (mine === turn && !document.hidden) timer = setTimeout(refresh, pause);
  }
}

addEventListener("hashchange", () => {
  main.ariaBusy = "true";
  refresh();
});
addEventListener("refresh", () => {
  if (showing) showing.screen.still = false;
  refresh();
});
addEventListener("redraw", () => showing && patch(main, showing.screen.draw()));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
offerThemes();
listenToKeys();
refresh();
