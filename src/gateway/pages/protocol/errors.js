// The two ways in which talking to a hub fails, and the wait before trying again.

/** The hub said no, or nothing. `reason` is the hub's word for it, or `unreachable`. */
export class Refusal extends Error {
  /** @param {string} reason @param {string} detail @param {import("./keys.js").Json} [data] */
  constructor(reason, detail, data = {}) {
    super(detail);
    this.reason = reason;
    this.data = data;
  }
}

/** The hub sent something that does not verify. `proof` holds signed heads that show it. */
export class Breach extends Error {
  /** @param {string} what @param {import("./log.js").Head[]} [proof] */
  constructor(what, proof = []) {
    super(what);
    this.proof = proof;
  }
}

/** @param {unknown} error @param {string[]} reasons @returns {error is Refusal} */
export const isRefusal = (error, ...reasons) => error instanceof Refusal && reasons.includes(error.reason);

/** Whether the same request may succeed later. @param {unknown} error @returns {error is Refusal} */
export const isPassing = (error) => error instanceof Refusal && error.data.retry_after_ms !== undefined;

/** @param {number} milliseconds @returns {Promise<void>} */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Waits longer with each failure, and unevenly, so that members do not all return at once.
 * @param {number} failures @param {Refusal} [cause]
 */
export function backOff(failures, cause) {
  const wait = Math.min(200 * 2 ** failures, 5000) * (1 - Math.random() / 2);
  return sleep(Math.max(wait, Math.min(cause?.data.retry_after_ms ?? 0, 60_000)));
}
