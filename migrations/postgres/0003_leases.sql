-- Which processes serve this database, and which of them owns each room. Backups leave both tables out.

-- A row is a lease. A process that loses one takes the next under a new number, so a number never comes back.
CREATE TABLE nodes (
    node       BIGINT PRIMARY KEY, -- grows with time
    name       TEXT NOT NULL,
    home       TEXT, -- names its data directory
    clustered  BOOLEAN NOT NULL, -- without NATS a node owns every room, so it must be the only one
    version    TEXT NOT NULL,
    state      TEXT NOT NULL, -- serving, isolated (from the other nodes), cut_off (from NATS) or leaving
    started_at BIGINT NOT NULL,
    expires_at TIMESTAMPTZ NOT NULL
);

-- In a cluster, the rooms that are awake or have readers.
CREATE TABLE owners (
    room  BIGINT PRIMARY KEY REFERENCES rooms ON DELETE CASCADE,
    node  BIGINT NOT NULL REFERENCES nodes ON DELETE CASCADE,
    claim BIGINT NOT NULL -- tells this spell of ownership from any other
);
CREATE INDEX owners_by_node ON owners (node);

-- Every transaction that writes calls this first. The lock keeps the lease from being ended until the transaction is over.
-- As a function's own statement, the check sees what was committed while it waited for the lock.
CREATE FUNCTION hold_lease(holder BIGINT) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(holder);
    IF NOT EXISTS (SELECT FROM nodes WHERE node = holder AND expires_at > clock_timestamp()) THEN
        RAISE 'this node holds no lease' USING ERRCODE = 'RH001';
    END IF;
    RETURN TRUE;
END $$;

-- Frees a node's rooms. Once this commits, nothing that the node began can commit.
CREATE FUNCTION end_lease(holder BIGINT, only_if_lapsed BOOLEAN) RETURNS VOID LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM FROM nodes WHERE node = holder AND (expires_at <= clock_timestamp() OR NOT only_if_lapsed) FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A frozen node would keep its transaction, and the locks on its rooms' rows, for ever.
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::BIGINT << 32 | objid::BIGINT) = holder
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    PERFORM pg_advisory_xact_lock(holder);
    DELETE FROM nodes WHERE node = holder;
END $$;

-- Gives whether the lease was granted.
CREATE FUNCTION take_lease(asked nodes) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('nodes'::REGCLASS::OID::INTEGER, 0);
    INSERT INTO nodes SELECT asked.* WHERE NOT EXISTS (SELECT FROM nodes WHERE NOT (clustered AND asked.clustered));
    RETURN FOUND;
END $$;
