// A room's log, newest first. Each read goes into the audit log, so the page never refreshes by itself.

import { change, download, get, withQuery } from "../../api.js";
import { moment } from "../../format.js";
import { can } from "../../session.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { pagedTable } from "../../ui/table.js";
import { button, code, empty, muted, needsScope, row, rowButton, said, toolbar } from "../../ui/widgets.js";
import { peopleOf } from "./people.js";

/** @import {Entry, List, Page, Room} from "../../types.js" */
/** @import {Child} from "../../ui/dom.js" */
/** @import {Column} from "../../ui/table.js" */

const PAGE_SIZE = 50;

/**
 * The entries up to the one that `cursor` names, or up to the last.
 * @param {string} path The room's, in the API.
 * @param {string | null} cursor
 * @returns {Promise<List<Entry>>}
 */
async function readBack(path, cursor) {
  /** @type {Room} */
  const { first_seq, last_seq } = await get(path);
  const end = cursor ? Number(cursor) : last_seq;
  const start = Math.max(first_seq - 1, end - PAGE_SIZE);
  /** @type {Entry[]} */
  const entries = [];
  // The hub's pages are bounded in bytes, so long posts take several.
  while (start + entries.length < end) {
    const after = start + entries.length;
    /** @type {Page} */
    const page = await get(`${path}/log`, { after, limit: end - after });
    if (!page.entries.length) break;
    entries.push(
      ...page.entries.map((line, index) =>
        typeof line === "string" ? JSON.parse(line) : { seq: after + index + 1, kind: "erased" },
      ),
    );
  }
  return { items: entries.reverse(), next: start >= first_seq ? String(start) : null };
}

/**
 * An entry that is not a post, as a sentence.
 * @param {Entry} entry
 * @param {(did?: string) => Child} person
 * @returns {Child[]}
 */
function sentence(entry, person) {
  const [subject, actor] = [person(entry.did), entry.by === "operator" ? "The operator" : person(entry.by)];
  switch (entry.kind) {
    case "erased":
      return ["A post that was redacted"];
    case "created":
      return [actor, " created the room"];
    case "joined":
      return [subject, ` joined as ${entry.role}`];
    case "left":
      return [subject, " left"];
    case "removed":
      return [actor, entry.banned ? " removed and banned " : " removed ", subject];
    case "banned":
      return [actor, " banned ", subject];
    case "unbanned":
      return [actor, " lifted the ban on ", subject];
    case "muted": {
      const until = (entry.until ?? 0) * 1000;
      return until > (entry.at ?? 0)
        ? [actor, " muted ", subject, ` until ${moment(until)}`]
        : [actor, " unmuted ", subject];
    }
    case "role":
      return [actor, " made ", subject, ` ${entry.role}`];
    case "profile":
      return [subject, " has a new profile"];
    case "redacted":
      return [actor, ` redacted entry ${entry.target}`];
    case "timeout":
      return ["The deadline of flow ", code(entry.flow ?? ""), " passed"];
    case "memory":
      return [actor, " set ", code(entry.key ?? ""), " in memory"];
    case "mission": {
      const { type = "", package: work = "" } = entry.step ?? {};
      return [`Mission ${entry.mission}: ${work} ${type}`, entry.by && " · ", entry.by && actor];
    }
    case "configured":
      return [actor, " changed the settings: ", code(JSON.stringify(entry.changes))];
    case "commit":
      return [actor, " sent a change of keys"];
    case "suspended":
    case "resumed":
    case "restored":
    case "closed":
      return entry.by ? [actor, ` ${entry.kind} the room`] : ["The room's time ran out"];
    default:
      return [code(JSON.stringify(entry))];
  }
}

/** @param {Room} room */
async function save(room) {
  const href = URL.createObjectURL(await download(`/rooms/${room.id}/export`));
  h("a", { href, download: `${room.id}.ndjson` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Room} room */
export async function logTab(room) {
  if (!can("messages")) return [needsScope("messages")];
  const path = `/rooms/${room.id}`;
  const { names, person } = await peopleOf(room);

  /** @param {string | null} cursor */
  async function load(cursor) {
    const list = await readBack(path, cursor);
    for (const { did, name } of list.items) if (did && name && !names.has(did)) names.set(did, name);
    return list;
  }

  /** @param {Entry} post */
  const redact = ({ seq }) =>
    ask({
      title: `Redact entry ${seq}?`,
      body: [h("p", {}, "The hub erases its text for good. Members who have already received it keep their copies.")],
      submit: "Redact",
      danger: true,
      run: () => change("DELETE", `${path}/entries/${seq}`),
      done: list.refresh,
    });

  /** @param {Entry} entry */
  function content(entry) {
    if (entry.kind !== "post") return muted(...sentence(entry, person));
    return h("div", {}, person(entry.from), h("p", { class: "post" }, said(entry.text ?? "")));
  }

  /** @param {Entry} entry */
  const actions = (entry) =>
    entry.kind === "post" &&
    row(
      can("write") && rowButton("Redact", `entry ${entry.seq}`, () => redact(entry)),
      h(
        "a",
        {
          class: "button small",
          href: withQuery(`#${path}/trace`, { message_id: entry.messageId }),
          "aria-label": `Trace entry ${entry.seq}`,
        },
        "Trace",
      ),
    );

  /** @type {Column<Entry>[]} */
  const columns = [
    ["No.", ({ seq }) => muted(String(seq)), "number"],
    ["Entry", content, "wide"],
    ["Time", ({ at }) => (at ? h("time", { class: "muted" }, moment(at)) : null)],
    ["Actions", actions, "actions"],
  ];
  const list = pagedTable({
    label: "Log",
    columns,
    load,
    empty: () => empty("No entry is kept", "They were older than the room's retention."),
  });
  const buttons = [button("Refresh", list.restart), button("Export", () => save(room))];
  return [toolbar("Newest first. The audit log records that you read it.", ...buttons), list.node];
}
