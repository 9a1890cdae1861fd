// Tables, and lists that are fetched a page at a time. At phone width each row becomes a block of labelled lines.

import { fill, h, poll } from "./dom.js";
import { button, failed, loading, muted, row } from "./widgets.js";

/** @import {List} from "../types.js" */
/** @import {Child} from "./dom.js" */

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child, kind?: "number" | "actions" | "wide"] | false} Column
 */

const REFRESH_MS = 3000;

/**
 * @template T
 * @param {string} label
 * @param {Column<T>[]} columns
 * @param {T[]} items
 */
export function table(label, columns, items) {
  const shown = columns.filter((column) => column !== false);
  const titles = shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, h("span", {}, title)));
  const rows = items.map((item) =>
    h("tr", {}, ...shown.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(item)))),
  );
  return h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...rows));
}

/**
 * Redraws `region` and leaves the keyboard on the same control, or on the region if that control is gone.
 * @param {HTMLElement} region
 * @param {Child[]} children
 */
function redraw(region, ...children) {
  const nameOf = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  fill(region, ...children);
  if (!focused) return;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (region.querySelectorAll("a, button:enabled"));
  ([...controls].find((control) => nameOf(control) === nameOf(focused)) ?? region).focus({ preventScroll: true });
}

/**
 * @template T
 * @param {object} parts
 * @param {string} parts.label
 * @param {Column<T>[]} parts.columns
 * @param {(cursor: string | null) => Promise<List<T>>} parts.load
 * @param {() => Child} parts.empty
 * @param {AbortSignal} [parts.liveUntil] With it, the page that is shown refreshes itself.
 */
export function pagedTable({ label, columns, load, empty, liveUntil }) {
  const node = h("div", { class: "card list", tabindex: -1 }, loading());
  /** The cursors of the pages after the first, up to the one that is shown. @type {string[]} */
  let trail = [];
  let latest = 0;

  /** @param {string[]} wanted */
  async function turnTo(wanted) {
    await show(wanted);
    if (node.getBoundingClientRect().top < 0) node.scrollIntoView();
  }

  /** @param {string | null} next */
  function pager(next) {
    if (!next && !trail.length) return null;
    const back = button("Previous", () => turnTo(trail.slice(0, -1)), { class: "small", disabled: !trail.length });
    const on = button("Next", () => next && turnTo([...trail, next]), { class: "small", disabled: !next });
    return h("nav", { class: "pager", "aria-label": "Pages" }, muted(`Page ${trail.length + 1}`), row(back, on));
  }

  /**
   * @param {string[]} wanted
   * @param {boolean} [quietly]
   * @returns {Promise<void>}
   */
  async function show(wanted, quietly) {
    const request = ++latest;
    if (!quietly) node.ariaBusy = "true";
    try {
      const { items, next } = await load(wanted.at(-1) ?? null);
      if (request !== latest) return;
      // The last item of a later page is gone.
      if (!items.length && wanted.length) return await show(wanted.slice(0, -1));
      trail = wanted;
      redraw(node, items.length ? table(label, columns, items) : empty(), pager(next));
    } catch (error) {
      if (request !== latest) return;
      redraw(
        node,
        failed(error, () => show(wanted)),
      );
    }
    node.ariaBusy = null;
  }

  const isInUse = () => node.ariaBusy || document.querySelector("dialog") || getSelection()?.type === "Range";
  if (liveUntil) void poll(REFRESH_MS, liveUntil, async () => isInUse() || show(trail, true));
  void show([]);
  return { node, refresh: () => show(trail), restart: () => show([]) };
}
