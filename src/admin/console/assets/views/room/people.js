// Members' names, for pages whose data has only DIDs.

import { get } from "../../api.js";
import { who } from "../../ui/widgets.js";

/** @import {List, Room} from "../../types.js" */

/**
 * The names of a room's first thousand members, and a function that shows a DID with its name.
 * @param {Room} room
 */
export async function peopleOf(room) {
  /** @type {List<{did: string, name: string}>} */
  const members = await get(`/rooms/${room.id}/members`, { limit: 1000 });
  const names = new Map(members.items.map(({ did, name }) => [did, name]));
  return { names, person: (did = "") => who(did, names.get(did)) };
}
