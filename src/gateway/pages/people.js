// Who is in the room, and how a member is shown. Anyone may take any name, so the end of the key is always beside it.

import { element, oneLine, part } from "./dom.js";

/** @import { Entry } from "./protocol/log.js" */
/** @import { Member } from "./protocol/room.js" */

const KEY_TAIL = 8;
const MAX_LISTED = 200;
const ROLES = ["owner", "admin", "member"];

/** @param {string} did */
const tailOf = (did) => oneLine(did).slice(-KEY_TAIL);

/** What two names must have in common to count as one. @param {string} name */
export const folded = (name) =>
  name
    .normalize("NFKC")
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .toLowerCase();

export class People {
  /** The role of each current member. @type {Map<string, string>} */
  roles = new Map();
  /** Former members' too. @type {Map<string, string>} */
  #names = new Map();
  /** How many members bear each folded name. @type {Map<string, number>} */
  #bearers = new Map();
  /** The entries up to this one are reflected in the roster. */
  #asOf = 0;

  /** @param {string} me */
  constructor(me) {
    this.me = me;
  }

  /** @param {Member[]} members @param {number} asOf */
  reset(members, asOf) {
    this.#asOf = asOf;
    this.roles = new Map(members.map(({ did, role }) => [did, role]));
    for (const { did, name } of members) this.#names.set(did, oneLine(name));
    this.#show();
  }

  /** Takes in what entries say of members. Old ones only supply the names of those who have gone. */
  learn(/** @type {Entry[]} */ entries) {
    const changes = entries.filter(({ kind }) => ["joined", "profile", "role", "left", "removed"].includes(kind));
    const named = new Set(this.#names.keys());
    for (const { seq, kind, did, name, role } of changes) {
      const isNews = seq > this.#asOf;
      if (name !== undefined && (isNews || !named.has(did))) this.#names.set(did, oneLine(name));
      if (!isNews) continue;
      if (role) this.roles.set(did, role);
      if (kind === "left" || kind === "removed") this.roles.delete(did);
      this.#asOf = seq;
    }
    if (changes.length > 0) this.#show();
  }

  /** @param {string} did */
  nameOf(did) {
    return this.#names.get(did) ?? "";
  }

  /** What may follow an `@` to mean this member, ending with what means nobody else. @param {string} did */
  handlesOf(did) {
    const [name, key] = [this.nameOf(did), `#${tailOf(did)}`];
    // A name with `#` in it may be a copy of what tells another member apart.
    if (!folded(name) || folded(name).includes("#")) return [key];
    return this.#isShared(did) ? [name, key, name + key] : [name + key, key, name];
  }

  /** A member's name and key, which stays current when they are renamed. @param {string} did */
  label(did) {
    const label = element("span", "who");
    label.dataset.did = label.title = did;
    this.#fill(label);
    return label;
  }

  /** A disc whose colour comes from the key. @param {string} did */
  avatar(did) {
    const avatar = element("span", "avatar");
    avatar.dataset.did = did;
    avatar.ariaHidden = "true";
    const hue = [...tailOf(did)].reduce((sum, character) => (sum * 31 + character.charCodeAt(0)) % 360, 0);
    avatar.style.setProperty("--hue", String(hue));
    this.#fill(avatar);
    return avatar;
  }

  /** @param {string} did */
  #isShared(did) {
    const others = (this.#bearers.get(folded(this.nameOf(did))) ?? 0) - Number(this.roles.has(did));
    return others > 0 && this.nameOf(did) !== "";
  }

  /** @param {HTMLElement} shown */
  #fill(shown) {
    const did = shown.dataset.did ?? "";
    const [name, isShared] = [this.nameOf(did), this.#isShared(did)];
    const state = `${isShared} ${name}`;
    if (shown.dataset.state === state) return;
    shown.dataset.state = state;
    if (shown.className === "avatar") return shown.replaceChildren(name.match(/[\p{L}\p{N}]/u)?.[0] ?? "·");
    const key = element("span", isShared ? "key shared" : "key", tailOf(did));
    if (isShared) key.title = "Another member has this name. The key tells them apart.";
    shown.replaceChildren(...(name ? [element("bdi", "name", name), " "] : []), key);
  }

  #show() {
    this.#bearers.clear();
    for (const did of this.roles.keys()) {
      const name = folded(this.nameOf(did));
      this.#bearers.set(name, (this.#bearers.get(name) ?? 0) + 1);
    }
    const collator = new Intl.Collator();
    const sorted = [...this.roles].sort(
      ([did, role], [otherDid, otherRole]) =>
        ROLES.indexOf(role) - ROLES.indexOf(otherRole) || collator.compare(this.nameOf(did), this.nameOf(otherDid)),
    );
    const rows = sorted.slice(0, MAX_LISTED).map(([did, role]) => {
      const marks = [...(did === this.me ? ["you"] : []), ...(role === "member" ? [] : [role])];
      return element("li", "", this.avatar(did), this.label(did), element("span", "role", marks.join(", ")));
    });
    if (sorted.length > MAX_LISTED) rows.push(element("li", "role", `and ${sorted.length - MAX_LISTED} more`));
    part("roster").replaceChildren(...rows);
    for (const count of document.querySelectorAll(".count")) count.textContent = String(sorted.length);
    for (const shown of document.querySelectorAll("[data-did]")) this.#fill(/** @type {HTMLElement} */ (shown));
  }
}
