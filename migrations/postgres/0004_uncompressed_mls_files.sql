-- Nodes that are serving would wait behind this for as long as a backup holds the table.
SET LOCAL lock_timeout = '2s';

-- These are mostly keys, which do not shrink, and a part of a file can be read alone only if it is not compressed.
ALTER TABLE mls_files ALTER COLUMN data SET STORAGE EXTERNAL;
