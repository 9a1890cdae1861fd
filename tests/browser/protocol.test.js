// The page's protocol modules against a mock hub that holds the room's key, and so can sign any lie.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Refusal } from "../../src/gateway/pages/protocol/errors.js";
import { follow } from "../../src/gateway/pages/protocol/follow.js";
import * as keys from "../../src/gateway/pages/protocol/keys.js";
import { Cursor, readBefore } from "../../src/gateway/pages/protocol/log.js";
import { Room, bindingOf, envelope, newPost } from "../../src/gateway/pages/protocol/room.js";

/** @import { Identity, Json } from "../../src/gateway/pages/protocol/keys.js" */

const { canonical, generateIdentity, sha256, sign, utf8 } = keys;
const [host, me, other] = await Promise.all([generateIdentity(), generateIdentity(), generateIdentity()]);
const address = { origin: "http://hub.invalid", did: host.did };

/** A post from `me`. @param {string} text @param {Json} [fields] */
async function post(text, fields = {}, signer = me, to = host.did) {
  const signed = { kind: "post", at: 50_000, from: me.did, messageId: text, timestamp: 50, text, ...fields };
  return { ...signed, sig: await sign(signer, envelope({ ...signed, to })) };
}

/** The page of `log` after `after`. Entries marked `withheld` go as digests. @param {Json[]} log */
async function page(log, after = 0, signer = host) {
  const lines = log.map((entry, index) => JSON.stringify({ seq: index + 1, ...entry }));
  const digests = await Promise.all(lines.map((line) => sha256(utf8(line))));
  const hashes = [await sha256(utf8(host.did))];
  for (const digest of digests) hashes.push(await sha256(Uint8Array.fromHex(hashes.at(-1) + digest)));
  const head = { seq: log.length, hash: hashes[log.length] };
  const sig = await sign(signer, canonical({ ...head, room: host.did, typ: "roomhub/head/1" }));
  const entries = lines.map((line, index) => (log[index].withheld ? { digest: digests[index] } : line)).slice(after);
  return { room: host.did, prev: hashes[after], entries, head: { ...head, sig } };
}

/** A room that serves `log`, but for the entries before `firstSeq`. @param {Json[]} log */
function serving(log, firstSeq = 1) {
  const room = new Room(address, me);
  room.ask = async (_, { after }) => {
    if (after + 1 < firstSeq) throw new Refusal("history_pruned", "pruned", { first_seq: firstSeq });
    return page(log, after);
  };
  return room;
}

/** @param {Json} served */
const accept = (served) => new Cursor(serving([])).accept(served);
const [one, two, three] = await Promise.all([post("one"), post("two"), post("three")]);

test("a page must be signed by the room and hash to its head", async () => {
  const honest = await page([one, two]);
  assert.deepEqual((await accept(honest)).map(({ text }) => text), ["one", "two"]);
  await assert.rejects(accept(await page([one], 0, other)), /did not sign a page/);
  await assert.rejects(accept({ ...honest, entries: honest.entries.toReversed() }), /not those that the room signed/);
  await assert.rejects(accept({ ...honest, entries: honest.entries.slice(1) }), /not those that the room signed/);
  await assert.rejects(accept(await page([{ ...one, seq: 7 }])), /out of place/);
});

test("a page must follow on, unless it opens with the reader's own join", async () => {
  const joining = (/** @type {Identity} */ { did }) => page([one, { kind: "joined", did }], 1);
  assert.equal((await accept(await joining(me)))[0].seq, 2);
  await assert.rejects(accept(await joining(other)), /should start after entry 0/);

  const [seen, forked] = [await page([one, two]), await page([one, three], 2)];
  await assert.rejects(new Cursor(serving([]), seen.head).accept(forked), { proof: [seen.head, forked.head] });
});

