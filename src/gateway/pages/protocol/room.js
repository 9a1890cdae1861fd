// A room as one member reaches it over HTTP: operations and posts, and the checks on their answers.

import { Breach, Refusal, backOff, isPassing } from "./errors.js";
import { byUtf16Unit, canonical, sha256, sign, utf8, verifies, verifiesRecord } from "./keys.js";

/** @import { Identity, Json } from "./keys.js" */
/** @typedef {{did: string, name: string, role: string}} Member */
/** @typedef {{messageId: string, text: string, contextId?: string | null, metadata?: Json}} Message */

export const BINDING_PREFIX = "rh1:";
const ANSWER_WITHIN_MS = 20_000;
/** Well within the ten minutes for which a room recognises a repeated message. */
const RETRY_FOR_MS = 60_000;

/** The `contextId` that signs a post's meta. @param {Json} meta */
export const bindingOf = async (meta) => BINDING_PREFIX + (await sha256(utf8(canonical(meta, byUtf16Unit))));

/** The text that a message's signature covers. @param {Json} message */
export const envelope = ({ contextId, from, messageId, text, timestamp, to }) =>
  canonical({ contextId, from, messageId, text, timestamp, to });

/**
 * A post with its meta signed. However often it is sent within ten minutes, the room takes it once.
 * @param {string} text
 * @param {{replyTo?: string, mentions?: string[], auto?: boolean}} [about]
 * @returns {Promise<Message>}
 */
export async function newPost(text, { replyTo, mentions = [], auto } = {}) {
  const topLevel = { ...(replyTo && { replyTo }), ...(auto && { auto }) };
  const group = mentions.length > 0 ? { mentions } : undefined;
  const meta = { ...topLevel, ...group };
  const contextId = Object.keys(meta).length > 0 ? await bindingOf(meta) : null;
  return { messageId: crypto.randomUUID(), text: text.toWellFormed(), contextId, metadata: { ...topLevel, group } };
}

/** @param {string} op @param {Json} fields @returns {Message} */
function newOperation(op, fields) {
  const messageId = crypto.randomUUID();
  return { messageId, text: JSON.stringify({ typ: "roomhub/op/1", messageId, op, ...fields }) };
}

/** @param {string} url @param {RequestInit} request @returns {Promise<Json>} */
async function fetchJson(url, request, patience = ANSWER_WITHIN_MS) {
  const unreachable = () => {
    throw new Refusal("unreachable", `the hub at ${new URL(url).origin} does not answer`, { retry_after_ms: 0 });
  };
  const signal = AbortSignal.timeout(patience);
  const response = await fetch(url, { ...request, signal, redirect: "error" }).catch(unreachable);
  if (response.status >= 500 || response.status === 429) unreachable();
  if (response.ok) return response.json().catch(unreachable);
  const problem = await response.json().catch(() => ({}));
  const reason = response.status === 404 && problem.reason ? "gone" : (problem.reason ?? "http");
  throw new Refusal(reason, problem.detail ?? `the hub answered with HTTP ${response.status}`);
}

/**
 * @template T
 * @param {() => Promise<T>} attempt
 * @param {(cause: Refusal) => void} [onRetry]
 */
export async function persist(attempt, onRetry) {
  const deadline = Date.now() + RETRY_FOR_MS;
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!isPassing(error)) throw error;
      onRetry?.(error);
      await backOff(failures, error);
      // Checked after the wait, through which the device may have slept for hours.
      if (Date.now() > deadline) throw error;
    }
  }
}

/**
 * Where an invite link or a room's URL leads, by a card that the room signed. This spends no invite.
 * @param {string} link
 * @returns {Promise<{origin: string, did: string, invite?: string}>}
 */
export async function lookUp(link) {
  const url = URL.canParse(link) ? new URL(link) : undefined;
  const [, kind, id] = url?.pathname.match(/^\/(i|rooms)\/(\w+)\/?$/) ?? [];
  if (!url || !kind) throw new Refusal("bad_link", "give an invite link, …/i/<code>, or a room's URL, …/rooms/<id>");
  const isInvite = kind === "i";
  const path = isInvite ? `/i/${id}` : `/rooms/${id}/.well-known/agent-card.sig.json`;
  const card = await fetchJson(url.origin + path, {});
  const did = isInvite ? card.did : `did:key:${id}`;
  const isAskedFor = isInvite ? card.nonce === id.toLowerCase() : card.typ === "agentcard";
  if (!isAskedFor || !(await verifiesRecord(did, card))) throw new Breach("the room did not sign this link's card");
  return { origin: url.origin, did, invite: isInvite ? card.nonce : undefined };
}

export class Room {
  /** @param {{origin: string, did: string}} address @param {Identity} me */
  constructor({ origin, did }, me) {
    this.origin = origin;
    this.did = did;
    this.url = `${origin}/rooms/${did.replace("did:key:", "")}`;
    this.me = me;
  }

  /**
   * Sends a message until it has an outcome, always under its one id.
   * @param {Message} message @param {(cause: Refusal) => void} [onRetry]
   */
  send(message, onRetry) {
    return persist(() => this.#attempt(message), onRetry);
  }

  /**
   * An operation that changes something, such as `join` or `redact`.
   * @param {string} op @param {Json} [fields] @param {(cause: Refusal) => void} [onRetry]
   */
  perform(op, fields = {}, onRetry) {
    return this.send(newOperation(op, fields), onRetry);
  }

  /** One try at an operation that only reads. @param {string} op @param {Json} fields */
  ask(op, fields) {
    return this.#attempt(newOperation(op, fields), ANSWER_WITHIN_MS + 1000 * (fields.wait ?? 0));
  }

  /** The whole roster. */
  async members() {
    /** @type {Member[]} */
    const members = [];
    /** @type {string | undefined} */
    let cursor;
    do {
      const list = await persist(() => this.ask("members", { cursor, limit: 1000 }));
      members.push(...list.items);
      cursor = list.next;
    } while (cursor);
    return members;
  }

  /** The number of the newest entry. @returns {Promise<number>} */
  async lastSeq() {
    return (await this.ask("read", {})).head.seq;
  }

  /** @param {Message} message @param {number} [patience] @returns {Promise<Json>} */
  async #attempt({ messageId, text, contextId = null, metadata }, patience) {
    const route = { from: this.me.did, to: this.did, timestamp: Math.floor(Date.now() / 1000) };
    const sig = await sign(this.me, envelope({ ...route, contextId, messageId, text }));
    const parts = [{ kind: "text", text }];
    const message = { kind: "message", role: "user", messageId, contextId, parts };
    const params = { message: { ...message, metadata: { ...metadata, ...route, sig } } };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "message/send", params });
    const request = { method: "POST", headers: { "content-type": "application/json" }, body };

    const { result, error } = await fetchJson(this.url, request, patience);
    if (error?.data?.reason === "duplicate" && error.data.outcome) return error.data.outcome;
    if (error) throw new Refusal(error.data?.reason, error.data?.detail ?? error.message, error.data);

    const reply = {
      contextId,
      from: this.did,
      messageId: `roomhub:re:${await sha256(utf8(sig))}`,
      text: result?.parts?.[0]?.text,
      timestamp: result?.metadata?.timestamp,
      to: this.me.did,
    };
    if (!(await verifies(this.did, envelope(reply), result?.metadata?.sig))) {
      throw new Breach("an answer is not the room's signed reply to the request");
    }
    return JSON.parse(reply.text);
  }
}
