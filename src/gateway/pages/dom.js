// Building the page. Strings only ever become text nodes, so nothing that a member writes can become markup.

import { Breach, isRefusal } from "./protocol/errors.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} label @param {() => unknown} onClick */
export function button(label, onClick, className = "quiet") {
  return Object.assign(element("button", className, label), { type: "button", onclick: onClick });
}

/** An element that the hub's markup has. @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Shows as a mark each character that would otherwise hide, or reorder the rest. @param {unknown} text */
export const visible = (text) =>
  String(text)
    .replace(/\r\n?/g, "\n")
    .replace(/(?![\n\t])[\p{Cc}\u202a-\u202e]/gu, "\ufffd");

/** @param {unknown} text */
export const oneLine = (text) => visible(text).replace(/\s+/g, " ").trim();

/** What went wrong, as a sentence that says what to do. @param {unknown} error */
export function explain(error) {
  if (isRefusal(error, "stale")) return "This device's clock is over five minutes from the hub's. Set it right.";
  if (isRefusal(error, "muted")) return `You are muted until ${new Date(error.data.until * 1000).toLocaleString()}.`;
  const text = oneLine(error instanceof Error ? error.message : error);
  if (error instanceof Breach) return `Verification failed: ${text}.`;
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}