test("a post must be its author's, for this room, with the meta that they signed", async () => {
  for (const forged of [{ ...one, text: "won" }, await post("one", {}, host), await post("one", {}, me, other.did)]) {
    await assert.rejects(accept(await page([forged])), /author of entry 1 did not sign/);
  }
  const reply = await post("yes", { meta: { replyTo: "one" }, contextId: await bindingOf({ replyTo: "one" }) });
  const entries = await accept(await page([reply, { ...one, meta: { auto: true } }]));
  assert.deepEqual(entries.map(({ metaBound }) => metaBound), [true, false]);
  for (const meta of [{ replyTo: "two" }, undefined]) {
    await assert.rejects(accept(await page([{ ...reply, meta }])), /metadata of entry 1/);
  }
});

test("a delegated key counts only while the root's record says so", async () => {
  const unset = ["rootNextHash", "opNextHash", "encPub", "encNextHash", "guardiansHash", "revokedOps", "ts"];
  const usual = { typ: "muretai/keystate/1", rootDid: me.did, rootKey: keys.keyOf(me.did), epoch: 1, opDid: other.did };
  const delegated = async (/** @type {Json} */ changes, signer = me) => {
    const nulls = Object.fromEntries(unset.map((name) => [name, null]));
    const record = { ...nulls, ...usual, notBefore: 50, notAfter: 50, ...changes };
    const keystate = { ...record, sig: await sign(signer, canonical(record)) };
    return accept(await page([await post("one", { keystate }, other)]));
  };
  assert.equal((await delegated({}))[0].from, me.did);
  await assert.rejects(delegated({}, other), /did not sign/);
  const faults = [{ notBefore: 51 }, { notAfter: 49 }, { revokedOps: [other.did] }, { rootKey: "00" }, { typ: "other" }];
  for (const changes of faults) await assert.rejects(delegated(changes), /did not sign/);
});

test("a key of small order, under which anyone can sign, signs nothing", async () => {
  const neutral = `01${"00".repeat(31)}`;
  const sig = Buffer.from(neutral + "00".repeat(32), "hex").toString("base64");
  assert.equal(await keys.verifies(keys.didOf(Uint8Array.fromHex(neutral)), "anything", sig), false);
});

test("a signature has one spelling", async () => {
  const sig = await sign(me, "text");
  const respelled = `${sig.slice(0, 85)}${String.fromCharCode(sig.charCodeAt(85) + 1)}==`;
  const verdicts = [sig, respelled, sig.slice(0, 86)].map((spelling) => keys.verifies(me.did, "text", spelling));
  assert.deepEqual(await Promise.all(verdicts), [true, false, false]);
});

test("a withheld post needs an entry that explains it", async () => {
  const kinds = async (/** @type {Json[]} */ log) => {
    const seen = [];
    for await (const update of follow(new Cursor(serving([...log, { kind: "closed" }])))) seen.push(update.type);
    return seen;
  };
  assert.deepEqual(await kinds([{ withheld: true }, { kind: "redacted", target: 1 }]), ["entries", "ended"]);
  await assert.rejects(kinds([{ withheld: true }, two]), /entry 1 is withheld/);
});

test("earlier entries must lead to those that are shown, and pruned ones are passed over", async () => {
  const known = (await accept(await page([one, two, three])))[2];
  const before = (/** @type {Room} */ room) => readBefore(room, known, 10, new Set());
  assert.deepEqual((await before(serving([one, two, three], 2))).map(({ seq }) => seq), [2]);
  await assert.rejects(before(serving([two, one, three])), /do not lead to entry 3/);

  const hiding = [{ withheld: true }, two];
  const [, shown] = await accept(await page(hiding));
  assert.equal((await readBefore(serving(hiding), shown, 10, new Set([1]))).length, 1);
  await assert.rejects(readBefore(serving(hiding), shown, 10, new Set()), /entry 1 is withheld/);
});

test("only the room's reply to this very request is an outcome", async (context) => {
  const passedOn = { from: host.did, to: me.did, messageId: "a member's post", text: '{"seq":1}', timestamp: 50 };
  const metadata = { ...passedOn, sig: await sign(host, envelope(passedOn)) };
  const result = { messageId: passedOn.messageId, parts: [{ text: passedOn.text }], metadata };
  context.mock.method(globalThis, "fetch", async () => Response.json({ result }));
  await assert.rejects(new Room(address, me).send(await newPost("hello")), /not the room's signed reply/);
});
