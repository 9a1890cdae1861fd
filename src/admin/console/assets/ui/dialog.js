// Modal dialogs. The browser keeps the focus inside one, closes it on Escape and puts the focus back.

import { h, newId } from "./dom.js";
import { form, textField } from "./form.js";
import { button, copyable, notice } from "./widgets.js";

/** @import {Child} from "./dom.js" */

/**
 * @param {string} title
 * @param {(close: () => void) => Child[]} content
 * @returns {Promise<void>} Once it has closed, and is gone from the page.
 */
export function show(title, content) {
  const id = newId();
  const dialog = h("dialog", { "aria-labelledby": id });
  dialog.append(h("div", { class: "stack" }, h("h2", { id }, title), ...content(() => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.remove())));
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/**
 * A form in a dialog, which stays open until `run` succeeds or the operator gives up.
 * @param {object} parts
 * @param {string} parts.title
 * @param {Child[]} parts.body
 * @param {string} parts.submit
 * @param {() => Promise<unknown>} parts.run
 * @param {() => unknown} parts.done Called after `run` succeeded, even if the dialog was closed meanwhile.
 * @param {boolean} [parts.danger]
 */
export function ask({ title, body, submit, run, done, danger }) {
  void show(title, (close) => {
    const finish = async () => {
      await run();
      close();
      done();
    };
    return [form({ body, submit, danger, run: finish, cancel: button("Cancel", close) })];
  });
}

/**
 * As `ask`, for what cannot be undone: the operator types `word` first.
 * @param {string} word
 * @param {Parameters<typeof ask>[0]} parts
 */
export function askTwice(word, parts) {
  const typed = textField(`Type ${word} to confirm`, { required: true });
  const run = async () => {
    if (typed.value().toLowerCase() !== word.toLowerCase())
      throw new Error(`That is not ${word}. Nothing was changed.`);
    await parts.run();
  };
  ask({ ...parts, body: [...parts.body, typed.node], danger: true, run });
}

/**
 * Shows a secret that the hub does not keep.
 * @param {string} title
 * @param {string} purpose
 * @param {string | undefined} secret Absent when the hub answered a repeated request from memory.
 */
export function reveal(title, purpose, secret) {
  const content = secret
    ? [h("p", {}, purpose), copyable(secret), notice("warn", "Copy it now. It cannot be shown again.")]
    : [
        notice(
          "warn",
          "An earlier attempt went through, and its secret cannot be shown again. Revoke it and make another.",
        ),
      ];
  void show(title, (close) => [
    ...content,
    h("div", { class: "row end" }, button("Done", close, { class: "primary" })),
  ]);
}
