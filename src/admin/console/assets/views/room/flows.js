// A room's flows, newest first. Each read goes into the audit log, so the page never refreshes by itself.

import { pages } from "../../api.js";
import { count } from "../../format.js";
import { can } from "../../session.js";
import { show } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { pagedTable, table } from "../../ui/table.js";
import { badge, button, code, empty, facts, muted, needsScope, noted } from "../../ui/widgets.js";
import { row, rowButton, said, toolbar, when } from "../../ui/widgets.js";
import { peopleOf } from "./people.js";

/** @import {Flow, Room, Turn} from "../../types.js" */
/** @import {Child} from "../../ui/dom.js" */
/** @import {Column} from "../../ui/table.js" */

/** @param {unknown} value */
const shown = (value) => value !== null && code(JSON.stringify(value));

/** @param {Flow} flow */
const statusOf = ({ status }) =>
  badge(status, status === "completed" ? "good" : status === "cancelled" ? "plain" : "accent");

/** @param {Flow} flow */
const deadlineOf = ({ due, timed_out, on_timeout }) =>
  due !== null && row(when(due * 1000), timed_out && badge(on_timeout === "escalate" ? "escalated" : "missed", "warn"));

/**
 * @param {Flow} flow
 * @param {(did: string) => Child} person
 */
function details(flow, person) {
  /** @type {Column<Turn>[]} */
  const columns = [
    ["Entry", ({ seq }) => String(seq), "number"],
    ["Turn", ({ type }) => type],
    ["By", ({ by }) => person(by)],
    ["Metadata", ({ bound }) => (bound ? badge("signed", "good") : badge("the host's word"))],
  ];
  void show("Flow", (close) => [
    facts([
      ["Id", code(flow.id)],
      ["Goal", flow.goal && said(flow.goal)],
      ["Status", statusOf(flow)],
      ["Options", shown(flow.options)],
      ["Choice", shown(flow.choice)],
      ["Delivered", shown(flow.delivered)],
      ["Deadline", deadlineOf(flow)],
    ]),
    table("Turns", columns, flow.turns),
    flow.turn_count > flow.turns.length && muted(`The first ${flow.turns.length} of ${count(flow.turn_count)} turns.`),
    h("div", { class: "row end" }, button("Close", close)),
  ]);
}

/** @param {Room} room */
export async function flowsTab(room) {
  if (!can("messages")) return [needsScope("messages")];
  const { person } = await peopleOf(room);
  /** @type {Column<Flow>[]} */
  const columns = [
    ["Goal", ({ id, goal }) => noted(goal ? said(goal) : muted("None given"), code(id)), "wide"],
    ["Status", statusOf],
    ["Latest offer by", ({ offered_by }) => person(offered_by)],
    ["Deadline", deadlineOf],
    ["Turns", ({ turn_count }) => count(turn_count), "number"],
    ["Actions", (flow) => rowButton("Details", flow.id, () => details(flow, person)), "actions"],
  ];
  const list = pagedTable({
    label: "Flows",
    columns,
    load: pages(`/rooms/${room.id}/flows`),
    empty: () => empty("Nobody has proposed anything"),
  });
  return [toolbar("What members have proposed, and how far it has come.", button("Refresh", list.refresh)), list.node];
}
