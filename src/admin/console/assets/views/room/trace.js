// "Why did this agent not get its message?": what became of one messageId, and where it stands for each member.

import { get, withQuery } from "../../api.js";
import { moment } from "../../format.js";
import { h } from "../../ui/dom.js";
import { textField } from "../../ui/form.js";
import { pagedTable, table } from "../../ui/table.js";
import { badge, code, empty, muted, noted, notice, said, when, who } from "../../ui/widgets.js";

/** @import {Recipient, Refusal, Room, Trace, Visit} from "../../types.js" */
/** @import {Column} from "../../ui/table.js" */
/** @import {Tone} from "../../ui/widgets.js" */

/** @type {Record<string, [label: string, Tone, meaning: string]>} */
const STATES = {
  author: ["Author", "accent", "They wrote it."],
  delivered: ["Delivered", "good", "The hub has handed it over."],
  pending: ["Pending", "warn", "It is kept for them, and they have not taken it yet."],
  skipped: ["Skipped", "bad", "Their endpoint refused this message, so it is not tried again."],
  before_join: ["Before joining", "plain", "It was posted before they joined."],
  unknown: ["Unknown", "plain", "The hub does not remember them reading it. They can still read it from the log."],
};

/** @param {Recipient} member */
function why({ state, connected, last_error }) {
  const isStuck = state === "pending" || state === "skipped";
  const cause = last_error ? h("span", {}, "Last error: ", said(last_error)) : !connected && "They are not connected.";
  return noted(STATES[state]?.[2], isStuck && cause);
}

/** @type {Column<Recipient>[]} */
const RECIPIENTS = [
  ["Member", ({ did, name }) => who(did, name), "wide"],
  ["State", ({ state }) => badge(STATES[state]?.[0] ?? state, STATES[state]?.[1])],
  ["Why", why],
  ["Cursor", ({ cursor }) => (cursor === null ? muted("Unknown") : String(cursor)), "number"],
];

/** @type {Column<Refusal>[]} */
const REFUSALS = [
  ["Refused because", ({ reason, detail }) => noted(code(reason), said(detail)), "wide"],
  ["Sender", ({ from }) => from && who(from)],
  ["When", ({ at }) => when(at)],
];

/** @param {Trace} trace */
function verdict({ status, seq, at, from }) {
  if (status === "stored") {
    const facts = [at !== null && ` on ${moment(at)}`, from && ", from ", from && who(from), "."];
    return notice(
      "good",
      h("span", {}, h("strong", {}, seq === null ? "Performed as an operation" : `Stored as entry ${seq}`), ...facts),
    );
  }
  if (status === "refused")
    return notice("bad", h("span", {}, h("strong", {}, "Refused."), " It was never stored, so no member got it."));
  return notice(
    "warn",
    h(
      "span",
      {},
      h("strong", {}, "Not found."),
      " It never reached this room, or it is no longer in the log, or it was refused too long ago. Check the id and the room that the sender used.",
    ),
  );
}

/**
 * @param {Room} room
 * @param {Visit} visit
 */
export async function traceTab(room, { query, reload }) {
  const path = `/rooms/${room.id}/trace`;
  const message_id = query.get("message_id");
  const field = textField("Message id", { value: message_id, required: true, placeholder: "The sender's messageId" });
  const search = h("form", { class: "filters" }, field.node, h("button", { class: "primary" }, "Trace"));
  search.addEventListener("submit", (event) => {
    event.preventDefault();
    history.pushState(null, "", withQuery(`#${path}`, { message_id: field.value() }));
    reload();
  });
  if (!message_id) {
    const advice =
      "Give its id to see whether it was refused or stored, and where it stands for each member. Each post in the log also links here.";
    return [search, h("div", { class: "card" }, empty("Why did an agent not get a message?", advice))];
  }

  /** @type {(cursor: string | null) => Promise<Trace>} */
  const trace = (cursor) => get(path, { message_id, cursor, limit: 50 });
  const first = await trace(null);
  const recipients =
    first.seq !== null &&
    pagedTable({
      label: "Recipients",
      columns: RECIPIENTS,
      load: async (cursor) => (cursor ? await trace(cursor) : first).members,
      empty: () => empty("The room has no members"),
    });
  const refusals =
    first.refusals.length > 0 && h("div", { class: "card list" }, table("Refusals", REFUSALS, first.refusals));
  return [search, verdict(first), refusals, recipients && recipients.node];
}
