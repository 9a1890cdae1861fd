-- Runs on both stores: SQLite keeps a BYTEA as a blob. Times are epoch milliseconds unless a comment says otherwise.
-- In TEXT, U+0000 is written \0 and a backslash is doubled, because Postgres cannot store U+0000.

-- One row: which master key this store's secrets are sealed under. Each sealed value refers to it, so a hub that still
-- runs with a key that has been rotated away cannot store another.
CREATE TABLE hub (
    singleton     BIGINT PRIMARY KEY CHECK (singleton = 1),
    master_key_id TEXT NOT NULL UNIQUE
);

CREATE TABLE tenants (
    tenant       TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    max_rooms    BIGINT,
    max_members  BIGINT,
    post_rate    BIGINT,
    max_bytes    BIGINT,
    created_at   BIGINT NOT NULL,
    erased_posts BIGINT NOT NULL DEFAULT 0, -- the posts of its rooms that are gone, which still count for billing
    deleting     BOOLEAN NOT NULL DEFAULT FALSE
);

CREATE TABLE rooms (
    room              BIGINT PRIMARY KEY, -- grows with the time of creation
    did               TEXT NOT NULL UNIQUE,
    tenant            TEXT NOT NULL REFERENCES tenants,
    key_id            TEXT NOT NULL REFERENCES hub (master_key_id) DEFERRABLE INITIALLY DEFERRED,
    sealed_seed       BYTEA NOT NULL,
    created_at        BIGINT NOT NULL,
    lifetime          TEXT NOT NULL,
    confidentiality   TEXT NOT NULL,
    visibility        TEXT NOT NULL,
    join_policy       TEXT NOT NULL,
    history           TEXT NOT NULL,
    name              TEXT NOT NULL,
    topic             TEXT,
    search            TEXT NOT NULL, -- name and topic in lower case
    ttl_seconds       BIGINT,
    retention_seconds BIGINT,
    limits            TEXT NOT NULL, -- JSON: the limits that differ from the hub's
    member_count      BIGINT NOT NULL,
    first_seq         BIGINT NOT NULL, -- the first entry that is not pruned
    pruned_bytes      BIGINT NOT NULL, -- the size of those before it
    suspended         BOOLEAN NOT NULL,
    closed_at         BIGINT,
    wake_at           BIGINT, -- no deadline of the room is earlier
    owes_pushes       BOOLEAN NOT NULL,
    unfinished_flows  TEXT NOT NULL, -- JSON: how many there are, and the sum of their numbers
    leases            BIGINT NOT NULL, -- of an ephemeral room: how many of its missions' leases are running
    memory_bytes      BIGINT NOT NULL,
    work_bytes        BIGINT NOT NULL -- what its unfinished flows and missions count as
);
CREATE INDEX rooms_by_tenant ON rooms (tenant, room);
CREATE INDEX rooms_listed ON rooms (room) WHERE visibility = 'public' AND closed_at IS NULL;
CREATE INDEX rooms_due ON rooms (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX rooms_owing ON rooms (room) WHERE owes_pushes;

-- The log. Its primary key stops two owners of a room from both committing. The row before rooms.first_seq stays,
-- without its content, as the chain's anchor.
CREATE TABLE entries (
    room       BIGINT NOT NULL,
    seq        BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    bytes      BIGINT NOT NULL, -- the size of the log up to and including this entry
    posts      BIGINT NOT NULL, -- and how many of those entries are posts
    hash       BYTEA NOT NULL,
    receipt    BYTEA, -- of a post: hashes of its messageId and its content, to recognise a repeat
    loop_guard BYTEA, -- the loop guard's count after this entry, unless it is zero
    digest     BYTEA, -- in place of the line, once that is redacted
    line       BYTEA,
    PRIMARY KEY (room, seq)
);

CREATE TABLE members (
    room         BIGINT NOT NULL,
    did          TEXT NOT NULL,
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    capabilities TEXT NOT NULL, -- a JSON list
    joined_seq   BIGINT NOT NULL,
    context_id   TEXT,
    PRIMARY KEY (room, did)
);

CREATE TABLE requests (
    room         BIGINT NOT NULL,
    did          TEXT NOT NULL,
    name         TEXT NOT NULL,
    at           BIGINT NOT NULL,
    context_id   TEXT,
    key_id       TEXT NOT NULL REFERENCES hub (master_key_id) DEFERRABLE INITIALLY DEFERRED,
    sealed_route BYTEA,
    PRIMARY KEY (room, did)
);

CREATE TABLE invites (
    room       BIGINT NOT NULL,
    id         TEXT NOT NULL,
    code_hash  BYTEA NOT NULL UNIQUE,
    role       TEXT NOT NULL,
    uses       BIGINT NOT NULL, -- still left
    expires_at BIGINT NOT NULL, -- epoch seconds
    made_by    TEXT NOT NULL,
    PRIMARY KEY (room, id)
);
CREATE INDEX invites_expiring ON invites (expires_at);

-- Bans and mutes, which outlast membership.
CREATE TABLE sanctions (
    room        BIGINT NOT NULL,
    did         TEXT NOT NULL,
    banned      BOOLEAN NOT NULL,
    muted_until BIGINT NOT NULL,
    PRIMARY KEY (room, did)
);

-- Where a member-only room's MLS group stands.
CREATE TABLE mls_groups (
    room       BIGINT PRIMARY KEY,
    founder    TEXT NOT NULL,
    commit_seq BIGINT NOT NULL, -- the last commit
    barrier    BIGINT NOT NULL, -- that or a later departure: what a sender must have read
    departed   TEXT NOT NULL -- a JSON list: the members who have gone since that commit
);

-- What lets someone enter such a group: `snapshot`, `offer <did>` and `welcome <did>`. None of it holds a usable key.
CREATE TABLE mls_files (
    room       BIGINT NOT NULL,
    name       TEXT NOT NULL,
    commit_seq BIGINT NOT NULL, -- the commit that it came with
    size       BIGINT NOT NULL,
    data       BYTEA NOT NULL,
    PRIMARY KEY (room, name)
);

-- A route outlasts its membership until the removal has been pushed.
CREATE TABLE routes (
    room         BIGINT NOT NULL,
    did          TEXT NOT NULL,
    key_id       TEXT NOT NULL REFERENCES hub (master_key_id) DEFERRABLE INITIALLY DEFERRED,
    sealed_route BYTEA NOT NULL,
    joined_seq   BIGINT NOT NULL,
    context_id   TEXT,
    pushed_seq   BIGINT NOT NULL,
    health       TEXT NOT NULL, -- JSON: whether it is proven or paused, and its last error
    PRIMARY KEY (room, did)
);

-- Ten minutes' memory of operations, and of posts whose entries were erased sooner.
CREATE TABLE receipts (
    room    BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    receipt BYTEA NOT NULL,
    outcome TEXT,
    seq     BIGINT,
    hash    BYTEA,
    PRIMARY KEY (room, receipt, at)
);
CREATE INDEX receipts_expiring ON receipts (at);

-- A flow goes by the number of its proposal's entry. What its turns say stays in their entries.
CREATE TABLE flows (
    room   BIGINT NOT NULL,
    flow   BIGINT NOT NULL,
    status TEXT NOT NULL,
    due_at BIGINT, -- a deadline that has not been reported
    ended  BIGINT, -- the entry that ended it
    record TEXT NOT NULL, -- JSON
    PRIMARY KEY (room, flow)
);
CREATE INDEX flows_due ON flows (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX flows_ended ON flows (room, ended) WHERE ended IS NOT NULL;

CREATE TABLE turns (
    room    BIGINT NOT NULL,
    seq     BIGINT NOT NULL,
    flow    BIGINT NOT NULL,
    number  BIGINT NOT NULL, -- within its flow, from 1
    id_hash BYTEA NOT NULL, -- of its messageId
    record  TEXT NOT NULL, -- JSON
    PRIMARY KEY (room, seq)
);
CREATE INDEX turns_by_flow ON turns (room, flow, number);
CREATE INDEX turns_by_id ON turns (room, id_hash);

-- A mission goes by the number of its first entry.
CREATE TABLE missions (
    room    BIGINT NOT NULL,
    mission BIGINT NOT NULL,
    status  TEXT NOT NULL,
    due_at  BIGINT, -- when its next lease lapses
    ended   BIGINT, -- the entry that ended it
    summary TEXT NOT NULL, -- JSON
    attempt BYTEA, -- lets the operator's repeated call find the mission that it made
    PRIMARY KEY (room, mission)
);
CREATE INDEX missions_due ON missions (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX missions_ended ON missions (room, ended, mission);

CREATE TABLE mission_parts (
    room    BIGINT NOT NULL,
    mission BIGINT NOT NULL,
    kind    TEXT NOT NULL, -- charter, package or request
    place   BIGINT NOT NULL, -- among those of its kind, from 0
    record  TEXT NOT NULL, -- JSON
    PRIMARY KEY (room, mission, kind, place)
);

CREATE TABLE memory (
    room   BIGINT NOT NULL,
    name   TEXT NOT NULL, -- its key
    record TEXT NOT NULL, -- JSON: the value, its version and who set it
    PRIMARY KEY (room, name)
);

CREATE TABLE keystates (
    did    TEXT PRIMARY KEY,
    epoch  BIGINT NOT NULL,
    record TEXT NOT NULL
);

-- Rooms that are gone, and whose other rows are still being deleted.
CREATE TABLE erasures (
    room BIGINT PRIMARY KEY
);

CREATE TABLE tokens (
    id          TEXT PRIMARY KEY,
    secret_hash BYTEA NOT NULL UNIQUE,
    name        TEXT NOT NULL,
    tenant      TEXT REFERENCES tenants, -- NULL: the whole hub
    scopes      TEXT NOT NULL, -- a JSON list
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    made_by     TEXT REFERENCES tokens DEFERRABLE INITIALLY DEFERRED -- NULL: the token in the hub's settings
);
CREATE INDEX tokens_by_maker ON tokens (made_by);

CREATE TABLE audit (
    id         BIGINT PRIMARY KEY, -- grows with time
    at         BIGINT NOT NULL,
    token      TEXT NOT NULL,
    token_name TEXT NOT NULL,
    tenant     TEXT,
    room       TEXT, -- its DID
    action     TEXT NOT NULL,
    path       TEXT NOT NULL,
    status     BIGINT
);
CREATE INDEX audit_by_tenant ON audit (tenant, id);
CREATE INDEX audit_by_room ON audit (room, id);

CREATE TABLE idempotency_keys (
    id      BYTEA PRIMARY KEY,
    at      BIGINT NOT NULL,
    tenant  TEXT,
    attempt BYTEA NOT NULL -- sealed under the caller's token and key, not under the master key
);
CREATE INDEX idempotency_keys_expiring ON idempotency_keys (at);
