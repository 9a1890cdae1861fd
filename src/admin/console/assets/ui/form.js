// Labelled inputs that give their values as the API takes them, and forms that show why they were refused.

import { onStatus, pages, withQuery } from "../api.js";
import { fill, h, newId } from "./dom.js";
import { messageOf, notice, once } from "./widgets.js";

/** @import {Units} from "../format.js" */
/** @import {Attributes, Child} from "./dom.js" */

/**
 * @template T
 * @typedef {{node: HTMLElement, value: () => T}} Field
 */

/** @typedef {Attributes & {hint?: string}} Options A hint to show, and the input's attributes. */

const TYPING_PAUSE_MS = 100;

/**
 * @param {string} label
 * @param {string | undefined} hint
 * @param {HTMLElement} input
 * @param {Child} [beside]
 */
function labelled(label, hint, input, beside) {
  input.id = newId();
  const help = hint && h("small", { id: newId() }, hint);
  if (help) input.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: input.id }, label), h("div", {}, input, beside), help);
}

/**
 * @param {string} label
 * @param {Options} [options]
 * @returns {Field<string>}
 */
export function textField(label, { hint, ...attributes } = {}) {
  const input = h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
  return { node: labelled(label, hint, input), value: () => input.value.trim() };
}

/**
 * @param {string} label
 * @param {Options} [options]
 * @returns {Field<number | null>} Blank is `null`.
 */
export function numberField(label, options) {
  const { node, value } = textField(label, { type: "number", min: 0, ...options });
  return { node, value: () => (value() === "" ? null : Number(value())) };
}

/**
 * @param {string[]} choices
 * @param {string | undefined} chosen
 */
const options = (choices, chosen) => choices.map((choice) => h("option", { selected: choice === chosen }, choice));

/**
 * @param {string} label
 * @param {string[]} choices
 * @param {string} chosen
 * @param {string} [hint]
 * @returns {Field<string>}
 */
export function selectField(label, choices, chosen, hint) {
  const select = h("select", {}, ...options(choices, chosen));
  return { node: labelled(label, hint, select), value: () => select.value };
}

/**
 * A number with a choice of units, such as a time or a size.
 * @param {string} label
 * @param {Units} units
 * @param {number | null} initial In the smallest unit.
 * @param {Options} [attributes]
 * @returns {Field<number | null>} In the smallest unit. Blank is `null`.
 */
export function quantityField(label, units, initial, { hint, ...attributes } = {}) {
  const [name, size] = (initial ? units.findLast(([, size]) => initial % size === 0) : units[3]) ?? ["", 1];
  const input = h("input", { type: "number", min: 0, step: "any", value: initial && initial / size, ...attributes });
  const unit = h(
    "select",
    { "aria-label": "Unit" },
    ...options(
      units.map(([name]) => name),
      name,
    ),
  );
  const value = () => (input.value ? Math.round(input.valueAsNumber * (units[unit.selectedIndex]?.[1] ?? 1)) : null);
  return { node: labelled(label, hint, input, unit), value };
}

/**
 * Radio buttons or check boxes, each with a line that explains it.
 * @param {string} legend
 * @param {"radio" | "checkbox"} type
 * @param {Record<string, string>} choices Each value with its meaning.
 * @param {string[]} chosen
 * @returns {Field<string[]>}
 */
export function choiceField(legend, type, choices, chosen) {
  const name = newId();
  const labels = Object.entries(choices).map(([value, meaning]) => {
    const input = h("input", { type, name, value, checked: chosen.includes(value) });
    return h("label", { class: "choice" }, input, h("span", {}, h("strong", {}, value), " ", h("small", {}, meaning)));
  });
  const node = h("fieldset", { class: "choices" }, h("legend", {}, legend), ...labels);
  return {
    node,
    value: () => [...node.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value),
  };
}

/** @param {(Field<unknown> | false)[]} fields */
export const grid = (...fields) => h("div", { class: "fields" }, ...fields.map((field) => field && field.node));

/**
 * @param {object} parts
 * @param {Child[]} parts.body
 * @param {string} parts.submit The button's label.
 * @param {() => Promise<unknown>} parts.run If it fails, the reason is shown and what was typed stays.
 * @param {boolean | undefined} [parts.danger]
 * @param {Child} [parts.cancel]
 */
export function form({ body, submit, run, danger, cancel }) {
  const problem = h("div", { class: "problem" });
  const go = h("button", { class: danger ? "primary danger" : "primary" }, submit);
  const element = h("form", { class: "stack" }, ...body, problem, h("div", { class: "row end" }, cancel, go));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(problem);
    once(go, run).catch((error) => fill(problem, notice("bad", messageOf(error))).scrollIntoView({ block: "nearest" }));
  });
  return element;
}

/**
 * A row of filters, whose values the page's address keeps so that it can be shared or reloaded.
 * @param {string} path The list's, in the API.
 * @param {URLSearchParams} query
 * @param {Record<string, [label: string, options: Options] | false>} filters By the name of their parameter.
 * @param {() => void} changed
 */
export function filterBar(path, query, filters, changed) {
  const fields = Object.entries(filters).flatMap(([name, filter]) =>
    filter ? [{ name, ...textField(filter[0], { type: "search", value: query.get(name), ...filter[1] }) }] : [],
  );
  const values = () => Object.fromEntries(fields.map(({ name, value }) => [name, value()]));
  const node = h("div", { class: "filters", role: "search" }, ...fields.map((field) => field.node));
  let timer = 0;
  node.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => {
      if (!node.isConnected) return;
      history.replaceState(null, "", withQuery(location.hash.replace(/\?.*/, ""), values()));
      changed();
    }, TYPING_PAUSE_MS);
  });
  return {
    node,
    values,
    isSet: () => Object.values(values()).some(Boolean),
    // The hub refuses an id that is only half typed, which here means that nothing matches.
    load: (/** @type {string | null} */ cursor) =>
      pages(path, values())(cursor).catch(onStatus([400, 404], { items: [], next: null })),
  };
}
