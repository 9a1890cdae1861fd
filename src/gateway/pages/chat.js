// A member's view of the room: it follows the log, and hands what is verified to the parts that show it.

import { Composer } from "./composer.js";
import { button, element, explain, oneLine, part } from "./dom.js";
import { mentionsOf } from "./entries.js";
import { Outbox } from "./outbox.js";
import { People } from "./people.js";
import { Breach } from "./protocol/errors.js";
import { follow } from "./protocol/follow.js";
import { Cursor, readBefore } from "./protocol/log.js";
import { persist } from "./protocol/room.js";
import { forget, keep, recall } from "./storage.js";
import { Transcript } from "./transcript.js";

/** @import { Entry } from "./protocol/log.js" */
/** @import { Room } from "./protocol/room.js" */

/** How many entries are read on opening, and for each step back. */
const STRETCH = 200;

/** Resolves when there is nothing more to follow. @param {Room} room @param {number} lastSeq */
export async function openChat(room, lastSeq) {
  part("door").hidden = true;
  part("chat").hidden = false;
  const chat = new Chat(room);
  await chat.run(lastSeq).catch((error) => chat.fail(error));
}

class Chat {
  #isOver = false;
  #unread = { posts: 0, hasMention: false };
  #room;
  #people;
  #outbox;
  #composer;
  #transcript;

