// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * Replaces what is in `parent`, leaving out absent children.
 * @template {Element} E
 * @param {E} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return parent;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 */
function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) =>
  fill(withAttributes(document.createElement(tag), attributes), ...children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) =>
  fill(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);

let lastId = 0;

/** An id by which one element can name another. */
export const newId = () => `e${++lastId}`;

/**
 * Runs `work` again and again until `signal` is aborted, but not while the tab is hidden.
 * @param {number} pauseMs
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} work It must show its own failures.
 */
export async function poll(pauseMs, signal, work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (signal.aborted) return;
    if (!document.hidden) await work();
  }
}
