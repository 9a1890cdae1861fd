// A reader's place in a room's log, and the checks that a page must pass to move it.

import { Breach, isRefusal } from "./errors.js";
import { canonical, delegateOf, sha256, utf8, verifies } from "./keys.js";
import { BINDING_PREFIX, bindingOf, envelope } from "./room.js";

/** @import { Json } from "./keys.js" */
/** @import { Room } from "./room.js" */
/** @typedef {{seq: number, hash: string, sig: string}} Head */
/**
 * An entry as the log has it, with the chain's `hash` there. A redacted post has the kind `erased`, and a post has
 * `metaBound` if its author signed its meta too.
 * @typedef {Json & {seq: number, kind: string, hash: string}} Entry
 */

const HASH_SHAPE = /^[0-9a-f]{64}$/;

export class Cursor {
  /** The signed head at `seq`, once a page has been read. Keep it, and a later read notices a changed log. */
  head;
  /** Erased entries whose `redacted` entry is still to come. @type {Set<number>} */
  #unexplained = new Set();

  /** @param {Room} room @param {number | Head} [after] A number takes the chain up to there on trust. */
  constructor(room, after = 0) {
    this.room = room;
    this.seq = typeof after === "number" ? after : after.seq;
    this.head = typeof after === "number" ? undefined : after;
  }

  /**
   * The next entries, and none at the end of the log. Pruned entries are passed over, which shows in the numbers.
   * @param {{limit?: number, wait?: number}} [options]
   * @returns {Promise<Entry[]>}
   */
  async read(options) {
    try {
      return await this.accept(await this.room.ask("read", { after: this.seq, ...options }));
    } catch (error) {
      if (this.head && isRefusal(error, "cursor_ahead")) {
        throw new Breach(`the log now ends before entry ${this.seq}, which the room had signed`, [this.head]);
      }
      if (!isRefusal(error, "history_pruned") || !(error.data.first_seq > this.seq + 1)) throw error;
      [this.seq, this.head] = [error.data.first_seq - 1, undefined];
      this.#unexplained.clear();
      return this.read(options);
    }
  }

  /**
   * Moves past a page and gives its entries, if the room signed it, each author signed, and it follows on from here.
   * @param {Json} page
   */
  async accept(page) {
    const entries = await verifyPage(this.room.did, page);
    const after = page.head.seq - entries.length;
    // A member may be shown nothing from before their latest join. No other jump has an innocent cause.
    if (after > this.seq && entries[0]?.kind === "joined" && entries[0].did === this.room.me.did) {
      this.#unexplained.clear();
    } else if (after !== this.seq) {
      throw new Breach(`a page starts after entry ${after}, where it should start after entry ${this.seq}`);
    } else if (this.head && this.head.hash !== page.prev) {
      throw new Breach(`the log up to entry ${this.seq} is not the one that was read before`, [this.head, page.head]);
    }
    for (const entry of entries) {
      if (entry.kind === "erased") this.#unexplained.add(entry.seq);
      if (entry.kind === "redacted") this.#unexplained.delete(entry.target);
    }
    [this.seq, this.head] = [page.head.seq, page.head];
    return entries;
  }

  /** Checks that the log may end here. @param {Set<number>} [redactedLater] */
  verifyEnd(redactedLater) {
    const hidden = [...this.#unexplained].find((seq) => !redactedLater?.has(seq));
    if (hidden) throw new Breach(`entry ${hidden} is withheld, and nobody is recorded as erasing it`);
  }
}

/**
 * Up to `count` entries that lead to `known`.
 * @param {Room} room @param {Entry} known @param {number} count
 * @param {Set<number>} redactedLater The targets of the `redacted` entries from `known` on.
 */
export async function readBefore(room, known, count, redactedLater) {
  const cursor = new Cursor(room, Math.max(0, known.seq - 1 - count));
  /** @type {Entry[]} */
  const entries = [];
  while (cursor.seq < known.seq) {
    const page = await cursor.read({ limit: known.seq - cursor.seq });
    if (page.length === 0) throw new Breach(`the log now ends before entry ${known.seq}, which the room had signed`);
    entries.push(...page);
  }
  const earlier = entries.filter((entry) => entry.seq < known.seq);
  if (earlier.length > 0 && entries[earlier.length].hash !== known.hash) {
    throw new Breach(`the earlier entries do not lead to entry ${known.seq}`);
  }
  if (earlier.length > 0) cursor.verifyEnd(redactedLater);
  return earlier;
}

/** @param {string} room @param {Json} page */
async function verifyPage(room, { head, prev, entries: slots }) {
  const signed = canonical({ hash: head?.hash, room, seq: head?.seq, typ: "roomhub/head/1" });
  if (!Array.isArray(slots) || !HASH_SHAPE.test(prev) || !(await verifies(room, signed, head?.sig))) {
    throw new Breach("the room did not sign a page of its log");
  }
  const after = head.seq - slots.length;
  /** @type {string[]} */
  const hashes = [];
  for (const slot of slots) {
    const digest = typeof slot === "string" ? await sha256(utf8(slot)) : slot?.digest;
    if (!HASH_SHAPE.test(digest)) throw new Breach("a page holds something that is not an entry");
    hashes.push(await sha256(Uint8Array.fromHex((hashes.at(-1) ?? prev) + digest)));
  }
  const startsRight = after !== 0 || prev === (await sha256(utf8(room)));
  if (!startsRight || (hashes.at(-1) ?? prev) !== head.hash) {
    throw new Breach(`the entries up to ${head.seq} are not those that the room signed`);
  }
  return Promise.all(hashes.map((hash, index) => verifyEntry(room, slots[index], after + 1 + index, hash)));
}

/** @param {string} room @param {unknown} slot @param {number} seq @param {string} hash @returns {Promise<Entry>} */
async function verifyEntry(room, slot, seq, hash) {
  if (typeof slot !== "string") return { seq, hash, kind: "erased" };
  const entry = parseOrNull(slot);
  if (entry?.seq !== seq) throw new Breach(`entry ${seq} is malformed or out of place`);
  if (entry.kind !== "post") return { ...entry, hash };

  const signed = envelope({ ...entry, to: room });
  const delegate = entry.keystate && (await delegateOf(entry.from, entry.keystate, Math.floor(entry.at / 1000)));
  const isSigned = (await verifies(delegate, signed, entry.sig)) || (await verifies(entry.from, signed, entry.sig));
  if (!isSigned || typeof entry.text !== "string") throw new Breach(`the author of entry ${seq} did not sign it`);

  const meta = entry.meta ?? {};
  const metaBound = String(entry.contextId).startsWith(BINDING_PREFIX);
  if (metaBound && entry.contextId !== (await bindingOf(meta))) {
    throw new Breach(`the metadata of entry ${seq} is not what its author signed`);
  }
  return { ...entry, hash, meta, metaBound };
}

/** @param {string} text */
function parseOrNull(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
