// The audit log: every change made through the admin API, and every read of messages.

import { moment, short, visible } from "../format.js";
import { isHubWide } from "../session.js";
import { h } from "../ui/dom.js";
import { filterBar } from "../ui/form.js";
import { pagedTable } from "../ui/table.js";
import { badge, code, empty, heading, noted, said } from "../ui/widgets.js";
import { tenantSuggestions } from "./tenants.js";

/** @import {AuditRecord, Visit} from "../types.js" */
/** @import {Column} from "../ui/table.js" */

/** The hub names an action by its method and route. @type {Record<string, string>} */
const ACTIONS = {
  "POST /v1/rooms": "Create a room",
  "PATCH /v1/rooms/{id}": "Change a room's settings",
  "DELETE /v1/rooms/{id}": "Delete a room",
  "POST /v1/rooms/{id}/close": "Close a room",
  "POST /v1/rooms/{id}/suspend": "Suspend a room",
  "POST /v1/rooms/{id}/resume": "Resume a room",
  "GET /v1/rooms/{id}/log": "Read messages",
  "GET /v1/rooms/{id}/export": "Export messages",
  "DELETE /v1/rooms/{id}/entries/{seq}": "Redact a post",
  "PUT /v1/rooms/{id}/members/{did}": "Add or change a member",
  "DELETE /v1/rooms/{id}/members/{did}": "Remove a member",
  "PUT /v1/rooms/{id}/members/{did}/mute": "Mute or unmute a member",
  "PUT /v1/rooms/{id}/bans/{did}": "Ban a key",
  "DELETE /v1/rooms/{id}/bans/{did}": "Lift a ban",
  "POST /v1/rooms/{id}/invites": "Create an invite",
  "DELETE /v1/rooms/{id}/invites/{invite}": "Revoke an invite",
  "POST /v1/rooms/{id}/requests/{did}/approve": "Approve a request",
  "POST /v1/rooms/{id}/requests/{did}/deny": "Deny a request",
  "GET /v1/rooms/{id}/flows": "Read flows",
  "GET /v1/rooms/{id}/memory": "Read memory",
  "PUT /v1/rooms/{id}/memory": "Write memory",
  "GET /v1/rooms/{id}/missions": "List missions",
  "POST /v1/rooms/{id}/missions": "Start a mission",
  "GET /v1/rooms/{id}/missions/{mission}": "Read a mission",
  "GET /v1/rooms/{id}/missions/{mission}/packages/{package}": "Read a package",
  "GET /v1/rooms/{id}/missions/{mission}/requests/{request}": "Read a mission's request",
  "POST /v1/rooms/{id}/missions/{mission}/requests/{request}/review": "Review a change of plan",
  "POST /v1/rooms/{id}/missions/{mission}/packages/{package}/intervention": "Intervene in a package",
  "POST /v1/rooms/{id}/missions/{mission}/packages/{package}/cancellation": "Cancel a package",
  "POST /v1/tenants": "Create a tenant",
  "PATCH /v1/tenants/{tenant}": "Change a tenant",
  "DELETE /v1/tenants/{tenant}": "Delete a tenant",
  "POST /v1/tokens": "Create a token",
  "DELETE /v1/tokens/{token}": "Revoke a token",
};

/** @param {AuditRecord} record */
function outcome({ status }) {
  if (!status) return badge("Unknown", "warn");
  return status < 400 ? badge("Done", "good") : badge(`${status < 500 ? "Refused" : "Failed"} ${status}`, "bad");
}

/**
 * A path with only the end of each room's and member's id, as elsewhere in the console.
 * @param {string} path
 */
const shortened = (path) => h("span", { title: visible(path) }, code(path.replace(/z6Mk\w{44}/g, (id) => `…${short(id)}`)));

/** @param {Visit} visit */
export function auditPage({ query }) {
  const tenants = isHubWide() && tenantSuggestions();
  const filters = filterBar(
    "/audit",
    query,
    {
      room: ["Room", { placeholder: "A room's id" }],
      tenant: tenants && ["Tenant", { placeholder: "All", list: tenants.id }],
    },
    () => list.restart(),
  );

  /** @type {Column<AuditRecord>[]} */
  const columns = [
    ["Action", ({ action, path }) => noted(ACTIONS[action] ?? action, shortened(path)), "wide"],
    ["Token", ({ token_name }) => said(token_name)],
    isHubWide() && ["Tenant", ({ tenant }) => tenant && said(tenant)],
    ["Room", ({ room }) => room && h("a", { href: `#/rooms/${room.replace("did:key:", "")}` }, code(short(room)))],
    ["Outcome", outcome],
    ["Time", ({ at }) => h("time", {}, moment(at))],
  ];
  const list = pagedTable({
    label: "Audit log",
    columns,
    load: filters.load,
    empty: () => empty(filters.isSet() ? "No record matches" : "Nothing has been recorded yet"),
  });
  return [heading("Audit", "Every change and every read of messages, newest first."), filters.node, list.node, tenants];
}
