// Lines over time. They are drawn in a unit box that CSS stretches, so nothing is measured.

/** @import { Point } from "./series.js" */
import { h, redraw } from "./dom.js";
import { duration } from "./format.js";
import { BREAK_MS } from "./series.js";

/** @typedef {{ label: string, colour: "in" | "out" | "lag", points: Point[] }} Line */

const BOX = 1000;
const MIN_SPAN_MS = 10000;

/** @type {{ title: string, fraction: number } | null} Where the pointer is. */
let pointer = null;

/**
 * The time that is shown. It grows with the history.
 * @param {Point[]} points
 */
function timeRange(points) {
  const end = points.at(-1)?.at ?? 0;
  return { end, span: Math.max(end - (points[0]?.at ?? 0), MIN_SPAN_MS) };
}

/**
 * A round number above `peak`, whose half is round too.
 * @param {number} peak
 * @param {number} base 1024 for bytes.
 */
function ceiling(peak, base) {
  const least = Math.max(peak * 1.05, 2);
  const unit = base ** Math.floor(Math.log(least) / Math.log(base));
  const power = 10 ** Math.floor(Math.log10(least / unit));
  return unit * power * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * power * unit >= least) ?? 10);
}

/**
 * @param {Pick<Line, "colour" | "points">} line
 * @param {{ end: number, span: number }} time
 * @param {number} top
 */
function paths({ colour, points }, { end, span }, top) {
  /** @type {[string, string][][]} */
  const runs = [];
  points.forEach(({ at, value }, index) => {
    if (index === 0 || at - points[index - 1].at > BREAK_MS) runs.push([]);
    runs.at(-1)?.push([(BOX * (1 - (end - at) / span)).toFixed(1), (BOX * (1 - value / top)).toFixed(1)]);
  });
  const stroke = runs.map((run) => `M${run.join("L")}h0`).join("");
  const fill = runs.map((run) => `M${run[0][0]},${BOX}L${run.join("L")}V${BOX}Z`).join("");
  // Nothing was sampled between two runs, and a blank would look like a feed that had stopped.
  const unseen = runs.slice(1).map((run, index) => `M${runs[index].at(-1)}L${run[0]}`).join("");
  return [
    h(`path.area.${colour}`, { d: fill }),
    h(`path.stroke.${colour}`, { d: stroke }),
    h(`path.unseen.${colour}`, { d: unseen }),
  ];
}

/**
 * The latest values in figures, and their past as lines. Pointing at a moment gives its values.
 * @param {string} title
 * @param {Line[]} lines
 * @param {(value: number | null) => string} format
 * @param {number} [base]
 */
export function chart(title, lines, format, base = 1000) {
  const time = timeRange(lines[0].points);
  const top = ceiling(Math.max(0, ...lines.flatMap((line) => line.points.map((point) => point.value))), base);
  const fraction = pointer?.title === title ? pointer.fraction : 1;
  const back = time.span * (1 - fraction);
  /** @param {Line} line */
  const reading = ({ label, colour, points }) => h(`span.reading.${colour}`, null,
    h("strong", null, format(points.findLast((point) => point.at <= time.end - back)?.value ?? null)),
    ` ${label}`);
  /** @param {PointerEvent} event */
  const onpointermove = (event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    pointer = { title, fraction: Math.min((event.clientX - left) / width, 1) };
    redraw();
  };
  const onpointerleave = () => {
    pointer = null;
    redraw();
  };
  return h("section.card.chart", { "aria-label": title },
    h("h2", null, title, fraction < 1 && `, ${duration(back)} ago`),
    h("p.readings", null, lines.map(reading)),
    h("div.plot", { "aria-hidden": "true" },
      h("div.scale", null, [top, top / 2, 0].map((value) => h("span", null, format(value)))),
      h("svg", { viewBox: `0 0 ${BOX} ${BOX}`, preserveAspectRatio: "none", onpointermove, onpointerleave },
        h("path.grid", { d: `M0,0H${BOX}M0,${BOX / 2}H${BOX}M0,${BOX}H${BOX}` }),
        lines.map((line) => paths(line, time, top)),
        fraction < 1 && h("line.cursor", { x1: BOX * fraction, x2: BOX * fraction, y1: 0, y2: BOX })),
      h("div.span", null, h("span", null, `${duration(time.span)} ago`), h("span", null, "now"))));
}

/**
 * A chart that fits in a table's row.
 * @param {Line["colour"]} colour
 * @param {Point[]} points
 */
export function sparkline(colour, points) {
  // The few records between two commits must not look like a mountain.
  const top = 1.15 * Math.max(colour === "lag" ? 100 : 1, ...points.map((point) => point.value));
  return h("svg.spark", { viewBox: `0 0 ${BOX} ${BOX}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    paths({ colour, points }, timeRange(points), top));
}
