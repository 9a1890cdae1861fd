// A sentence for each entry about a flow, the room's memory or a mission.

import { element, oneLine } from "./dom.js";

/** @import { People } from "./people.js" */
/** @import { Entry } from "./protocol/log.js" */

const MAX_QUOTED = 200;
/** What the one who acts does to a package, by the type of the step. */
const VERBS = new Map([
  ["claimed", "claimed"],
  ["renewed", "renewed the lease on"],
  ["resumed", "resumed"],
  ["cleared", "allowed work to go on in"],
  ["completed", "completed"],
  ["failed", "gave up on"],
  ["cancelled", "cancelled"],
]);

/** @param {unknown} text */
const quoted = (text) => element("bdi", "", `“${oneLine(String(text).slice(0, MAX_QUOTED))}”`);

/** @param {Entry} event @param {People} people @returns {(Node | string)[] | undefined} */
export function workSentence(event, people) {
  const by = () => (event.by === "operator" ? "The operator" : people.label(event.by));
  switch (event.kind) {
    case "timeout":
      return ["The flow ", quoted(event.flow), ` was still ${event.status} at its deadline`];
    case "memory":
      return [by(), " set ", quoted(event.key), " in the room's memory"];
    case "mission":
      return [`Mission ${event.mission}: `, ...step(event.step ?? {}, by)];
    default:
      return undefined;
  }
}

/** @param {Entry["step"]} taken @param {() => Node | string} by @returns {(Node | string)[]} */
function step(taken, by) {
  const verb = VERBS.get(taken.type);
  if (verb) return [by(), ` ${verb} package ${taken.package}`];
  switch (taken.type) {
    case "created":
      return [by(), " started it, to ", quoted(taken.plan?.objective)];
    case "requested": {
      const review = taken.request?.status === "needs_review" ? ", which waits for an admin's review" : "";
      return [by(), ` asked for ${taken.request?.kind} `, quoted(taken.request?.key), review];
    }
    case "reviewed":
      return [by(), taken.approved ? " approved a change of plan" : " rejected a change of plan"];
    case "resolved":
      return [`a request was answered via ${taken.via}`];
    case "offered":
      return [`package ${taken.package} can be claimed${taken.unstaffed ? ", but no member's profile fits" : ""}`];
    case "stopped":
      return [`package ${taken.package} waits for an admin (${taken.cause})`];
    default:
      return ["a step of a newer kind"];
  }
}
