// The dialog that makes a room from a preset.

import { create } from "../api.js";
import { isHubWide } from "../session.js";
import { ask, reveal } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choiceField, grid, selectField, textField } from "../ui/form.js";
import { toast } from "../ui/widgets.js";
import { tenantField } from "./tenants.js";

/** @import {Room} from "../types.js" */

const PRESETS = {
  default: "Private, by invite, and kept.",
  temporary: "Erased when it ends or idles for a day.",
  secret: "Refuses posts that the hub could read.",
  public: "Listed, and anyone may join and read it all.",
};
const AS_PRESET = "as the preset";

/**
 * @param {string | undefined} suggestedTenant
 * @param {() => unknown} done
 */
export function newRoom(suggestedTenant, done) {
  const name = textField("Name", { required: true });
  const topic = textField("Topic", { placeholder: "Optional" });
  const tenant = isHubWide() && tenantField({ value: suggestedTenant, placeholder: "default" });
  const preset = choiceField("Preset", "radio", PRESETS, ["default"]);
  const join = selectField("Joining", [AS_PRESET, "invite", "request", "open"], AS_PRESET);
  const owner = textField("Owner's DID", {
    placeholder: "did:key:…",
    hint: "Leave it blank to get an invite for the owner.",
  });
  /** @type {Room} */
  let room;

  ask({
    title: "New room",
    body: [
      grid(name, tenant),
      topic.node,
      preset.node,
      h("details", {}, h("summary", {}, "More options"), grid(join, owner)),
    ],
    submit: "Create room",
    async run() {
      room = await create("/rooms", {
        name: name.value(),
        preset: preset.value()[0],
        topic: topic.value() || undefined,
        tenant: (tenant && tenant.value()) || undefined,
        owner: owner.value() || undefined,
        policy: join.value() === AS_PRESET ? undefined : { join: join.value() },
      });
    },
    done() {
      done();
      if (owner.value()) toast("The room is ready.");
      else
        reveal(
          "The room is ready",
          "Whoever joins with this link becomes its owner. It works once.",
          room.owner_invite,
        );
    },
  });
}
