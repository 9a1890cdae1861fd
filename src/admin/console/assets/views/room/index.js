// One room: its heading, and the tab that the address names.

import { get, onStatus, withQuery } from "../../api.js";
import { count, short } from "../../format.js";
import { isHubWide } from "../../session.js";
import { h } from "../../ui/dom.js";
import { badge, empty, heading, muted, notice, row, said } from "../../ui/widgets.js";
import { nodeLink } from "../nodes.js";
import { bansTab, invitesTab, requestsTab } from "./access.js";
import { flowsTab } from "./flows.js";
import { logTab } from "./log.js";
import { membersTab } from "./members.js";
import { missionsTab } from "./missions.js";
import { settingsTab } from "./settings.js";
import { traceTab } from "./trace.js";

/** @import {Room, Visit} from "../../types.js" */
/** @import {Child} from "../../ui/dom.js" */
/** @import {Tone} from "../../ui/widgets.js" */

/** @type {[name: string, title: string, (room: Room, visit: Visit) => Child[] | Promise<Child[]>][]} */
const TABS = [
  ["members", "Members", membersTab],
  ["invites", "Invites", invitesTab],
  ["requests", "Requests", requestsTab],
  ["bans", "Bans", bansTab],
  ["log", "Log", logTab],
  ["flows", "Flows", flowsTab],
  ["missions", "Missions", missionsTab],
  ["trace", "Trace", traceTab],
  ["settings", "Settings", settingsTab],
];

/**
 * @param {Room} room
 * @returns {[string, Tone]}
 */
export function stateOf({ suspended, closed }) {
  if (suspended) return ["Suspended", "warn"];
  return closed ? ["Closed", "plain"] : ["Active", "good"];
}

/**
 * The policy, less the two axes whose usual value goes without saying.
 * @param {Room} room
 */
export const policyOf = ({ policy }) =>
  [policy.visibility, policy.join, policy.lifetime, policy.confidentiality]
    .filter((value) => value !== "persistent" && value !== "hub-trusted")
    .join(" · ");

/** @param {Visit} visit */
export async function roomPage(visit) {
  const [id, current = "members"] = visit.path;
  const back = h("a", { class: "back", href: "#/rooms" }, "All rooms");
  /** @type {Room | null} */
  const room = await get(`/rooms/${id}`).catch(onStatus([404], null));
  if (!room?.id)
    return [back, empty("There is no such room", "It may have been deleted, or belong to another tenant.")];

  const summary = row(
    badge(...stateOf(room)),
    muted(`${policyOf(room)} · ${count(room.members)} ${room.members === 1 ? "member" : "members"}`),
    isHubWide() &&
      muted("in tenant ", h("a", { href: withQuery("#/rooms", { tenant: room.tenant }) }, said(room.tenant))),
    room.node !== undefined &&
      (room.node === null ? muted("asleep, on no node") : muted("on node ", nodeLink(room.node))),
  );
  const links = TABS.map(([name, title]) =>
    h("a", { href: `#/rooms/${room.id}/${name}`, "aria-current": name === current && "page" }, title),
  );
  const tab = TABS.find(([name]) => name === current)?.[2];
  return [
    back,
    heading(
      room.name || short(room.id),
      h("div", { class: "summary" }, room.topic && h("p", {}, said(room.topic)), summary),
    ),
    room.suspended &&
      notice("warn", "This room is suspended. It serves no member until it is resumed, under Settings."),
    h("nav", { class: "tabs", "aria-label": "Room" }, ...links),
    ...(tab ? await tab(room, visit) : [empty("There is no such tab")]),
  ];
}
