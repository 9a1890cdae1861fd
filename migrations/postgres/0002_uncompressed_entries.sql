-- Compressing a large post would take longer than everything else that is done to it, and hold up the group commit.
ALTER TABLE entries ALTER COLUMN line SET STORAGE EXTERNAL;
