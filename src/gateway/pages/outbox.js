// Posts on their way: sent one at a time, in order, and shown until the verified log has them.

import { button, element, explain, part, visible } from "./dom.js";
import { isPassing } from "./protocol/errors.js";
import { Cursor } from "./protocol/log.js";
import { persist } from "./protocol/room.js";

/** @import { Entry } from "./protocol/log.js" */
/** @import { Message, Room } from "./protocol/room.js" */

export class Outbox {
  /** By `messageId`. @type {Map<string, HTMLElement>} */
  #rows = new Map();
  #queue = Promise.resolve();
  /** The last entry that the page has verified. */
  #seen = 0;
  #room;

  /** @param {Room} room */
  constructor(room) {
    this.#room = room;
    addEventListener("beforeunload", (event) => this.#rows.size > 0 && event.preventDefault());
  }

  /** @param {Message} post @param {() => void} edit Puts the post back into the composer. */
  add(post, edit) {
    const state = element("div", "state");
    const row = element("li", "post", element("div", "body", element("div", "text", visible(post.text)), state));
    this.#rows.set(post.messageId, row);
    part("outbox").append(row);

    const send = async (/** @type {boolean} */ isLate) => {
      try {
        if (isLate) await this.#lookInLog();
        if (!this.#rows.has(post.messageId)) return;
        await this.#room.send(post, (cause) => state.replaceChildren(`${explain(cause)} Trying again…`));
        state.replaceChildren("Sent");
      } catch (error) {
        const verdict = `${isPassing(error) ? "Not confirmed" : "Not sent"}. ${explain(error)}`;
        const takeBack = () => (this.#remove(post.messageId), edit());
        const retry = button("Retry", () => enqueue(true));
        state.replaceChildren(element("span", "problem", verdict), retry, button("Edit", takeBack));
      }
    };
    const enqueue = (/** @type {boolean} */ isLate) => {
      state.replaceChildren("Sending…");
      this.#queue = this.#queue.then(() => send(isLate));
    };
    enqueue(false);
  }

  /** @param {Entry[]} entries */
  settle(entries) {
    for (const { from, messageId } of entries) if (from === this.#room.me.did) this.#remove(messageId);
    this.#seen = Math.max(this.#seen, entries.at(-1)?.seq ?? 0);
  }

  /** The room forgets an id after ten minutes, so only the log can tell that a late retry is no repeat. */
  async #lookInLog() {
    const cursor = new Cursor(this.#room, this.#seen);
    for (let entries; (entries = await persist(() => cursor.read())).length > 0; ) this.settle(entries);
  }

  /** @param {string} messageId */
  #remove(messageId) {
    this.#rows.get(messageId)?.remove();
    this.#rows.delete(messageId);
  }
}
