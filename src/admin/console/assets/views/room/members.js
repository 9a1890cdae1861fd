// A room's members, how delivery to each is going, and their moderation.

import { change, pages, withQuery } from "../../api.js";
import { TIME_UNITS, count, short } from "../../format.js";
import { can } from "../../session.js";
import { ask, show } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { choiceField, grid, quantityField, selectField, textField } from "../../ui/form.js";
import { pagedTable } from "../../ui/table.js";
import {
  badge,
  button,
  copyable,
  empty,
  facts,
  muted,
  noted,
  row,
  rowButton,
  said,
  toast,
  toolbar,
  when,
  who,
} from "../../ui/widgets.js";

/** @import {Delivery, Room, Route, Visit} from "../../types.js" */
/** @import {Column} from "../../ui/table.js" */
/** @import {Tone} from "../../ui/widgets.js" */

export const ROLES = ["member", "admin", "owner"];

/** @type {Record<Route["state"], [string, Tone]>} */
const ROUTE_STATES = {
  active: ["Push", "good"],
  unproven: ["Push unproven", "warn"],
  failing: ["Push failing", "bad"],
  paused: ["Push paused", "bad"],
};

/** @param {Delivery} member */
const isMuted = ({ muted_until }) => (muted_until ?? 0) * 1000 > Date.now();

/** @param {Delivery} member */
const standing = (member) => row(member.role, isMuted(member) && badge("Muted", "warn"));

/** @param {Delivery} member */
const reach = ({ connected, route }) =>
  row(
    connected && badge("Connected", "good"),
    route && badge(...ROUTE_STATES[route.state]),
    !connected && !route && badge("Not connected"),
  );

/** @param {Delivery} member */
function lagOf({ lag }) {
  if (lag === null) return muted("Unknown");
  return lag ? h("strong", { class: "behind" }, `${count(lag)} behind`) : "Up to date";
}

/** @param {Delivery} member */
function lastSeen({ connected, last_seen_at }) {
  if (connected) return "Now";
  return last_seen_at === null ? muted("Unknown") : when(last_seen_at);
}

/**
 * The dialogs that change one member.
 * @param {string} path The member's, in the API.
 * @param {Delivery} member
 * @param {() => void} done
 */
function moderation(path, member, done) {
  const subject = () => h("p", {}, who(member.did, member.name));
  return {
    edit() {
      const name = textField("Name", { value: member.name });
      const role = selectField("Role", ROLES, member.role);
      const shownName = name.value();
      const run = () =>
        change("PUT", path, { name: name.value() === shownName ? undefined : name.value(), role: role.value() });
      ask({ title: "Edit member", body: [subject(), grid(name, role)], submit: "Save", run, done });
    },
    mute() {
      const length = quantityField("Mute for", TIME_UNITS, 3600, {
        required: true,
        hint: "They can still read. Leaving does not end it.",
      });
      const run = () => change("PUT", `${path}/mute`, { seconds: length.value() });
      ask({ title: "Mute member", body: [subject(), length.node], submit: "Mute", run, done });
    },
    unmute: () => change("PUT", `${path}/mute`, { seconds: 0 }).then(done),
    remove() {
      const choices = { remove: "They may join again.", ban: "They stay out until the ban is lifted." };
      const how = choiceField("How", "radio", choices, ["remove"]);
      const run = () => change("DELETE", withQuery(path, { ban: how.value().includes("ban") }));
      ask({ title: "Remove member", body: [subject(), how.node], submit: "Remove", danger: true, run, done });
    },
  };
}

/**
 * @param {Room} room
 * @param {Delivery} member
 * @param {() => void} done
 */
function details(room, member, done) {
  const { did, route } = member;
  const { edit, mute, unmute, remove } = moderation(`/rooms/${room.id}/members/${did}`, member, done);
  /** @type {[string, () => unknown][]} */
  const actions = [];
  if (can("admit")) actions.push(["Edit", edit]);
  if (can("write")) actions.push(isMuted(member) ? ["Unmute", unmute] : ["Mute", mute], ["Remove", remove]);
  void show("Member", (close) => [
    facts([
      ["Name", member.name && said(member.name)],
      ["DID", copyable(did)],
      ["Role", member.role],
      ["Mute ends", isMuted(member) && when((member.muted_until ?? 0) * 1000)],
      ["Delivery", reach(member)],
      ["Lag", lagOf(member)],
      ["Cursor", member.cursor !== null && `Entry ${member.cursor}`],
      ["Last seen", lastSeen(member)],
      [route?.sealed ? "Relay" : "Endpoint", route && said(route.origin)],
      ["Failing since", route?.failing_since ? when(route.failing_since) : null],
      ["Skipped messages", route?.skipped ? count(route.skipped) : null],
      ["Last error", member.last_error && said(member.last_error)],
    ]),
    h(
      "div",
      { class: "row end" },
      ...(room.closed ? [] : actions).map(([label, action]) =>
        button(label, () => {
          close();
          return action();
        }),
      ),
      button("Close", close, { class: "primary" }),
    ),
  ]);
}

/**
 * @param {Room} room
 * @param {() => void} done
 */
function addMember(room, done) {
  const did = textField("DID", { required: true, placeholder: "did:key:…", hint: "The command roomhub id prints it." });
  const name = textField("Name", { placeholder: "Optional" });
  const role = selectField("Role", ROLES, "member");
  const run = () =>
    change("PUT", `/rooms/${room.id}/members/${encodeURIComponent(did.value())}`, {
      name: name.value() || undefined,
      role: role.value(),
    });
  ask({ title: "Add member", body: [did.node, grid(name, role)], submit: "Add", run, done });
}

/**
 * @param {Room} room
 * @param {Visit} visit
 */
export function membersTab(room, { signal }) {
  function done() {
    toast("The change is made.");
    void list.refresh();
  }
  /** @type {Column<Delivery>[]} */
  const columns = [
    ["Member", ({ did, name }) => who(did, name), "wide"],
    ["Role", standing],
    ["Delivery", (member) => noted(reach(member), member.last_error && said(member.last_error))],
    ["Lag", lagOf],
    ["Last seen", lastSeen],
    [
      "Actions",
      (member) => rowButton("Details", `${member.name} ${short(member.did)}`, () => details(room, member, done)),
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Members",
    columns,
    load: pages(`/rooms/${room.id}/delivery`),
    empty: () => empty("No members yet", "They appear here when they join with an invite or are added."),
    liveUntil: signal,
  });
  const add = can("admit") && !room.closed && button("Add member", () => addMember(room, done));
  return [toolbar("Lag counts the entries that a member has yet to be sent.", add), list.node];
}
