// The audit log: every change made through the admin API, and every read of messages.

import { pages } from "../api.js";
import { moment, short } from "../format.js";
import { isHubWide } from "../session.js";
import { h } from "../ui/dom.js";
import { filterBar } from "../ui/form.js";
import { pagedTable } from "../ui/table.js";
import { badge, code, empty, heading, noted, said } from "../ui/widgets.js";
import { tenantSuggestions } from "./tenants.js";

/** @import {AuditRecord, Visit} from "../types.js" */
/** @import {Column} from "../ui/table.js" */

/** @param {AuditRecord} record */
function outcome({ status }) {
  if (!status) return badge("Unknown", "warn");
  return status < 400 ? badge("Done", "good") : badge(`${status < 500 ? "Refused" : "Failed"} ${status}`, "bad");
}

/** @param {Visit} visit */
export function auditPage({ query }) {
  const tenants = isHubWide() && tenantSuggestions();
  const filters = filterBar(query, {
    room: ["Room", { placeholder: "A room's id" }],
    tenant: tenants && ["Tenant", { placeholder: "All tenants", list: tenants.id }],
  }, () => list.restart());

  /** @type {Column<AuditRecord>[]} */
  const columns = [
    ["Action", ({ action, path }) => noted(said(action), code(path)), "wide"],
    ["Token", ({ token_name }) => said(token_name)],
    isHubWide() && ["Tenant", ({ tenant }) => tenant && said(tenant)],
    ["Room", ({ room }) => room && h("a", { href: `#/rooms/${encodeURIComponent(room)}` }, code(short(room)))],
    ["Outcome", outcome],
    ["Time", ({ at }) => h("time", {}, moment(at))],
  ];
  const list = pagedTable({
    label: "Audit log",
    columns,
    load: (cursor) => pages("/audit", filters.values())(cursor),
    empty: () => empty(Object.values(filters.values()).some(Boolean) ? "No record matches" : "Nothing has been recorded yet"),
  });
  return [heading("Audit", "Every change and every read of messages, newest first."), filters.node, list.node, tenants];
}
