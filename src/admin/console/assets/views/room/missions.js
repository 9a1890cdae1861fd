// A room's missions, and one mission's tree with what waits for a person.

import { change, get, onStatus, pages } from "../../api.js";
import { count } from "../../format.js";
import { can } from "../../session.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { textField } from "../../ui/form.js";
import { pagedTable } from "../../ui/table.js";
import { badge, button, card, code, empty, facts, muted, needsScope, noted } from "../../ui/widgets.js";
import { row, rowButton, said, toolbar, when } from "../../ui/widgets.js";
import { peopleOf } from "./people.js";

/** @import {Mission, MissionSummary, Package, Room, Visit, WorkRequest} from "../../types.js" */
/** @import {Child} from "../../ui/dom.js" */
/** @import {Column} from "../../ui/table.js" */
/** @import {Tone} from "../../ui/widgets.js" */

/**
 * @typedef {object} Scene
 * @property {Mission} mission
 * @property {(did: string) => Child} person
 * @property {(label: keyof typeof ACTS, id: string) => Child} act A button, if the token and the room allow it.
 */

/** @type {Record<string, Tone>} */
const TONES = {
  active: "accent",
  working: "accent",
  completed: "good",
  resolved: "good",
  intervention: "warn",
  needs_review: "warn",
  failed: "bad",
  rejected: "bad",
};

/** @type {Record<string, string>} */
const CAUSES = {
  lapsed: "Its lease lapsed, and the work may have had side effects.",
  released: "Its holder handed it back, and the work may have had side effects.",
  unsafe: "Its holder wants to resume, and the work may have had side effects.",
  unproven: "Its holder wants to resume, and cannot show that their workspace is unchanged.",
  exhausted: "Too many claims have come to nothing.",
};

/** What each button does: its call, where `*` is the id, with its body and a word of warning. */
const ACTS = /** @type {const} */ ({
  Approve: ["requests/*/review", { approve: true }, "The plan changes for the whole mission."],
  Reject: ["requests/*/review", { approve: false }, "The plan stays, and the request gets no answer."],
  "Let resume": ["packages/*/intervention", { action: "resume" }, "Its holder goes on, without proof."],
  Release: ["packages/*/intervention", { action: "release" }, "It is taken from its holder, and anyone may start over."],
  Stop: ["packages/*/cancellation", {}, "It is cancelled, with all that it asked for."],
});

/** @param {string} status */
const statusBadge = (status) => badge(status.replace("_", " "), TONES[status]);

/** @param {unknown} value */
const words = (value) => value !== null && said(typeof value === "string" ? value : JSON.stringify(value));

/** @param {Record<string, unknown>} plan */
const planFacts = (plan) => facts(Object.entries(plan).map(([part, value]) => [part.replace("_", " "), words(value)]));

/** @param {{kind: string | null, key: string | null}} asked */
const askedFor = ({ kind, key }) => (kind && key !== null ? row(muted(kind), said(key)) : "The mission itself");

/**
 * @param {Scene} scene
 * @param {Mission["attention"][number]} item
 */
function waiting({ mission, person, act }, { needs, id }) {
  const request = mission.requests.find((request) => request.id === id);
  const work = mission.packages.find((work) => work.id === id);
  if (request) {
    const changes = Object.entries(request.plan ?? {}).filter(
      ([part, value]) => JSON.stringify(value) !== JSON.stringify(mission.plan[part]),
    );
    return [
      row(person(request.by), "would change the plan, asking for", askedFor(request)),
      planFacts(Object.fromEntries(changes)),
      row(act("Approve", id), act("Reject", id)),
    ];
  }
  if (!work) return [];
  const isStaffing = needs === "staff";
  const why = isStaffing
    ? said(`No member's profile fits${work.capabilities.length ? `: ${work.capabilities.join(", ")}` : ""}.`)
    : CAUSES[work.cause ?? ""];
  return [
    noted(row(code(id), askedFor(work), work.holder && person(work.holder)), why),
    row(!isStaffing && act("Let resume", id), !isStaffing && act("Release", id), act("Stop", id)),
  ];
}

/**
 * A request that has no package of its own.
 * @param {WorkRequest} request
 */
const leaf = (request) =>
  h("li", {}, row(askedFor(request), statusBadge(request.status), request.via && muted(`from ${request.via}`)));

/**
 * @param {Scene} scene
 * @param {Package} work
 * @returns {HTMLElement}
 */
function branch(scene, work) {
  const { mission, person, act } = scene;
  const below = mission.requests
    .filter(({ source }) => source === work.id)
    .map((request) => {
      const child = mission.packages.find((other) => other.request === request.id);
      return child ? branch(scene, child) : leaf(request);
    });
  const line = row(
    code(work.id),
    askedFor(work),
    statusBadge(work.status),
    work.holder && person(work.holder),
    work.lease_until !== null && muted("lease ends ", when(work.lease_until * 1000)),
    ["working", "waiting"].includes(work.status) && act("Release", work.id),
  );
  return h("li", {}, noted(line, work.note && said(work.note)), below.length > 0 && h("ul", { class: "tree" }, ...below));
}

/**
 * @param {Room} room
 * @param {string} id
 * @param {Visit} visit
 */
async function missionPage(room, id, { reload }) {
  const path = `/rooms/${room.id}/missions/${encodeURIComponent(id)}`;
  /** @type {Mission | null} */
  const mission = await get(path).catch(onStatus([404], null));
  const root = mission?.packages[0];
  if (!mission || !root) return [empty("There is no such mission")];

  /** @type {Scene["act"]} */
  function act(label, subject) {
    const [call, body, warning] = ACTS[label];
    const confirm = () => {
      const note = textField("Note", { hint: "Members see it." });
      const run = () => change("POST", `${path}/${call.replace("*", subject)}`, { ...body, note: note.value() || null });
      ask({ title: `${label}?`, body: [h("p", {}, warning), note.node], submit: label, run, done: reload });
    };
    return can("write") && !room.closed && rowButton(label, subject, confirm);
  }
  const scene = { mission, person: (await peopleOf(room)).person, act };
  const items = mission.attention.map((item) => h("div", { class: "waiting stack" }, ...waiting(scene, item)));
  return [
    toolbar(`Mission ${mission.id}`, mission.status === "active" && act("Stop", root.id), button("Refresh", reload)),
    items.length > 0 && card("Waiting for a person", ...items),
    card("Packages", h("ul", { class: "tree", "aria-label": "Packages" }, branch(scene, root))),
    card("Plan", planFacts(mission.plan)),
  ];
}

/**
 * @param {Room} room
 * @param {Visit} visit
 */
export async function missionsTab(room, visit) {
  if (!can("messages")) return [needsScope("messages")];
  const [, , id] = visit.path;
  if (id) return missionPage(room, id, visit);
  /** @type {Column<MissionSummary>[]} */
  const columns = [
    [
      "Objective",
      ({ id, objective }) => noted(h("a", { href: `#/rooms/${room.id}/missions/${id}` }, said(objective)), id),
      "wide",
    ],
    ["Status", ({ status, attention }) => row(statusBadge(status), attention > 0 && badge("needs a person", "warn"))],
    ["Packages done", ({ completed, packages }) => `${count(completed)} of ${count(packages)}`, "number"],
    ["Created", ({ created_at }) => when(created_at)],
  ];
  const list = pagedTable({
    label: "Missions",
    columns,
    load: pages(`/rooms/${room.id}/missions`),
    empty: () => empty("This room has no mission"),
  });
  return [toolbar("Work that members hand each other through the room.", button("Refresh", list.refresh)), list.node];
}
