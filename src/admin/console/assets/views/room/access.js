// Who may come in: a room's invites, requests to join, and bans.

import { change, create, pages } from "../../api.js";
import { TIME_UNITS, count, short } from "../../format.js";
import { can } from "../../session.js";
import { ask, reveal } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { grid, numberField, quantityField, selectField, textField } from "../../ui/form.js";
import { pagedTable } from "../../ui/table.js";
import { button, code, empty, row, rowButton, toast, toolbar, when, who } from "../../ui/widgets.js";
import { ROLES } from "./members.js";

/** @import {Invite, JoinRequest, Room, Visit} from "../../types.js" */
/** @import {Column} from "../../ui/table.js" */

const WEEK_SECONDS = 7 * 86_400;

/** @param {Room} room */
const mayChange = (room) => can("write") && !room.closed;
/** @param {Room} room */
const mayAdmit = (room) => can("admit") && !room.closed;

/**
 * @param {string} path
 * @param {() => unknown} refresh
 */
function newInvite(path, refresh) {
  const role = selectField("Role", ROLES, "member");
  const uses = numberField("Uses", { value: 1, min: 1, required: true });
  const lifetime = quantityField("Expires after", TIME_UNITS, WEEK_SECONDS, { required: true });
  /** @type {{link?: string}} */
  let made;
  ask({
    title: "New invite",
    body: [grid(role, uses), lifetime.node],
    submit: "Create invite",
    async run() {
      made = await create(path, { role: role.value(), uses: uses.value(), ttl_seconds: lifetime.value() });
    },
    done() {
      refresh();
      reveal("The invite is ready", `Whoever has this link can join as ${role.value()}.`, made.link);
    },
  });
}

/** @param {Room} room */
export function invitesTab(room) {
  const path = `/rooms/${room.id}/invites`;
  /** @param {Invite} invite */
  const revoke = ({ id }) =>
    ask({
      title: "Revoke this invite?",
      body: [h("p", {}, "Its link stops working. Those who joined with it stay.")],
      submit: "Revoke",
      danger: true,
      run: () => change("DELETE", `${path}/${id}`),
      done: list.refresh,
    });
  /** @type {Column<Invite>[]} */
  const columns = [
    ["Invite", ({ id }) => code(id), "wide"],
    ["Role", ({ role }) => role],
    ["Uses left", ({ uses }) => count(uses), "number"],
    ["Expires", ({ expires_at }) => when(expires_at * 1000)],
    ["Made by", ({ by }) => (by === "operator" ? by : who(by))],
    mayChange(room) && ["Actions", (invite) => rowButton("Revoke", invite.id, () => revoke(invite)), "actions"],
  ];
  const list = pagedTable({
    label: "Invites",
    columns,
    load: pages(path),
    empty: () => empty("No invite can be used now"),
  });
  const add = mayAdmit(room) && button("New invite", () => newInvite(path, list.refresh));
  return [toolbar("A link is shown only when its invite is made.", add), list.node];
}

/**
 * @param {Room} room
 * @param {Visit} visit
 */
export function requestsTab(room, { signal }) {
  const path = `/rooms/${room.id}/requests`;
  /**
   * @param {JoinRequest} request
   * @param {"Approve" | "Deny"} verdict
   */
  const decide = ({ did, name }, verdict) =>
    rowButton(verdict, `${name} ${short(did)}`, async () => {
      await change("POST", `${path}/${did}/${verdict.toLowerCase()}`);
      toast(verdict === "Approve" ? "They are now a member." : "The request is denied.");
      await list.refresh();
    });
  /** @type {Column<JoinRequest>[]} */
  const columns = [
    ["Who", ({ did, name }) => who(did, name), "wide"],
    ["Asked", ({ at }) => when(at)],
    (mayChange(room) || mayAdmit(room)) && [
      "Actions",
      (request) => row(mayChange(room) && decide(request, "Deny"), mayAdmit(room) && decide(request, "Approve")),
      "actions",
    ],
  ];
  const advice =
    room.policy.join !== "request" && "This room takes no requests. To change that, set Joining under Settings.";
  const list = pagedTable({
    label: "Requests",
    columns,
    load: pages(path),
    empty: () => empty("Nobody is waiting", advice),
    liveUntil: signal,
  });
  return [toolbar("Those who have asked to join."), list.node];
}

/** @param {Room} room */
export function bansTab(room) {
  const path = `/rooms/${room.id}/bans`;
  function ban() {
    const did = textField("DID", {
      required: true,
      placeholder: "did:key:…",
      hint: "If they are a member, they are removed.",
    });
    const run = () => change("PUT", `${path}/${encodeURIComponent(did.value())}`);
    ask({ title: "Ban someone", body: [did.node], submit: "Ban", danger: true, run, done: list.refresh });
  }
  /** @param {string} did */
  async function lift(did) {
    await change("DELETE", `${path}/${did}`);
    toast("The ban is lifted.");
    await list.refresh();
  }
  /** @type {Column<{did: string}>[]} */
  const columns = [
    ["DID", ({ did }) => code(did), "wide"],
    mayChange(room) && ["Actions", ({ did }) => rowButton("Lift ban", short(did), () => lift(did)), "actions"],
  ];
  const list = pagedTable({ label: "Bans", columns, load: pages(path), empty: () => empty("Nobody is banned") });
  return [
    toolbar("A banned key cannot join, even with an invite.", mayChange(room) && button("Ban someone", ban)),
    list.node,
  ];
}
