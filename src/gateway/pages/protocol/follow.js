// A room's log as a stream that outlives connections.
//
// It catches up by reading, since only a read shows where the log ends, and then listens on a WebSocket. Where there is
// none to be had, as behind a proxy that drops upgrades, it waits in long reads.

import { backOff, isPassing, isRefusal } from "./errors.js";
import { sign } from "./keys.js";

/** @import { Refusal } from "./errors.js" */
/** @import { Json } from "./keys.js" */
/** @import { Cursor, Entry } from "./log.js" */
/**
 * @typedef {{type: "entries", entries: Entry[]} | {type: "live"} | {type: "reconnecting", cause: Refusal}
 *   | {type: "ended", reason: "closed" | "not_a_member" | "gone"}} Update
 */

/** A script cannot see pings, so a socket that is silent for this long is replaced, in case it is dead. */
const SILENCE_MS = 45_000;
const LOGIN_WITHIN_MS = 10_000;
const LONG_READ_SECONDS = 25;
/** A reader who falls this far behind goes back to reading, which goes at their own pace. */
const MAX_WAITING_FRAMES = 64;

/**
 * The entries after the cursor: verified, in order and each once. It throws a `Breach` when the hub is caught out.
 * @param {Cursor} cursor
 * @returns {AsyncGenerator<Update>}
 */
export async function* follow(cursor) {
  let isClosed = false;
  let failures = 0;
  /** @param {Entry[]} entries @returns {Update} */
  const update = (entries) => {
    isClosed ||= entries.some((entry) => entry.kind === "closed");
    return { type: "entries", entries };
  };

  for (;;) {
    try {
      for (let entries; (entries = await cursor.read()).length > 0; ) yield update(entries);
      cursor.verifyEnd();
      if (isClosed) return yield { type: "ended", reason: "closed" };
      failures = 0;
      yield { type: "live" };

      const socket = await subscribe(cursor);
      if (!socket) {
        const entries = await cursor.read({ wait: LONG_READ_SECONDS });
        if (entries.length > 0) yield update(entries);
        continue;
      }
      try {
        let frame;
        while ((frame = await socket.next(SILENCE_MS)) && frame.method !== "room/ended") {
          if (frame.method === "room/page") yield update(await cursor.accept(frame.params));
        }
        isClosed ||= frame?.params.reason === "closed";
      } finally {
        socket.close();
      }
      await backOff(0);
    } catch (error) {
      if (isRefusal(error, "not_a_member")) return yield { type: "ended", reason: "not_a_member" };
      if (isRefusal(error, "gone", "wrong_recipient")) return yield { type: "ended", reason: "gone" };
      if (!mayMend(error)) throw error;
      yield { type: "reconnecting", cause: error };
      await backOff(failures++, error);
    }
  }
}

/** Whether waiting may help: a room is resumed, a clock is set. @param {unknown} error @returns {error is Refusal} */
export const mayMend = (error) => isPassing(error) || isRefusal(error, "suspended", "stale", "http");

/** A socket on which the pages after the cursor will come, if one can be had. @param {Cursor} cursor */
async function subscribe({ room, seq }) {
  if (!("WebSocket" in globalThis)) return undefined;
  const { origin, me } = room;
  const socket = new Socket(`${origin.replace(/^http/, "ws")}/ws`);
  const challenge = (await socket.next(LOGIN_WITHIN_MS))?.params?.challenge;
  const sig = challenge && (await sign(me, `roomhub-listen:${me.did}:${challenge}:${origin}`));
  const isIn = sig && (await socket.call("session/auth", { did: me.did, origin, sig }));
  if (isIn && (await socket.call("room/subscribe", { room: room.did, after: seq }))) return socket;
  socket.close();
  return undefined;
}

/** A WebSocket whose frames are awaited one by one. */
class Socket {
  /** @type {string[]} */
  #frames = [];
  #isOver = false;
  #wake = () => {};
  #socket;

  /** @param {string} url */
  constructor(url) {
    this.#socket = new WebSocket(url);
    this.#socket.onclose = () => this.close();
    this.#socket.onmessage = ({ data }) => {
      if (this.#frames.push(data) >= MAX_WAITING_FRAMES) this.close();
      this.#wake();
    };
  }

  /** Nothing once it has closed or stayed silent. @param {number} patience @returns {Promise<Json | undefined>} */
  async next(patience) {
    if (this.#frames.length === 0 && !this.#isOver) {
      const timer = setTimeout(() => this.close(), patience);
      await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
      clearTimeout(timer);
    }
    const frame = this.#frames.shift();
    return frame === undefined ? undefined : JSON.parse(frame);
  }

  /** Whether the call succeeded. @param {string} method @param {Json} params */
  async call(method, params) {
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id: method, method, params }));
    return Boolean((await this.next(LOGIN_WITHIN_MS))?.result);
  }

  close() {
    this.#isOver = true;
    this.#socket.close();
    this.#wake();
  }
}
