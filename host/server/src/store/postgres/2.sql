-- Tasks that renew one another share a lineage, and with it last_round, releases, abandoned and reveals.
ALTER TABLE tasks
    ADD COLUMN lineage bytea,
    ADD COLUMN reveals bigint NOT NULL DEFAULT 0,
    ADD COLUMN collected bigint; -- the last round whose sum the collector has saved
UPDATE tasks SET lineage = digest;
CREATE INDEX ON tasks (lineage);

ALTER TABLE rounds
    ADD COLUMN seconds bigint, -- from its opening to its deadline
    ADD COLUMN lost text; -- why this aggregator has abandoned it by itself

-- CRC-32. Rows from schema 1 have none.
ALTER TABLE bodies ADD COLUMN checksum bigint;
ALTER TABLE blobs ADD COLUMN checksum bigint;
ALTER TABLE verdicts ADD COLUMN checksum bigint;

-- Other aggregators' marks.
CREATE TABLE marks (
    lineage bytea,
    aggregator smallint,
    mark bytea NOT NULL,
    PRIMARY KEY (lineage, aggregator)
);

ALTER TABLE partials ADD COLUMN nonces bytea NOT NULL DEFAULT ''; -- 16 bytes each

-- What each device has spent of its privacy budget, in all tasks. No row is ever deleted.
CREATE TABLE accounts (
    device bytea PRIMARY KEY,
    account bytea NOT NULL
);
