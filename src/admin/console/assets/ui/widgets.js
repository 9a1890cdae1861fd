// The small parts that pages are made of.

import { fromNow, moment, short, visible } from "../format.js";
import { h } from "./dom.js";

/** @import {Attributes, Child} from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "accent" | "plain"} Tone */

/** @param {unknown} error */
export const messageOf = (error) => visible(error instanceof Error ? error.message : String(error));

/**
 * Text that someone else wrote.
 * @param {string} text
 */
export const said = (text) => h("bdi", {}, visible(text));

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/** @param {string} text */
export const code = (text) => h("code", {}, said(text));

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/**
 * A line with a lesser one below it.
 * @param {Child} main
 * @param {Child} note
 */
export const noted = (main, note) => h("div", { class: "noted" }, main, note && h("small", {}, note));

/**
 * A member. Names are not unique, so the end of the DID is always shown.
 * @param {string} did
 * @param {string} [name]
 */
export const who = (did, name) =>
  h("span", { class: "who" }, name && said(name), name && " ", h("code", { title: did }, short(did)));

/** @param {number} at Epoch milliseconds. */
export const when = (at) => h("time", { datetime: new Date(at).toISOString(), title: moment(at) }, fromNow(at));

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = "plain") {
  const note = h("p", { class: `toast ${tone}` }, text);
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), tone === "bad" ? 10_000 : 4000);
}

/**
 * Runs `action` unless `control` is already at work. Disabling it would lose the keyboard's place.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 */
export async function once(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * @param {string} label
 * @param {() => unknown} action If it fails, the reason is shown.
 * @param {Attributes} [attributes]
 */
export function button(label, action, attributes) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", () => once(element, action).catch((error) => toast(messageOf(error), "bad")));
  return element;
}

/**
 * A button in a table, which a screen reader tells from those in other rows.
 * @param {string} label
 * @param {string} subject
 * @param {() => unknown} action
 */
export const rowButton = (label, subject, action) =>
  button(label, action, { class: "small", "aria-label": `${label} ${visible(subject)}` });

/** @param {string} value */
export function copyable(value) {
  const text = h("code", {}, value);
  const copy = button(
    "Copy",
    async () => {
      getSelection()?.selectAllChildren(text);
      // Browsers keep the clipboard from pages that are served over plain HTTP.
      const copied = await navigator.clipboard?.writeText(value).then(
        () => true,
        () => false,
      );
      copy.textContent = copied ? "Copied" : "Selected";
      setTimeout(() => (copy.textContent = "Copy"), 2000);
    },
    { class: "small" },
  );
  return h("div", { class: "copyable" }, text, copy);
}

/**
 * A page's heading, which also names the tab.
 * @param {string} title
 * @param {Child} lead
 * @param {Child[]} actions
 */
export function heading(title, lead, ...actions) {
  const text = h("div", {}, h("h1", {}, said(title)), lead && h("div", { class: "muted" }, lead));
  return h("header", { class: "heading" }, text, row(...actions));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) => h("section", { class: "card padded" }, h("h2", {}, title), ...children);

/**
 * What stands above a table: a few words, and the actions that add to it.
 * @param {string} lead
 * @param {Child[]} actions
 */
export const toolbar = (lead, ...actions) => h("div", { class: "toolbar" }, muted(lead), row(...actions));

/** @param {[term: string, value: Child][]} pairs Those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    ...pairs.flatMap(([term, value]) => (value ? [h("dt", {}, term), h("dd", {}, value)] : [])),
  );

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export const notice = (tone, ...children) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, ...children);

export const loading = () => h("p", { class: "state loading", role: "status" }, "Loading…");

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) => h("div", { class: "state" }, h("strong", {}, title), h("p", {}, ...advice));

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export const failed = (error, retry) =>
  notice("bad", h("span", {}, messageOf(error)), button("Try again", retry, { class: "small" }));

/**
 * Stands in for what the token may not see.
 * @param {string} scope
 */
export const needsScope = (scope) =>
  h(
    "div",
    { class: "card" },
    empty("This token cannot see that", "Sign in with one that has the ", code(scope), " scope."),
  );