  /** @param {Room} room */
  constructor(room) {
    this.#room = room;
    this.#people = new People(room.me.did);
    this.#outbox = new Outbox(room);
    this.#composer = new Composer(this.#people, (post, edit) => {
      this.#outbox.add(post, edit);
      this.#transcript.scrollToEnd();
    });
    this.#transcript = new Transcript(this.#people, {
      reply: (post) => this.#composer.replyTo(post),
      erase: (post) => this.#attempt(() => this.#erase(post)),
    });
    part("own-did").textContent = room.me.did;
    part("earlier").onclick = () => this.#attempt(() => this.#showEarlier());
    part("leave").onclick = () => this.#attempt(async () => confirm("Leave this room?") && room.perform("leave"));
    part("toggle").onclick = () => (part("toggle").ariaExpanded = String(part("chat").classList.toggle("side-open")));
    document.addEventListener("visibilitychange", () => this.#countUnread([]));
  }

  /** @param {number} lastSeq */
  async run(lastSeq) {
    const room = this.#room;
    const remembered = await recall(`head:${room.did}`);
    if (remembered) await persist(() => new Cursor(room, remembered).read({ limit: 1 }));
    this.#people.reset(await room.members(), lastSeq);

    const cursor = new Cursor(room, Math.max(0, lastSeq - STRETCH));
    const start = cursor.seq;
    for await (const update of follow(cursor)) {
      if (this.#isOver) return;
      if (update.type === "live") this.#setState("live", "Live · verified");
      if (update.type === "reconnecting") this.#setState("waiting", "Reconnecting…", explain(update.cause));
      if (update.type === "ended") this.#end(update.reason);
      if (update.type !== "entries") continue;

      const [{ seq }] = update.entries;
      const previous = this.#transcript.last?.seq;
      if (previous === undefined) part("earlier").hidden = start === 0 || seq > start + 1;
      // Joins and leaves may be among entries that were pruned while the page was away.
      else if (seq > previous + 1) this.#people.reset(await room.members(), seq - 1);
      this.#show(update.entries);
      await keep(`head:${room.did}`, cursor.head);
    }
  }

  /** Stops for good, and says why. @param {unknown} error */
  fail(error) {
    const reload = () => location.reload();
    if (!(error instanceof Breach)) return this.#stop("failed", "Stopped", explain(error), button("Reload", reload));
    const advice = " Nothing that failed is shown, and this page has stopped. Tell the room's other members.";
    this.#stop("failed", "Not verified", explain(error) + advice);
    if (error.proof.length === 0) return;
    const proof = element("pre", "", JSON.stringify({ room: this.#room.did, heads: error.proof }, null, 2));
    const accept = button("Accept the log as it is now", () => forget(`head:${this.#room.did}`).then(reload));
    const hint = element("p", "", "A hub that was restored from a backup looks like this too.");
    part("banner").append(element("details", "", element("summary", "", "What the room signed"), proof, hint, accept));
  }

  /** @param {Entry[]} entries */
  #show(entries) {
    this.#people.learn(entries);
    this.#transcript.append(entries);
    this.#outbox.settle(entries);
    this.#composer.dropIfErased(this.#transcript.redacted);
    const role = this.#people.roles.get(this.#people.me);
    part("chat").classList.toggle("moderating", role === "admin" || role === "owner");
    const name = entries.findLast((entry) => entry.kind === "configured" && entry.changes.name)?.changes.name;
    if (name) part("room-name").textContent = oneLine(name);
    this.#countUnread(entries);
  }

  /** Counts in the tab's title what came while it was hidden. @param {Entry[]} entries */
  #countUnread(entries) {
    const posts = entries.filter((entry) => entry.kind === "post" && entry.from !== this.#people.me);
    this.#unread.posts += posts.length;
    this.#unread.hasMention ||= posts.some((post) => mentionsOf(post).includes(this.#people.me));
    if (!document.hidden) this.#unread = { posts: 0, hasMention: false };
    const count = this.#unread.posts > 0 ? `(${this.#unread.hasMention ? "@ " : ""}${this.#unread.posts}) ` : "";
    document.title = `${count}${part("room-name").textContent} · roomhub`;
  }

  async #showEarlier() {
    const { first, redacted } = this.#transcript;
    const entries = first ? await readBefore(this.#room, first, STRETCH, redacted) : [];
    // A second click, or a flood of new entries, may have moved the start meanwhile.
    if (first?.seq !== this.#transcript.first?.seq) return;
    part("earlier").hidden = entries.length < STRETCH || entries[0].seq === 1;
    this.#people.learn(entries);
    this.#transcript.prepend(entries);
  }

  /** @param {Entry} post */
  async #erase({ seq }) {
    if (!confirm("Erase this post for everyone? That cannot be undone.")) return;
    await this.#room.perform("redact", { seq });
    // A closed room is no longer followed, so the entry that says so may not come.
    this.#transcript.erase(seq);
  }

  /** @param {() => Promise<unknown>} action */
  async #attempt(action) {
    try {
      await action();
    } catch (error) {
      if (error instanceof Breach) return this.fail(error);
      part("mistake").textContent = explain(error);
      part("chat").classList.remove("side-open");
    }
  }

  /** @param {string} reason */
  #end(reason) {
    if (reason === "closed") return this.#stop("closed", "Closed · verified", "This room is closed.");
    if (reason === "gone") return this.#stop("out", "Ended", "This room has ended, and the hub has erased it.");
    const { kind, did, banned } = this.#transcript.last ?? /** @type {Partial<Entry>} */ ({});
    const departure = did === this.#people.me && kind;
    let words = "You are no longer a member of this room.";
    if (departure === "left") words = "You left this room.";
    if (departure === "removed") words = `You were removed ${banned ? "and banned " : ""}from this room.`;
    this.#stop("out", "Not a member", words);
  }

  /** @param {string} state @param {string} label @param {(Node | string)[]} banner */
  #stop(state, label, ...banner) {
    this.#isOver = true;
    this.#setState(state, label, ...banner);
    part("composer").hidden = part("leave").hidden = true;
  }

  /** @param {string} state @param {string} label @param {(Node | string)[]} banner */
  #setState(state, label, ...banner) {
    if (part("chat").dataset.state === state && banner.length === 0) return;
    part("chat").dataset.state = state;
    part("status").textContent = label;
    part("banner").replaceChildren(...banner);
  }
}
