// The stretch of the log that is on the page.

import { element, part } from "./dom.js";
import { entryRow, quote } from "./entries.js";

/** @import { Actions } from "./entries.js" */
/** @import { People } from "./people.js" */
/** @import { Entry } from "./protocol/log.js" */
/** @typedef {{entry: Entry, row: HTMLElement, day?: HTMLElement, quoted?: Entry | null}} Shown */

/** The oldest entries are dropped beyond this, or beyond ten times as many while someone is reading them. */
const MAX_SHOWN = 1000;
const NEAR_END_PIXELS = 60;
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });

export class Transcript {
  /** The entries that `redacted` entries name. @type {Set<number>} */
  redacted = new Set();
  /** In the log's order. @type {Shown[]} */
  #shown = [];
  #list = part("log");
  #scroller = part("scroller");
  #isAtEnd = true;
  #people;
  #actions;

  /** @param {People} people @param {Omit<Actions, "reveal">} actions */
  constructor(people, actions) {
    this.#people = people;
    this.#actions = { ...actions, reveal: (/** @type {number} */ seq) => this.#find(seq)?.row.focus() };
    part("newer").onclick = () => this.scrollToEnd();
    let lastTop = 0;
    this.#scroller.onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      // Content that grows leaves the end too, but only a reader scrolls up.
      const isNearEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
      this.#isAtEnd = isNearEnd || (this.#isAtEnd && scrollTop >= lastTop);
      lastTop = scrollTop;
      if (this.#isAtEnd) part("newer").hidden = true;
    };
    const resizes = new ResizeObserver(() => this.#isAtEnd && this.scrollToEnd());
    for (const resized of [this.#scroller, this.#list, part("outbox")]) resizes.observe(resized);
  }

  get first() {
    return this.#shown.at(0)?.entry;
  }

  get last() {
    return this.#shown.at(-1)?.entry;
  }

  /** @param {Entry[]} entries */
  append(entries) {
    // What is shown has no holes, so that each earlier stretch can be checked against it.
    if (this.last && entries[0].seq !== this.last.seq + 1) this.#drop(this.#shown.length);
    const added = this.#build(entries);
    this.#shown.push(...added);
    this.#list.append(...added.map(({ row }) => row));
    const excess = this.#shown.length - MAX_SHOWN * (this.#isAtEnd ? 1 : 10);
    if (excess > 0) this.#drop(excess);
    for (const { kind, target } of entries) if (kind === "redacted") this.erase(target);
    this.#relate();
    if (this.#isAtEnd) this.scrollToEnd();
    else part("newer").hidden = false;
  }

  /** @param {Entry[]} entries */
  prepend(entries) {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    const added = this.#build(entries);
    this.#shown.unshift(...added);
    this.#list.prepend(...added.map(({ row }) => row));
    for (const { seq } of entries) if (this.redacted.has(seq)) this.erase(seq);
    this.#relate();
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  /** Takes a post's text off the page, and out of every quote. @param {number} seq */
  erase(seq) {
    const shown = this.#find(seq);
    if (shown?.entry.kind !== "post") return;
    const entry = { seq, hash: shown.entry.hash, kind: "erased" };
    const row = entryRow(entry, this.#people, this.#actions);
    shown.row.replaceWith(row);
    Object.assign(shown, { entry, row });
    this.#relate();
  }

  scrollToEnd() {
    this.#isAtEnd = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** @param {number} seq @returns {Shown | undefined} */
  #find(seq) {
    return this.#shown[seq - (this.first?.seq ?? 0)];
  }

  /** @param {Entry[]} entries @returns {Shown[]} */
  #build(entries) {
    for (const { kind, target } of entries) if (kind === "redacted") this.redacted.add(target);
    return entries.map((entry) => ({ entry, row: entryRow(entry, this.#people, this.#actions) }));
  }

  /** @param {number} count */
  #drop(count) {
    for (const { row, day } of this.#shown.splice(0, count)) {
      row.remove();
      day?.remove();
    }
    part("earlier").hidden = false;
  }

  /** Brings up to date what depends on other entries: the dates between them, and the quotes above replies. */
  #relate() {
    /** An id may be used again later. Its first bearer keeps it. @type {Map<string, Entry>} */
    const posts = new Map();
    let lastDay = "";
    for (const shown of this.#shown) {
      const { entry, row } = shown;
      const day = entry.at ? new Date(entry.at).toDateString() : lastDay;
      if (day === lastDay) {
        shown.day?.remove();
        shown.day = undefined;
      } else if (!shown.day) {
        row.before((shown.day = element("li", "day", DAY.format(entry.at))));
      }
      lastDay = day;

      if (entry.kind !== "post") continue;
      const quoted = posts.get(entry.meta.replyTo) ?? null;
      if (typeof entry.meta.replyTo === "string" && quoted !== shown.quoted) {
        shown.quoted = quoted;
        row.querySelector(".quote")?.remove();
        row.querySelector(".heading")?.after(quote(quoted ?? undefined, this.#people, this.#actions));
      }
      if (!posts.has(entry.messageId)) posts.set(entry.messageId, entry);
    }
  }
}
