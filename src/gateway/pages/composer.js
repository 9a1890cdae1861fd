// The box in which a post is written, with the post that it replies to and suggestions for `@`.

import { button, element, part } from "./dom.js";
import { excerpt } from "./entries.js";
import { findMentions, suggest } from "./mentions.js";
import { utf8 } from "./protocol/keys.js";
import { newPost } from "./protocol/room.js";

/** @import { People } from "./people.js" */
/** @import { Entry } from "./protocol/log.js" */
/** @import { Message } from "./protocol/room.js" */

const MAX_TEXT_BYTES = 65_536;

export class Composer {
  /** @type {Entry | undefined} */
  #original;
  /** @type {{start: number, dids: string[]}} */
  #suggested = { start: 0, dids: [] };
  #chosen = 0;
  #field = /** @type {HTMLTextAreaElement} */ (part("text"));
  #people;
  #send;

  /** @param {People} people @param {(post: Message, edit: () => void) => void} send */
  constructor(people, send) {
    this.#people = people;
    this.#send = send;
    part("composer").onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    this.#field.onkeydown = (event) => !event.isComposing && this.#handleKey(event) && event.preventDefault();
    this.#field.oninput = () => this.#edited();
    this.#field.onblur = () => this.#suggest([]);
  }

  /** @param {Entry | undefined} original */
  replyTo(original) {
    this.#showOriginal(original);
    this.#field.focus();
  }

  /** Stops quoting a post that was erased. @param {Set<number>} redacted */
  dropIfErased(redacted) {
    if (this.#original && redacted.has(this.#original.seq)) this.#showOriginal(undefined);
  }

  /** @param {Entry | undefined} original */
  #showOriginal(original) {
    this.#original = original;
    const cancel = button("Cancel", () => this.replyTo(undefined));
    part("replying").replaceChildren(...(original ? ["Replying to", ...excerpt(original, this.#people), cancel] : []));
  }

  /** Whether the key was ours. @param {KeyboardEvent} event */
  #handleKey({ key, shiftKey }) {
    const { dids } = this.#suggested;
    if (dids.length === 0) {
      if (key === "Escape") this.replyTo(undefined);
      if (key !== "Enter" || shiftKey) return false;
      this.#submit();
    } else if (key === "ArrowDown" || key === "ArrowUp") {
      this.#suggest(dids, (this.#chosen + (key === "ArrowDown" ? 1 : dids.length - 1)) % dids.length);
    } else if (key === "Enter" || key === "Tab") {
      this.#complete(dids[this.#chosen]);
    } else if (key === "Escape") {
      this.#suggest([]);
    } else {
      return false;
    }
    return true;
  }

  #edited() {
    part("mistake").textContent = "";
    this.#field.style.height = "auto";
    this.#field.style.height = `${this.#field.scrollHeight}px`;
    this.#suggested = suggest(this.#field.value.slice(0, this.#field.selectionStart), this.#people);
    this.#suggest(this.#suggested.dids);
  }

  /** @param {string[]} dids */
  #suggest(dids, chosen = 0) {
    [this.#suggested.dids, this.#chosen] = [dids, chosen];
    const options = dids.map((did, index) => {
      const option = element("li", "", this.#people.avatar(did), this.#people.label(did));
      Object.assign(option, { id: `suggestion-${index}`, role: "option", ariaSelected: String(index === chosen) });
      // Before the field loses the focus, which would close the list.
      option.onmousedown = (event) => (event.preventDefault(), this.#complete(did));
      return option;
    });
    part("suggestions").replaceChildren(...options);
    this.#field.setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
  }

  /** @param {string} did */
  #complete(did) {
    const handle = this.#people.handlesOf(did).at(-1);
    this.#field.setRangeText(`@${handle} `, this.#suggested.start, this.#field.selectionStart, "end");
    this.#edited();
    this.#suggest([]);
  }

  async #submit() {
    const [text, original] = [this.#field.value.trimEnd(), this.#original];
    if (!text) return;
    const mentions = findMentions(text, this.#people, this.#people.roles.keys());
    const unclear = mentions.find(({ dids }) => dids.length > 1);
    if (unclear) {
      this.#field.focus();
      this.#field.setSelectionRange(unclear.end, unclear.end);
      this.#edited();
      const name = text.slice(unclear.start, unclear.end);
      part("mistake").textContent = `${name} could mean ${unclear.dids.length} members. Pick one from the list.`;
      return;
    }
    if (utf8(text).length > MAX_TEXT_BYTES) {
      part("mistake").textContent = "A post holds at most 64 KiB. Shorten this one, or send it in parts.";
      return;
    }
    this.#load("", undefined);
    const about = { replyTo: original?.messageId, mentions: [...new Set(mentions.map(({ dids }) => dids[0]))] };
    this.#send(await newPost(text, about), () => this.#load(`${text}\n${this.#field.value}`.trimEnd(), original));
  }

  /** @param {string} text @param {Entry | undefined} original */
  #load(text, original) {
    this.#field.value = text;
    this.replyTo(original);
    this.#edited();
  }
}
