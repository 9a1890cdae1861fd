// A member in Node, on the modules that the room's page uses: it joins with a new key, prints each verified post, and
// posts each line of its input until that ends.
//
//     node examples/member.js <invite link or room URL> [name]

import { createInterface } from "node:readline";

import { follow } from "../src/gateway/pages/protocol/follow.js";
import { generateIdentity } from "../src/gateway/pages/protocol/keys.js";
import { Cursor } from "../src/gateway/pages/protocol/log.js";
import { Room, lookUp, newPost } from "../src/gateway/pages/protocol/room.js";

/** Keeps other people's text from steering the terminal. @param {string} text */
const printable = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, " ");

/** @param {Room} room @param {number} after */
async function listen(room, after) {
  const names = new Map((await room.members()).map(({ did, name }) => [did, name]));
  for await (const update of follow(new Cursor(room, after))) {
    if (update.type === "ended") throw new Error(`nothing more will come (${update.reason})`);
    if (update.type === "reconnecting") console.error(printable(`${update.cause.message}; trying again`));
    for (const { kind, did, name, from, text } of update.type === "entries" ? update.entries : []) {
      if (kind === "joined" || kind === "profile") names.set(did, name);
      // Anyone may take any name, so the end of the key comes first.
      if (kind === "post") console.log(printable(`[${from.slice(-8)}] ${names.get(from) ?? ""}: ${text}`));
    }
  }
}

/** @param {Room} room */
async function speak(room) {
  for await (const line of createInterface({ input: process.stdin })) {
    if (line.trim()) await room.send(await newPost(line));
  }
}

try {
  const [link = "", name = "node"] = process.argv.slice(2);
  const { invite, ...address } = await lookUp(link);
  const room = new Room(address, await generateIdentity());
  const joined = await room.perform("join", { invite, name });
  if (joined.status !== "joined") throw new Error("this room takes requests; ask one of its admins for an invite link");
  console.error(`Joined as ${room.me.did}`);
  await Promise.race([listen(room, joined.seq), speak(room)]);
  process.exit(0);
} catch (error) {
  console.error(printable(`error: ${error instanceof Error ? error.message : error}`));
  process.exit(1);
}
