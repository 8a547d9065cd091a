-- Tasks that renew one another share a lineage, and with it last_round, releases, abandoned and reveals.
ALTER TABLE tasks ADD COLUMN lineage BLOB;
UPDATE tasks SET lineage = digest;
ALTER TABLE tasks ADD COLUMN reveals INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN collected INTEGER; -- the last round whose sum the collector has saved

ALTER TABLE rounds ADD COLUMN seconds INTEGER; -- from its opening to its deadline
ALTER TABLE rounds ADD COLUMN lost TEXT; -- why this aggregator has abandoned it by itself

-- CRC-32. Rows from schema 1 have none.
ALTER TABLE blobs ADD COLUMN checksum INTEGER;
ALTER TABLE verdicts ADD COLUMN checksum INTEGER;

-- Other aggregators' marks.
CREATE TABLE marks (
    lineage BLOB,
    aggregator INTEGER,
    mark BLOB NOT NULL,
    PRIMARY KEY (lineage, aggregator)
) STRICT, WITHOUT ROWID;

ALTER TABLE partials ADD COLUMN nonces BLOB NOT NULL DEFAULT x''; -- 16 bytes each

-- What each device has spent of its privacy budget, in all tasks. No row is ever deleted.
CREATE TABLE accounts (
    device BLOB PRIMARY KEY,
    account BLOB NOT NULL
) STRICT, WITHOUT ROWID;
