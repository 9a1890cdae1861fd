// `@name` in a text. A name that two members share is never guessed.

import { folded } from "./people.js";

/** @import { People } from "./people.js" */
/** @typedef {{start: number, end: number, dids: string[]}} Mention */

/** An `@` that does not stand inside a word, as it does in a mail address. */
const AT = /(?<![\p{L}\p{N}_])@/gu;
/** What shows that a name has not ended. */
const CONTINUES = /^(?:[\p{L}\p{N}_]|[-#][\p{L}\p{N}])/u;
const MAX_HANDLE_LENGTH = 137;
const MAX_SUGGESTIONS = 6;

/**
 * Each place where `text` names one of `candidates`, with all whom it could mean. The longest name wins.
 * @param {string} text @param {People} people @param {Iterable<string>} candidates
 */
export function findMentions(text, people, candidates) {
  /** @type {Map<string, Set<string>>} */
  const bearers = new Map();
  let longest = 0;
  for (const did of text.includes("@") ? candidates : []) {
    for (const handle of people.handlesOf(did)) {
      bearers.set(folded(handle), (bearers.get(folded(handle)) ?? new Set()).add(did));
      longest = Math.max(longest, handle.length);
    }
  }
  /** @type {Mention[]} */
  const mentions = [];
  for (const { index: start } of text.matchAll(AT)) {
    if (start < (mentions.at(-1)?.end ?? 0)) continue;
    for (let end = Math.min(text.length, start + 1 + longest); end > start + 1; end--) {
      const dids = !CONTINUES.test(text.slice(end, end + 3)) && bearers.get(folded(text.slice(start + 1, end)));
      if (!dids) continue;
      mentions.push({ start, end, dids: [...dids] });
      break;
    }
  }
  return mentions;
}

/** The members whose name begins as `typed` ends, and where its `@` is. @param {string} typed @param {People} people */
export function suggest(typed, people) {
  const start = [...typed.matchAll(AT)].at(-1)?.index ?? -Infinity;
  if (typed.length - start > MAX_HANDLE_LENGTH) return { start, dids: [] };
  const begun = folded(typed.slice(start + 1));
  const fits = (/** @type {string} */ did) =>
    [people.nameOf(did), ...people.handlesOf(did)].some((handle) => folded(handle).startsWith(begun));
  const others = [...people.roles.keys()].filter((did) => did !== people.me);
  return { start, dids: others.filter(fits).slice(0, MAX_SUGGESTIONS) };
}
