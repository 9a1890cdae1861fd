// What this browser keeps for this hub. It is in IndexedDB, which can hold a key that no script can export.

import { generateIdentity } from "./protocol/keys.js";

/** @import { Identity } from "./protocol/keys.js" */
/**
 * `head:<room>` is the last head that was verified, `asked:<room>` is set while a request to join waits, and
 * `invite:<hash of a link's path>` is the URL of the room that the link led to.
 * @typedef {"identity" | "name" | `${"head" | "asked" | "invite"}:${string}`} Key
 */

const STORE = "kept";

/** @type {Promise<IDBDatabase> | undefined} */
let opening;

/** @param {IDBTransactionMode} mode @param {(store: IDBObjectStore) => IDBRequest} act @returns {Promise<any>} */
async function transact(mode, act) {
  opening ??= new Promise((resolve, reject) => {
    const request = indexedDB.open("roomhub");
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  const transaction = (await opening).transaction(STORE, mode);
  const request = act(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @param {Key} key */
export const recall = (key) => transact("readonly", (store) => store.get(key));

/** @param {Key} key @param {unknown} value */
export const keep = (key, value) => transact("readwrite", (store) => store.put(value, key));

/** @param {Key} key */
export const forget = (key) => transact("readwrite", (store) => store.delete(key));

/** This browser's key, made at the first join. @returns {Promise<Identity>} */
export function ownIdentity() {
  // Two tabs that join at once must not each make one.
  return navigator.locks.request("identity", async () => {
    const kept = await recall("identity");
    if (kept) return kept;
    const made = await generateIdentity();
    await keep("identity", made);
    // Asks the browser not to clear the key when it is short of space. Joining need not wait for the answer.
    navigator.storage.persist().catch(() => {});
    return made;
  });
}
