// A line chart of one figure over the last few minutes.

import { count } from "../format.js";
import { fill, h, svg } from "./dom.js";

/** @typedef {{at: number, value: number}} Point */

// The drawing's own units. It is stretched to fit, so the labels are HTML around it.
const SIZE = 100;
const MINUTE_MS = 60_000;

/**
 * The least of 1, 2, 5, 10, 20… that is above `value`.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power > value) ?? 10);
}

/**
 * @param {string} title
 * @param {string} unit
 * @param {string} tone
 */
export function chart(title, unit, tone) {
  const [reading, note, top, start] = [h("strong", {}, "–"), h("small", {}, unit), h("span"), h("span")];
  const [area, line] = [svg("path", { class: "area" }), svg("path", { class: "line" })];
  const marker = svg("path", { class: "marker" });
  const rules = svg("path", { class: "rules", d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join("") });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img" },
    rules,
    area,
    line,
    marker,
  );
  const node = h(
    "figure",
    { class: `card chart ${tone}` },
    h("figcaption", {}, h("span", {}, title), h("span", {}, reading, " ", note)),
    h("div", { class: "scale", "aria-hidden": "true" }, top, h("span", {}, "0")),
    plot,
    h("div", { class: "times", "aria-hidden": "true" }, start, h("span", {}, "now")),
  );

  /** @type {(Point & {x: number})[]} */
  let placed = [];
  /** Where the pointer is, in the drawing's units. @type {number | null} */
  let pointer = null;

  function read() {
    const x = pointer;
    const pointed = x === null ? undefined : placed.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x))[0];
    const point = pointed ?? placed.at(-1);
    fill(reading, point ? count(point.value) : "–");
    fill(note, pointed ? `${unit} at ${new Date(pointed.at).toLocaleTimeString()}` : unit);
    marker.setAttribute("d", pointed ? `M${pointed.x} 0V${SIZE}` : "");
  }

  /** @param {Point[]} points Oldest first. */
  function draw(points) {
    const end = points.at(-1)?.at ?? 0;
    const minutes = Math.max(1, Math.ceil((end - (points[0]?.at ?? 0)) / MINUTE_MS));
    const peak = Math.max(0, ...points.map((point) => point.value));
    const scale = ceiling(peak);
    placed = points.map((point) => ({ ...point, x: SIZE * (1 - (end - point.at) / (minutes * MINUTE_MS)) }));
    const path = placed.map(({ x, value }, index) => `${index ? "L" : "M"}${x} ${SIZE * (1 - value / scale)}`).join("");
    line.setAttribute("d", path);
    area.setAttribute("d", path && `${path}V${SIZE}H${placed[0]?.x}Z`);
    plot.ariaLabel = `${title} over ${minutes} min, at most ${count(peak)} ${unit}`;
    fill(top, scale.toLocaleString("en", { notation: "compact" }));
    fill(start, `${minutes} min ago`);
    read();
  }

  node.addEventListener("pointermove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    pointer = (SIZE * (event.clientX - left)) / width;
    read();
  });
  node.addEventListener("pointerleave", () => {
    pointer = null;
    read();
  });
  return { node, draw };
}
