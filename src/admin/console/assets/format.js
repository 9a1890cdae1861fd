// Numbers, sizes and times as a person reads them.

/** @typedef {[name: string, size: number][]} Units Smallest first. */

/** @type {Units} */
export const TIME_UNITS = [
  ["seconds", 1],
  ["minutes", 60],
  ["hours", 3600],
  ["days", 86_400],
];
/** @type {Units} */
export const BYTE_UNITS = [
  ["bytes", 1],
  ["KiB", 2 ** 10],
  ["MiB", 2 ** 20],
  ["GiB", 2 ** 30],
  ["TiB", 2 ** 40],
];

const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });

/** @param {number} value */
export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });

/**
 * @param {number} value
 * @param {Units} units
 * @returns {Units[number]}
 */
const unitOf = (value, units) => units.findLast(([, size]) => Math.abs(value) >= size) ?? units[0] ?? ["", 1];

/** @param {number} value */
export function bytes(value) {
  const [name, size] = unitOf(value, BYTE_UNITS);
  return `${count(value / size)} ${name}`;
}

/** @param {number} at Epoch milliseconds. */
export const moment = (at) => new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} at Epoch milliseconds. */
export function fromNow(at) {
  const seconds = (at - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  const [name, size] = unitOf(seconds, TIME_UNITS);
  return relative.format(Math.round(seconds / size), /** @type {Intl.RelativeTimeFormatUnit} */ (name));
}

/**
 * The end of a DID or a room's id: they all start alike.
 * @param {string} id
 */
export const short = (id) => id.slice(-8);

/**
 * Someone else's text, with a mark in place of each character that could hide or reorder what stands around it.
 * @param {string} text
 */
export const visible = (text) => text.replace(/(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
