// How one entry of the log looks.

import { button, element, oneLine, visible } from "./dom.js";
import { findMentions } from "./mentions.js";
import { workSentence } from "./work.js";

/** @import { People } from "./people.js" */
/** @import { Entry } from "./protocol/log.js" */
/** @typedef {{reply: (post: Entry) => void, erase: (post: Entry) => void, reveal: (seq: number) => void}} Actions */

const MAX_QUOTED = 200;
const MAX_TAG = 16;
const MAX_MENTIONS_SHOWN = 16;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

/** Meta is whatever its author sent, so its shape is checked. @param {Entry} post @returns {string[]} */
export function mentionsOf({ meta }) {
  /** @type {unknown[]} */
  const listed = Array.isArray(meta?.mentions) ? meta.mentions : [];
  return [...new Set(listed)].filter((did) => typeof did === "string").filter((did) => did.startsWith("did:key:"));
}

/** @param {Entry} post @param {People} people */
export function excerpt(post, people) {
  return [people.label(post.from), element("bdi", "excerpt", oneLine(post.text.slice(0, MAX_QUOTED)))];
}

/** The line above a reply. @param {Entry | undefined} original @param {People} people @param {Actions} actions */
export function quote(original, people, actions) {
  if (!original) return element("div", "quote", "In reply to a post that is not shown");
  const link = button("", () => actions.reveal(original.seq), "quote");
  link.append(...excerpt(original, people));
  return link;
}

/** @param {Entry} entry @param {People} people @param {Actions} actions */
export function entryRow(entry, people, actions) {
  if (entry.kind === "post") return postRow(entry, people, actions);
  const words = sentence(entry, people);
  return Object.assign(element("li", "event", ...(words ?? [])), { hidden: !words });
}

/** @param {Entry} post @param {People} people @param {Actions} actions */
function postRow(post, people, actions) {
  const mentioned = mentionsOf(post);
  const at = new Date(post.at);
  const time = element("time", "", Number.isNaN(at.getTime()) ? "" : CLOCK.format(at));
  time.title = `Entry ${post.seq}, ${at.toLocaleString()}`;
  const heading = element("div", "heading", people.label(post.from), time);

  /** @param {string} label @param {string} meaning */
  const tag = (label, meaning) => heading.append(Object.assign(element("span", "tag", label), { title: meaning }));
  if (post.meta.auto === true) tag("auto", "A program sent this without a person asking.");
  const turn = post.meta.coordination?.type;
  if (typeof turn === "string") tag(oneLine(turn.slice(0, MAX_TAG)), "A turn of a flow; `roomhub flows` shows it.");
  if (!post.metaBound && (mentioned.length > 0 || post.meta.replyTo || post.meta.auto || turn)) {
    tag("unsigned details", "The author signed the text, but its reply, mentions, turn and auto mark are the hub's word.");
  }
  const tools = element("span", "tools", button("Reply", () => actions.reply(post), "quiet reply"));
  tools.append(button("Erase", () => actions.erase(post), "quiet erase"));
  heading.append(tools);

  const body = element("div", "body", heading, ...postText(post.text, mentioned.slice(0, MAX_MENTIONS_SHOWN), people));
  const row = element("li", "post", people.avatar(post.from), body);
  row.classList.toggle("mine", post.from === people.me);
  row.classList.toggle("for-me", mentioned.includes(people.me));
  // Lets a tap bring out the tools, where there is no pointer to hover with.
  row.tabIndex = -1;
  return row;
}

/**
 * The text with its mentions marked, and after it whoever is mentioned without being named.
 * @param {string} written @param {string[]} mentioned @param {People} people
 */
function postText(written, mentioned, people) {
  const text = visible(written);
  const shown = element("div", "text");
  const unnamed = new Set(mentioned);
  let done = 0;
  for (const { start, end, dids } of findMentions(text, people, mentioned)) {
    const mark = Object.assign(element("mark", "", text.slice(start, end)), { title: dids.join(", ") });
    shown.append(text.slice(done, start), mark);
    if (dids.length === 1) unnamed.delete(dids[0]);
    done = end;
  }
  shown.append(text.slice(done));
  if (unnamed.size === 0) return [shown];
  return [shown, element("div", "mentioned", "Mentions", ...[...unnamed].map((did) => people.label(did)))];
}

/** @param {Entry} event @param {People} people @returns {(Node | string)[] | undefined} */
function sentence(event, people) {
  const who = () => people.label(event.did);
  const by = () => (event.by === "operator" ? "The operator" : people.label(event.by));
  const named = (/** @type {unknown} */ name) => element("bdi", "", `“${oneLine(name)}”`);
  switch (event.kind) {
    case "erased":
      return ["A post was erased here"];
    case "created":
      return [by(), " created the room"];
    case "joined":
      return [who(), event.role === "member" ? " joined" : ` joined as ${event.role}`];
    case "left":
      return [who(), " left"];
    case "removed":
      return [by(), event.banned ? " removed and banned " : " removed ", who()];
    case "banned":
    case "unbanned":
      return [by(), ` ${event.kind} `, who()];
    case "muted":
      if (event.until * 1000 <= event.at) return [by(), " unmuted ", who()];
      return [by(), " muted ", who(), ` until ${new Date(event.until * 1000).toLocaleString()}`];
    case "role":
      return [by(), " made ", who(), event.role === "member" ? " a member" : ` an ${event.role}`];
    case "profile":
      return [who(), " has a new profile, with the name ", named(event.name)];
    case "redacted":
      return event.by === event.did ? [by(), " erased a post of their own"] : [by(), " erased a post by ", who()];
    case "configured":
      return [by(), ` changed the room's ${Object.keys(event.changes).join(", ").replaceAll("_", " ")}`];
    case "suspended":
    case "resumed":
      return [by(), ` ${event.kind} the room`];
    case "restored":
      return [by(), " restored the room from a backup"];
    case "closed":
      return event.by ? [by(), " closed the room"] : ["The room's time ran out"];
    default:
      return workSentence(event, people);
  }
}
