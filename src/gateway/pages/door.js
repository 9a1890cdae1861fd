// Where each page starts: a member goes straight into the room, and anyone else is shown the way in.

import { openChat } from "./chat.js";
import { explain, part } from "./dom.js";
import { isRefusal, sleep } from "./protocol/errors.js";
import { mayMend } from "./protocol/follow.js";
import { generateIdentity, sha256, utf8 } from "./protocol/keys.js";
import { Room } from "./protocol/room.js";
import { forget, keep, ownIdentity, recall } from "./storage.js";

const MAX_NAME_BYTES = 128;
const ASK_AGAIN_MS = 2000;

const { room: did = "", invite } = part("door").dataset;
const address = { origin: location.origin, did };
let isWaiting = false;
let isInside = false;

/** @param {string} text */
function say(text, isProblem = false) {
  Object.assign(part("notice"), { textContent: text, className: isProblem ? "problem" : "" });
}

/** @returns {Promise<`invite:${string}`>} */
const inviteKey = async () => `invite:${await sha256(utf8(location.pathname.toLowerCase().replace(/\/$/, "")))}`;

/** Why this browser cannot take part, if it cannot. */
async function obstacle() {
  if (!isSecureContext) {
    return (
      "This page came over plain HTTP, where a browser does not offer the cryptography (WebCrypto) that a member's " +
      "key needs. Ask the hub's operator for an https:// link, or join from a terminal."
    );
  }
  if (!("fromHex" in Uint8Array) || !(await generateIdentity().catch(() => null))) {
    return "This browser cannot make an Ed25519 key. Update it, or join from a terminal.";
  }
  const blocked = "This browser does not let the page keep a key. Allow site data for this address, and reload.";
  return recall("identity").then(
    () => undefined,
    () => blocked,
  );
}

/** The number of the log's last entry, or nothing for someone who is not a member. @param {Room} room */
async function knock(room) {
  for (;;) {
    try {
      return await room.lastSeq();
    } catch (error) {
      if (isRefusal(error, "not_a_member")) return undefined;
      if (!mayMend(error)) throw error;
      say(`${explain(error)} Trying again…`, true);
      await sleep(ASK_AGAIN_MS);
    }
  }
}

/** Opens the room if this browser is a member, and tells whether it is. @param {Room} room */
async function enter(room) {
  const lastSeq = await knock(room);
  if (lastSeq === undefined || isInside) return isInside;
  isInside = true;
  await forget(`asked:${did}`);
  if (invite) await keep(await inviteKey(), room.url);
  // The link is a secret, and no way back once it is spent.
  history.replaceState(null, "", room.url);
  await openChat(room, lastSeq);
  return true;
}

/** @param {Room} room */
async function awaitApproval(room) {
  if (isWaiting) return;
  isWaiting = true;
  do {
    say("You have asked to join. The room opens here once an admin approves; if they decline, nothing is sent.");
    await sleep(ASK_AGAIN_MS);
  } while (!(await enter(room)));
}

/** @param {HTMLInputElement} nameField */
async function join(nameField) {
  const name = nameField.value.trim().toWellFormed();
  if (!name) return say("Give a name for the others to see.", true);
  if (utf8(name).length > MAX_NAME_BYTES) return say(`Shorten the name to ${MAX_NAME_BYTES} bytes.`, true);
  say("Joining…");
  const room = new Room(address, await ownIdentity());
  await keep("name", name);
  await room.perform("join", { invite, name }, (cause) => say(`${explain(cause)} Trying again…`, true));
  if (await enter(room)) return;
  await keep(`asked:${did}`, true);
  awaitApproval(room).catch(fail);
}

/** @param {HTMLElement} form */
async function offer(form) {
  const nameField = /** @type {HTMLInputElement} */ (part("name"));
  const submit = /** @type {HTMLButtonElement} */ (part("join-button"));
  nameField.value = (await recall("name")) ?? "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    await join(nameField).catch(fail);
    submit.disabled = false;
  };
  form.hidden = false;
  nameField.focus();
}

/** @param {unknown} error */
function fail(error) {
  isWaiting = false;
  say(explain(error), true);
}

async function start() {
  const problem = await obstacle();
  if (problem) return say(problem, true);
  const identity = await recall("identity");
  const room = identity && new Room(address, identity);
  if (room && (await enter(room))) return;
  say("");
  const form = document.getElementById("join");
  if (form) await offer(form);
  if (room && (await recall(`asked:${did}`))) await awaitApproval(room);
}

/** People come back by the link that they were sent, which is spent by then. */
async function followSpentInvite() {
  const url = isSecureContext && (await recall(await inviteKey()).catch(() => undefined));
  if (url) location.replace(url);
}

await (did ? start().catch(fail) : followSpentInvite());
