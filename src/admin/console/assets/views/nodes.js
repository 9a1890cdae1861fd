// The processes that serve the hub, each leading to the rooms that it owns.

import { get, withQuery } from "../api.js";
import { count } from "../format.js";
import { h } from "../ui/dom.js";
import { pagedTable } from "../ui/table.js";
import { badge, empty, heading, muted, noted, said, when } from "../ui/widgets.js";

/** @import {HubNode, Visit} from "../types.js" */
/** @import {Column} from "../ui/table.js" */
/** @import {Tone} from "../ui/widgets.js" */

/** @type {Record<HubNode["state"], [string, Tone]>} */
const STATES = {
  serving: ["Serving", "good"],
  leaving: ["Leaving", "warn"],
  isolated: ["Isolated", "bad"],
  cut_off: ["Cut off from NATS", "bad"],
  lapsed: ["Lease lapsed", "bad"],
  standby: ["Standby", "plain"],
  joining: ["Joining", "warn"],
};

/**
 * A link to a node's rooms.
 * @param {string} name
 */
export const nodeLink = (name) => h("a", { href: withQuery("#/rooms", { node: name }) }, said(name));

/** @param {HubNode} node */
function reach({ answered, reachable }) {
  if (answered) return muted("It answered");
  if (reachable === null) return muted("No NATS");
  return reachable ? "Reachable" : badge("Unreachable", "bad");
}

/** @param {Visit} visit */
export function nodesPage({ signal }) {
  /** @type {Column<HubNode>[]} */
  const columns = [
    ["Node", (node) => noted(nodeLink(node.name), node.id && `Lease ${node.id}`), "wide"],
    ["State", (node) => badge(...STATES[node.state])],
    ["Contact", reach],
    ["Rooms", (node) => count(node.rooms), "number"],
    ["Version", (node) => said(node.version)],
    ["Started", (node) => when(node.started_at)],
  ];
  const load = () => get("/nodes");
  const list = pagedTable({ label: "Nodes", columns, load, empty: () => empty("No nodes"), liveUntil: signal });
  const lead =
    "As the node that answered sees them. In a cluster, a room has an owner only while it is awake or has readers.";
  return [heading("Nodes", lead), list.node];
}
