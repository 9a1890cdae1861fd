// A room's addresses, its settings and limits, and the actions that suspend, close or delete it.

import { change, withQuery } from "../../api.js";
import { TIME_UNITS, moment } from "../../format.js";
import { can } from "../../session.js";
import { ask, askTwice } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { form, grid, numberField, quantityField, selectField, textField } from "../../ui/form.js";
import { button, card, copyable, facts, noted, said, toast } from "../../ui/widgets.js";

/** @import {Room, Visit} from "../../types.js" */
/** @import {Field} from "../../ui/form.js" */

/** @type {[key: string, label: string, hint: string][]} */
const LIMITS = [
  ["post_rate", "Post rate", "A second, for each member. 0 is no limit."],
  ["post_burst", "Post burst", "At once, for each member."],
  ["open_post_rate", "Open room's post rate", "A second, all members together. 0 is no limit."],
  ["join_rate", "Join rate", "A second, without an invite. 0 is no limit."],
  ["max_members", "Most members", ""],
  ["max_requests", "Most waiting requests", ""],
  ["loop_limit", "Loop limit", "Automatic posts that answer each other. 0 is no limit."],
];

/**
 * @param {Room} room
 * @param {() => void} reload
 */
function settingsForm(room, reload) {
  /** @type {Record<string, Field<unknown>>} */
  const general = {
    name: textField("Name", { value: room.name, required: true }),
    topic: textField("Topic", { value: room.topic }),
    visibility: selectField("Visibility", ["private", "public"], room.policy.visibility, "The hub lists public rooms."),
    join: selectField("Joining", ["invite", "request", "open"], room.policy.join, "An invite works with all three."),
    history: selectField("History", ["joined", "all"], room.history, "How far back a member may read."),
    retention_seconds: quantityField("Keep entries for", TIME_UNITS, room.retention_seconds, {
      placeholder: "Ever",
      hint: "Older entries are erased.",
    }),
  };
  if (room.policy.lifetime === "ephemeral") {
    general.ttl_seconds = quantityField("End when idle for", TIME_UNITS, room.ttl_seconds, { required: true });
  }
  const limits = Object.fromEntries(
    LIMITS.map(([key, label, hint]) => [
      key,
      numberField(label, { value: room.limits[key], placeholder: "The hub's setting", hint }),
    ]),
  );
  const fields = Object.entries({ ...general, ...limits }).map(([key, { value }]) => ({ key, value, shown: value() }));

  // Only what was edited is sent, so that an owner's change in the meantime is kept.
  async function run() {
    const edited = fields.filter(({ value, shown }) => value() !== shown);
    if (!edited.length) return toast("Nothing has changed.");
    await change(
      "PATCH",
      `/rooms/${room.id}`,
      Object.fromEntries(edited.map(({ key, value }) => [key, value() === "" ? null : value()])),
    );
    toast("The settings are saved.");
    reload();
  }

  const body = [grid(...Object.values(general)), h("h3", {}, "Limits"), grid(...Object.values(limits))];
  if (can("write") && !room.closed) return form({ body, submit: "Save settings", run });
  return h("fieldset", { class: "stack", disabled: true }, ...body);
}

/**
 * @param {Room} room
 * @param {() => void} reload
 */
function lifecycle(room, reload) {
  const path = `/rooms/${room.id}`;
  /**
   * @param {string} verb
   * @param {string} meaning
   * @param {(parts: Parameters<typeof ask>[0]) => void} confirm
   * @param {Partial<Parameters<typeof ask>[0]>} [unusual]
   */
  function action(verb, meaning, confirm, unusual) {
    const open = () =>
      confirm({
        title: `${verb} this room?`,
        body: [h("p", {}, h("strong", {}, said(room.name))), h("p", {}, meaning)],
        submit: verb,
        run: () => change("POST", `${path}/${verb.toLowerCase()}`),
        done: reload,
        ...unusual,
      });
    return h(
      "div",
      { class: "toolbar" },
      noted(verb, meaning),
      button(`${verb} room`, open, { class: confirm !== ask && "danger" }),
    );
  }

  const afterClosing = room.policy.lifetime === "ephemeral" ? "It is then erased." : "They can still read it.";
  return [
    room.suspended
      ? action("Resume", "Members can post and read again.", ask)
      : !room.closed &&
        action("Suspend", "Members can neither post nor read until you resume it. Nothing is lost.", ask),
    !room.closed &&
      action("Close", `Members are told, and can never post again. ${afterClosing}`, (parts) =>
        askTwice("close", parts),
      ),
    action(
      "Delete",
      "Its key and every message are erased for good. Members are not told.",
      (parts) => askTwice("delete", parts),
      {
        run: () => change("DELETE", path),
        done() {
          toast("The room is deleted.");
          location.replace("#/rooms");
        },
      },
    ),
  ];
}

/**
 * @param {Room} room
 * @param {Visit} visit
 */
export function settingsTab(room, { reload }) {
  const about = facts([
    ["URL", copyable(room.url)],
    ["DID", copyable(room.did)],
    ["Lifetime", room.policy.lifetime],
    ["Confidentiality", room.policy.confidentiality],
    ["Created", moment(room.created_at)],
    ["Audit", h("a", { href: withQuery("#/audit", { room: room.id }) }, "What operators did to this room")],
  ]);
  return [
    card("About", about),
    card("Settings", settingsForm(room, reload)),
    can("write") && card("Stop the room", ...lifecycle(room, reload)),
  ];
}
