// What the hub, or one tenant, is doing now. The hub keeps no history, so the charts begin when the page is opened.

import { get } from "../api.js";
import { count } from "../format.js";
import { me } from "../session.js";
import { chart } from "../ui/chart.js";
import { fill, h, poll } from "../ui/dom.js";
import { badge, heading, messageOf, notice } from "../ui/widgets.js";

/** @import {Counter, Gauge, Overview, Visit} from "../types.js" */

const POLL_MS = 2000;
const KEPT_MS = 5 * 60_000;

/** @type {[Gauge, string][]} */
const TILES = [
  ["rooms", "Rooms"],
  ["members", "Members"],
  ["awake_rooms", "Awake rooms"],
  ["connections", "Connections"],
  ["nodes", "Nodes"],
];

/** @type {[Counter | Gauge, title: string, unit: string, tone: string][]} */
const CHARTS = [
  ["posts_total", "Posts", "a second", "accent"],
  ["deliveries_total", "Deliveries", "a second", "good"],
  ["refusals_total", "Refusals", "a second", "bad"],
  ["connections", "Connections", "open", "accent"],
  ["lagging_readers", "Lagging readers", "behind", "warn"],
  ["push_backlog", "Push backlog", "waiting", "warn"],
];

/** Kept while other pages are visited, for as long as the same token is in use. */
let kept = { token: "", samples: /** @type {Overview[]} */ ([]) };

async function sample() {
  /** @type {Overview} */
  const now = await get("/overview");
  // A tenant is told none of the hub's totals, but its usage counts its own posts.
  if (me.tenant !== null) now.posts_total = (await get(`/tenants/${me.tenant}/usage`)).posts;
  const earlier = kept.token === me.id ? kept.samples.filter(({ at }) => at < now.at && at > now.at - KEPT_MS) : [];
  kept = { token: me.id, samples: [...earlier, now] };
  return now;
}

/**
 * A gauge's values, or a counter's growth a second.
 * @param {Counter | Gauge} key
 */
function series(key) {
  return kept.samples.flatMap(({ at, nodes, [key]: value }, index) => {
    if (value === null) return [];
    if (!key.endsWith("_total")) return [{ at, value }];
    const before = kept.samples[index - 1];
    const growth = value - (before?.[key] ?? Infinity);
    // A sum of counters falls when a node restarts, and jumps when one is counted in again.
    return before?.nodes === nodes && growth >= 0 ? [{ at, value: (growth * 1000) / (at - before.at) }] : [];
  });
}

/** @param {Visit} visit */
export async function overviewPage({ signal }) {
  const first = await sample();
  const [status, problem, tiles] = [h("span"), h("div", { class: "problem" }), h("dl", { class: "tiles" })];
  const charts = CHARTS.filter(([key]) => first[key] !== null).map(([key, ...looks]) => ({ key, ...chart(...looks) }));

  /** @param {Overview} now */
  function draw(now) {
    fill(status, badge("Live", "good"));
    fill(problem);
    fill(
      tiles,
      ...TILES.map(([key, title]) => {
        const value = now[key];
        return value !== null && h("div", { class: "card" }, h("dt", {}, title), h("dd", {}, count(value)));
      }),
    );
    for (const { key, draw } of charts) draw(series(key));
  }

  /** @param {unknown} error */
  function interrupted(error) {
    fill(status, badge("Not live", "bad"));
    if (!problem.firstChild) fill(problem, notice("bad", `${messageOf(error)} The console keeps trying.`));
  }

  draw(first);
  void poll(POLL_MS, signal, () => sample().then(draw, interrupted));
  const lead = me.tenant === null ? "All tenants on this hub." : `The rooms of tenant ${me.tenant}.`;
  return [
    heading("Overview", lead, status),
    problem,
    tiles,
    h("div", { class: "charts" }, ...charts.map(({ node }) => node)),
  ];
}
