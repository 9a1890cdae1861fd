// The list of rooms, which the hub searches and pages.

import { count, short } from "../format.js";
import { can, isHubWide } from "../session.js";
import { h } from "../ui/dom.js";
import { filterBar } from "../ui/form.js";
import { pagedTable } from "../ui/table.js";
import { badge, button, empty, heading, muted, noted, said, when } from "../ui/widgets.js";
import { newRoom } from "./new-room.js";
import { policyOf, stateOf } from "./room/index.js";
import { tenantSuggestions } from "./tenants.js";

/** @import {Room, Visit} from "../types.js" */
/** @import {Column} from "../ui/table.js" */

/** @param {Visit} visit */
export function roomsPage({ query }) {
  const tenants = isHubWide() && tenantSuggestions();
  const filters = filterBar(
    "/rooms",
    query,
    {
      q: ["Search", { placeholder: "Name, topic or id" }],
      tenant: tenants && ["Tenant", { placeholder: "All", list: tenants.id }],
      node: isHubWide() && ["Node", { placeholder: "Any" }],
    },
    () => list.restart(),
  );

  /** @type {Column<Room>[]} */
  const columns = [
    [
      "Room",
      (room) =>
        noted(
          h("a", { href: `#/rooms/${room.id}` }, said(room.name || short(room.id))),
          room.topic && said(room.topic),
        ),
      "wide",
    ],
    isHubWide() && ["Tenant", (room) => said(room.tenant)],
    ["Policy", (room) => muted(policyOf(room))],
    ["State", (room) => badge(...stateOf(room))],
    ["Members", (room) => count(room.members), "number"],
    ["Created", (room) => when(room.created_at)],
  ];
  const list = pagedTable({
    label: "Rooms",
    columns,
    load: filters.load,
    empty: () =>
      filters.isSet()
        ? empty("No room matches", "Try fewer letters, or clear the filters.")
        : empty("No rooms yet", can("write") && "Choose New room to make the first, and get a link for its owner."),
  });

  const add =
    can("write") && button("New room", () => newRoom(filters.values().tenant, list.restart), { class: "primary" });
  return [heading("Rooms", "Newest first.", add), filters.node, list.node, tenants];
}
