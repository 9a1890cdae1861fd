// Calls to the admin API. The token is kept in this tab's sessionStorage, and leaves it only as a header.

/** @import {List} from "./types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const TOKEN_KEY = "roomhub-token";
const PATIENCE_MS = 30_000;

/** Fires `refused` when the hub no longer takes the token. */
export const credentials = new EventTarget();

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

/** A call that failed. Its message is a sentence for the operator. */
export class ApiError extends Error {
  /**
   * @param {number} status 0 when no answer came.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, "."));
    this.status = status;
  }
}

/**
 * A handler for `catch` that takes one of these statuses for an answer.
 * @template T
 * @param {number[]} statuses
 * @param {T} answer
 */
export const onStatus = (statuses, answer) => (/** @type {unknown} */ error) => {
  if (error instanceof ApiError && statuses.includes(error.status)) return answer;
  throw error;
};

/**
 * `path` with those parameters of `query` that have a value.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}` : path;
}

/**
 * @param {string} method
 * @param {string} path Below `/v1`.
 * @param {{body?: object, headers?: Record<string, string>, signal?: AbortSignal | null}} [options]
 */
async function send(method, path, { body, headers, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
  const response = await fetch(`/v1${path}`, {
    method,
    headers: {
      authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`,
      ...(body && { "content-type": "application/json" }),
      ...headers,
    },
    body: body ? JSON.stringify(body) : null,
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new ApiError(0, "the hub did not answer. Check that it is running and that you can reach it");
  });
  if (response.ok) return response;
  if (response.status === 401) credentials.dispatchEvent(new Event("refused"));
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `the hub, or a proxy before it, answered ${response.status}`);
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<any>} The caller names the type.
 */
export const get = async (path, query = {}) => (await send("GET", withQuery(path, query))).json();

/**
 * A list, a page at a time.
 * @param {string} path
 * @param {Query} [query]
 * @returns {(cursor: string | null) => Promise<List<any>>}
 */
export const pages = (path, query) => (cursor) => get(path, { limit: 50, ...query, cursor });

/**
 * @param {"POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} path
 * @param {object} [body]
 */
export async function change(method, path, body) {
  await send(method, path, body && { body });
}

/** The latest creation that may or may not have happened. Repeating it reuses its key, so nothing is made twice. */
let inDoubt = { request: "", key: "" };

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<any>} The caller names the type.
 */
export async function create(path, body) {
  const request = JSON.stringify([path, body]);
  // crypto.randomUUID is missing on pages that are served over plain HTTP.
  const key = inDoubt.request === request ? inDoubt.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  inDoubt = { request: "", key: "" };
  try {
    return await (await send("POST", path, { body, headers: { "idempotency-key": key } })).json();
  } catch (error) {
    const wasRefused = error instanceof ApiError && error.status >= 400 && error.status < 500;
    if (!wasRefused) inDoubt = { request, key };
    throw error;
  }
}

/**
 * A whole file, however long it takes.
 * @param {string} path
 */
export const download = async (path) => (await send("GET", path, { signal: null })).blob();
