// Tenants, each with what it uses of its quotas. A tenant's own token sees only that tenant.

import { change, create, get, pages, withQuery } from "../api.js";
import { BYTE_UNITS, bytes, count } from "../format.js";
import { can, isHubWide } from "../session.js";
import { ask, askTwice } from "../ui/dialog.js";
import { fill, h, newId } from "../ui/dom.js";
import { grid, numberField, quantityField, textField } from "../ui/form.js";
import { pagedTable } from "../ui/table.js";
import { button, code, empty, heading, muted, noted, row, rowButton, said, toast } from "../ui/widgets.js";

/** @import {List, Tenant, Usage} from "../types.js" */
/** @import {Options} from "../ui/form.js" */
/** @import {Column} from "../ui/table.js" */

/** The first thousand tenants' ids, for an input's `list`. */
export function tenantSuggestions() {
  const list = h("datalist", { id: newId() });
  get("/tenants", { limit: 1000 }).then(
    (/** @type {List<Tenant>} */ { items }) => fill(list, ...items.map(({ id }) => h("option", { value: id }))),
    // An id can still be typed.
    () => {},
  );
  return list;
}

/** @param {Options} options */
export function tenantField(options) {
  const suggestions = tenantSuggestions();
  const field = textField("Tenant", { ...options, list: suggestions.id });
  field.node.append(suggestions);
  return field;
}

/**
 * @param {number} used
 * @param {number | null} quota
 * @param {(value: number) => string} format
 */
function gauge(used, quota, format) {
  if (quota === null) return format(used);
  const meter = h("meter", {
    value: used,
    max: quota,
    low: quota * 0.8,
    high: quota * 0.99,
    optimum: 0,
    "aria-hidden": "true",
  });
  return h("div", { class: "gauge" }, h("span", {}, format(used), muted(` of ${format(quota)}`)), meter);
}

/**
 * @param {Tenant | null} tenant `null` makes one.
 * @param {() => unknown} refresh
 */
function edit(tenant, refresh) {
  const placeholder = "No limit";
  const id = textField("Id", { required: true, hint: "It cannot be changed later." });
  const name = textField("Name", { value: tenant?.name, placeholder: "Optional" });
  const quotas = {
    max_rooms: numberField("Rooms", { value: tenant?.quotas.max_rooms, placeholder }),
    max_members: numberField("Members, in all rooms", { value: tenant?.quotas.max_members, placeholder }),
    post_rate: numberField("Posts a second", { value: tenant?.quotas.post_rate, min: 1, placeholder }),
    max_bytes: quantityField("Storage", BYTE_UNITS, tenant?.quotas.max_bytes ?? null, { placeholder }),
  };
  ask({
    title: tenant ? `Edit tenant ${tenant.id}` : "New tenant",
    body: [grid(!tenant && id, name), h("h3", {}, "Quotas"), grid(...Object.values(quotas))],
    submit: tenant ? "Save" : "Create tenant",
    run() {
      const limits = Object.fromEntries(Object.entries(quotas).map(([key, field]) => [key, field.value()]));
      const body = { name: name.value() || tenant?.id, quotas: limits };
      return tenant ? change("PATCH", `/tenants/${tenant.id}`, body) : create("/tenants", { id: id.value(), ...body });
    },
    done() {
      toast("The tenant is saved.");
      refresh();
    },
  });
}

/**
 * @param {Tenant & Usage} tenant
 * @param {() => unknown} refresh
 */
function remove({ id, rooms }, refresh) {
  askTwice(id, {
    title: `Delete tenant ${id}?`,
    body: [
      h(
        "p",
        {},
        `This erases its tokens, its audit records and its rooms (${count(rooms)}), with every message. It cannot be undone.`,
      ),
    ],
    submit: "Delete tenant",
    run: () => change("DELETE", `/tenants/${id}`),
    done() {
      toast("The tenant is deleted.");
      refresh();
    },
  });
}

/** @param {string | null} cursor */
async function withUsage(cursor) {
  /** @type {List<Tenant>} */
  const { items, next } = await pages("/tenants", { limit: 20 })(cursor);
  return {
    next,
    items: await Promise.all(
      items.map(async (tenant) => ({ ...(await get(`/tenants/${tenant.id}/usage`)), ...tenant })),
    ),
  };
}

export function tenantsPage() {
  const mayChange = isHubWide() && can("write");
  const refresh = () => list.refresh();
  /** @type {Column<Tenant & Usage>[]} */
  const columns = [
    [
      "Tenant",
      ({ id, name }) => noted(h("a", { href: withQuery("#/rooms", { tenant: id }) }, said(name || id)), code(id)),
      "wide",
    ],
    ["Rooms", ({ rooms, quotas }) => gauge(rooms, quotas.max_rooms, count)],
    ["Members", ({ members, quotas }) => gauge(members, quotas.max_members, count)],
    ["Storage", ({ stored_bytes, quotas }) => gauge(stored_bytes, quotas.max_bytes, bytes)],
    [
      "Posts",
      ({ posts, quotas }) =>
        noted(count(posts), quotas.post_rate !== null && `up to ${count(quotas.post_rate)} a second`),
    ],
    mayChange && [
      "Actions",
      (tenant) =>
        row(
          tenant.id !== "default" && rowButton("Delete", tenant.id, () => remove(tenant, refresh)),
          rowButton("Edit", tenant.id, () => edit(tenant, refresh)),
        ),
      "actions",
    ],
  ];
  const list = pagedTable({ label: "Tenants", columns, load: withUsage, empty: () => empty("No tenants") });
  const add = mayChange && button("New tenant", () => edit(null, refresh), { class: "primary" });
  if (!isHubWide()) return [heading("Usage", "What your tenant uses of its quotas."), list.node];
  return [heading("Tenants", "Each room belongs to one. Quotas bound what its rooms use together.", add), list.node];
}
