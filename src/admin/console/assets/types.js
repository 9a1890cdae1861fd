// The admin API's answers, as far as the console reads them. Only the type checker loads this file.

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} List
 */

/**
 * @typedef {"read" | "write" | "admit" | "messages"} Scope
 * @typedef {{id: string, name: string, tenant: string | null, scopes: Scope[], expires_at: number | null}} Me
 * @typedef {Me & {created_at: number, token?: string}} Token
 * @typedef {Record<"max_rooms" | "max_members" | "post_rate" | "max_bytes", number | null>} Quotas
 * @typedef {{id: string, name: string, quotas: Quotas, created_at: number}} Tenant
 * @typedef {{rooms: number, members: number, stored_bytes: number, posts: number}} Usage
 */

/**
 * @typedef {object} Room
 * @property {string} id
 * @property {string} did
 * @property {string} url
 * @property {string} name
 * @property {string | null} topic
 * @property {string} tenant
 * @property {Record<"visibility" | "lifetime" | "join" | "confidentiality", string>} policy
 * @property {string} history
 * @property {number} members
 * @property {boolean} closed
 * @property {boolean} suspended
 * @property {number} created_at
 * @property {number} first_seq
 * @property {number} last_seq
 * @property {number | null} ttl_seconds
 * @property {number | null} retention_seconds
 * @property {Record<string, number | null>} limits
 * @property {string | null} [node]
 * @property {string} [owner_invite]
 */

/**
 * @typedef {object} HubNode
 * @property {string | null} id
 * @property {string} name
 * @property {string} version
 * @property {number} started_at
 * @property {"serving" | "leaving" | "isolated" | "cut_off" | "lapsed" | "standby" | "joining"} state
 * @property {boolean | null} reachable
 * @property {boolean} answered
 * @property {number} rooms
 */

/**
 * @typedef {object} Route
 * @property {string} origin
 * @property {boolean} sealed
 * @property {"unproven" | "active" | "failing" | "paused"} state
 * @property {number | null} failing_since
 * @property {number} skipped
 */

/**
 * @typedef {object} Delivery
 * @property {string} did
 * @property {string} name
 * @property {string} role
 * @property {boolean} connected
 * @property {number | null} cursor
 * @property {number | null} lag
 * @property {number | null} last_seen_at
 * @property {string | null} last_error
 * @property {number | null} muted_until Epoch seconds.
 * @property {Route | null} route
 */

/**
 * @typedef {{id: string, role: string, uses: number, expires_at: number, by: string}} Invite
 * @typedef {{did: string, name: string, at: number}} JoinRequest
 * @typedef {{entries: (string | {digest: string})[], head: {seq: number}}} Page
 */

/**
 * @typedef {object} Entry Which fields it has depends on its `kind`.
 * @property {number} seq
 * @property {string} kind
 * @property {number} [at]
 * @property {string} [from]
 * @property {string} [messageId]
 * @property {string} [text]
 * @property {string} [did]
 * @property {string} [by]
 * @property {string} [name]
 * @property {string} [role]
 * @property {boolean} [banned]
 * @property {number} [until]
 * @property {number} [target]
 * @property {object} [changes]
 * @property {string} [flow]
 * @property {string} [key]
 * @property {string} [mission]
 * @property {{type: string, package?: string}} [step]
 */

/**
 * @typedef {{seq: number, by: string, type: string, bound: boolean}} Turn
 * @typedef {object} Flow
 * @property {string} id
 * @property {string} status
 * @property {string | null} goal
 * @property {string} offered_by
 * @property {unknown} options
 * @property {unknown} choice
 * @property {unknown} delivered
 * @property {number | null} due
 * @property {string | null} on_timeout
 * @property {boolean} timed_out
 * @property {number} turn_count
 * @property {Turn[]} turns
 */

/**
 * @typedef {Record<"id" | "status" | "objective", string> &
 *   Record<"created_at" | "packages" | "completed" | "attention", number>} MissionSummary
 * @typedef {Record<"id" | "status", string> & {capabilities: string[], lease_until: number | null} &
 *   Record<"request" | "kind" | "key" | "holder" | "cause" | "note", string | null>} Package
 * @typedef {Record<"id" | "status" | "source" | "by" | "kind" | "key", string> &
 *   {via: string | null, plan?: Record<string, unknown>}} WorkRequest
 * @typedef {object} Mission
 * @property {string} id
 * @property {string} status
 * @property {Record<string, unknown>} plan
 * @property {{needs: string, id: string}[]} attention
 * @property {Package[]} packages
 * @property {WorkRequest[]} requests
 */

/**
 * @typedef {Pick<Delivery, "did" | "name" | "connected" | "cursor" | "last_error"> & {state: string}} Recipient
 * @typedef {{at: number, from: string | null, reason: string, detail: string}} Refusal
 */

/**
 * @typedef {object} Trace
 * @property {"stored" | "refused" | "unknown"} status
 * @property {number | null} seq
 * @property {number | null} at
 * @property {string | null} from
 * @property {Refusal[]} refusals
 * @property {List<Recipient>} members
 */

/**
 * @typedef {object} AuditRecord
 * @property {number} at
 * @property {string} token_name
 * @property {string | null} tenant
 * @property {string | null} room
 * @property {string} action
 * @property {string} path
 * @property {number | null} status
 */

/**
 * @typedef {"rooms" | "members" | "nodes" | "awake_rooms" | "connections" | "lagging_readers" | "push_backlog"} Gauge
 * @typedef {"posts_total" | "deliveries_total" | "refusals_total"} Counter
 * @typedef {{at: number} & Record<Gauge | Counter, number | null>} Overview
 */

/**
 * @typedef {object} Visit One stay on a page of the console.
 * @property {string[]} path The address's segments after the section's own.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the page is left.
 * @property {() => void} reload Draws the page afresh.
 */

export {};
