// Identities, signatures and the one spelling of signed JSON, on WebCrypto alone, so a browser and Node both run it.

const DID_PREFIX = "did:key:z";
const DID_SHAPE = /^did:key:z[1-9A-HJ-NP-Za-km-z]{47}$/;
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const ED25519_CODEC = "ed01";
/** 64 bytes in base64, with the unused bits zero: no other spelling is a signature. */
const SIGNATURE_SHAPE = /^[A-Za-z0-9+/]{85}[AQgw]==$/;

const FIELD = 2n ** 255n - 19n;
const ORDER_8_Y = 2707385501144840649318225287225658788936804267575313519463743609750303402022n;
/** WebCrypto may accept these points, under which anyone can sign. */
const SMALL_ORDER_YS = [0n, 1n, FIELD - 1n, ORDER_8_Y, FIELD - ORDER_8_Y];

const KEYSTATE_TYPE = "muretai/keystate/1";
const KEYSTATE_FIELDS = [
  ...["typ", "rootDid", "epoch", "rootKey", "rootNextHash", "opDid", "opNextHash", "encPub", "encNextHash"],
  ...["guardiansHash", "revokedOps", "notBefore", "notAfter", "ts"],
];

/** @typedef {{did: string, privateKey: CryptoKey}} Identity */
/** @typedef {Record<string, any>} Json */

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);

/** In hex. @param {BufferSource} bytes */
export const sha256 = async (bytes) => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex();

/** @type {(left: string, right: string) => number} */
export const byUtf16Unit = (left, right) => Number(left > right) - Number(left < right);

/** @type {(left: string, right: string) => number} */
const byCodePoint = (left, right) => byUtf16Unit(utf8(left).toHex(), utf8(right).toHex());

/**
 * The JSON that is signed. With `byUtf16Unit` as the order of keys, it is RFC 8785.
 * @param {any} value
 * @returns {string}
 */
export function canonical(value, order = byCodePoint) {
  if (Array.isArray(value)) return `[${value.map((item) => canonical(item, order)).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value ?? null);
  const keys = Object.keys(value).sort(order);
  return `{${keys.map((key) => `${JSON.stringify(key)}:${canonical(value[key], order)}`).join(",")}}`;
}

/**
 * A new key that can sign but cannot be exported.
 * @returns {Promise<Identity>}
 */
export async function generateIdentity() {
  const pair = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]));
  const publicKey = new Uint8Array(await crypto.subtle.exportKey("raw", pair.publicKey));
  return { did: didOf(publicKey), privateKey: pair.privateKey };
}

/** @param {Uint8Array} publicKey */
export function didOf(publicKey) {
  let digits = "";
  for (let rest = BigInt(`0x${ED25519_CODEC}${publicKey.toHex()}`); rest > 0n; rest /= 58n) {
    digits = BASE58[Number(rest % 58n)] + digits;
  }
  return DID_PREFIX + digits;
}

/** @param {Identity} identity @param {string} text */
export async function sign(identity, text) {
  const signature = await crypto.subtle.sign("Ed25519", identity.privateKey, utf8(text));
  return new Uint8Array(signature).toBase64();
}

/** The public key in hex, if this is an Ed25519 DID. @param {unknown} did */
export function keyOf(did) {
  if (typeof did !== "string" || !DID_SHAPE.test(did)) return undefined;
  const digits = [...did.slice(DID_PREFIX.length)];
  const hex = digits.reduce((number, digit) => number * 58n + BigInt(BASE58.indexOf(digit)), 0n).toString(16);
  return hex.length === 68 && hex.startsWith(ED25519_CODEC) ? hex.slice(ED25519_CODEC.length) : undefined;
}

/** @param {Uint8Array} point */
function hasSmallOrder(point) {
  const y = BigInt.asUintN(255, BigInt(`0x${point.toReversed().toHex()}`));
  return SMALL_ORDER_YS.includes(y % FIELD);
}

/** Whether `did` signed `text`. @param {unknown} did @param {string} text @param {unknown} sig */
export async function verifies(did, text, sig) {
  const keyHex = keyOf(did);
  if (!keyHex || typeof sig !== "string" || !SIGNATURE_SHAPE.test(sig)) return false;
  const [point, signature] = [Uint8Array.fromHex(keyHex), Uint8Array.fromBase64(sig)];
  if (hasSmallOrder(point) || hasSmallOrder(signature.subarray(0, 32))) return false;
  const key = await crypto.subtle.importKey("raw", point, "Ed25519", false, ["verify"]).catch(() => null);
  return key !== null && crypto.subtle.verify("Ed25519", key, signature, utf8(text));
}

/** Whether `did` signed all the other fields of a record in its `sig`. @param {unknown} did @param {Json} record */
export function verifiesRecord(did, { sig, ...fields }) {
  return verifies(did, canonical(fields), sig);
}

/**
 * The key that a keystate record lets sign for `root` at `time`, in epoch seconds.
 * @param {string} root @param {Json} record @param {number} time
 * @returns {Promise<string | undefined>}
 */
export async function delegateOf(root, record, time) {
  const names = "encPubPqHash" in record ? [...KEYSTATE_FIELDS, "encPubPqHash"] : KEYSTATE_FIELDS;
  const signed = canonical(Object.fromEntries(names.map((name) => [name, record[name]])));
  const namesRoot = record.typ === KEYSTATE_TYPE && record.rootDid === root && record.rootKey === keyOf(root);
  const isInForce = (record.notBefore ?? time) <= time && time <= (record.notAfter ?? time);
  const isRevoked = Array.isArray(record.revokedOps) && record.revokedOps.includes(record.opDid);
  return namesRoot && isInForce && !isRevoked && (await verifies(root, signed, record.sig)) ? record.opDid : undefined;
}
