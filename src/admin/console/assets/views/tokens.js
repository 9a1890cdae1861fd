// The admin API's tokens: listing, making and revoking them.

import { change, create, pages } from "../api.js";
import { TIME_UNITS } from "../format.js";
import { can, isHubWide, me } from "../session.js";
import { ask, reveal } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choiceField, grid, quantityField, textField } from "../ui/form.js";
import { pagedTable } from "../ui/table.js";
import { badge, button, code, empty, heading, muted, noted, row, rowButton, said, toast, when } from "../ui/widgets.js";
import { tenantField } from "./tenants.js";

/** @import {Scope, Token} from "../types.js" */
/** @import {Column} from "../ui/table.js" */

/** @type {[Scope, string][]} */
const SCOPES = [
  ["read", "See rooms, members, usage and the audit log. The console needs it."],
  ["write", "Make, change and delete things."],
  ["admit", "Add members, make invites and approve requests. Whoever is let in can read."],
  ["messages", "Read and export what members posted."],
];

/** @param {() => unknown} refresh */
function newToken(refresh) {
  const name = textField("Name", { required: true, hint: "The audit log shows it." });
  const tenant = isHubWide() && tenantField({ placeholder: "Whole hub", hint: "Blank reaches every tenant." });
  const scopes = choiceField("Scopes", "checkbox", Object.fromEntries(SCOPES.filter(([scope]) => can(scope))), [
    "read",
  ]);
  const lifetime = quantityField("Expires after", TIME_UNITS, null, {
    placeholder: me.expires_at ? "When your own does" : "Never",
  });
  /** @type {Token} */
  let made;
  ask({
    title: "New token",
    body: [grid(name, tenant), scopes.node, lifetime.node],
    submit: "Create token",
    async run() {
      made = await create("/tokens", {
        name: name.value(),
        tenant: (tenant ? tenant.value() : me.tenant) || undefined,
        scopes: scopes.value(),
        ttl_seconds: lifetime.value() ?? undefined,
      });
    },
    done() {
      refresh();
      reveal("The token is ready", "Sign in with it here, or send it as a bearer token.", made.token);
    },
  });
}

/**
 * @param {Token} token
 * @param {() => unknown} refresh
 */
function revoke({ id, name }, refresh) {
  ask({
    title: "Revoke this token?",
    body: [
      h("p", {}, said(name), " stops working at once, and so does every token that was made with it."),
      id === me.id && h("p", {}, "You are signed in with it."),
    ],
    submit: "Revoke",
    danger: true,
    run: () => change("DELETE", `/tokens/${id}`),
    done() {
      toast("The token is revoked.");
      refresh();
    },
  });
}

/** @param {Token} token */
function expiry({ expires_at }) {
  if (expires_at === null) return muted("Never");
  return expires_at < Date.now() ? badge("Expired", "bad") : when(expires_at);
}

export function tokensPage() {
  /** @type {Column<Token>[]} */
  const columns = [
    [
      "Token",
      ({ id, name }) => noted(row(said(name), id === me.id && badge("In use here", "accent")), code(id)),
      "wide",
    ],
    isHubWide() && ["Tenant", ({ tenant }) => (tenant === null ? muted("Whole hub") : said(tenant))],
    ["Scopes", ({ scopes }) => row(...scopes.map((scope) => badge(scope)))],
    ["Created", ({ created_at }) => when(created_at)],
    ["Expires", expiry],
    can("write") && [
      "Actions",
      (token) => rowButton("Revoke", token.name, () => revoke(token, list.refresh)),
      "actions",
    ],
  ];
  const list = pagedTable({
    label: "Tokens",
    columns,
    load: pages("/tokens"),
    empty: () =>
      empty(
        "No tokens yet",
        "Give each person and program one of their own. The hub's configured token is not listed.",
      ),
  });
  const add = can("write") && button("New token", () => newToken(list.restart), { class: "primary" });
  return [heading("Tokens", "Who may use the admin API and this console.", add), list.node];
}
