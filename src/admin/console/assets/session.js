// Who is signed in, and what their token allows. The hub enforces it; the console only leaves out what would be refused.

import { get } from "./api.js";

/** @import {Me, Scope} from "./types.js" */

/** @type {Me} */
export let me = { id: "", name: "", tenant: null, scopes: [], expires_at: null };

/** Asks the hub about the token that is kept. */
export async function identify() {
  me = await get("/me");
}

/** @param {Scope} scope */
export const can = (scope) => me.scopes.includes(scope);

export const isHubWide = () => me.tenant === null;
