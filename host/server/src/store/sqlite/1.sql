CREATE TABLE server (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    key BLOB,
    partials INTEGER NOT NULL
) STRICT;
INSERT INTO server VALUES (1, NULL, 0);

-- A row is never deleted, so that no round's number and no budget can be used twice.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    roster_version INTEGER NOT NULL DEFAULT 0,
    last_round INTEGER,
    open_rounds INTEGER NOT NULL DEFAULT 0,
    releases INTEGER NOT NULL DEFAULT 0,
    abandoned INTEGER NOT NULL DEFAULT 0,
    devices INTEGER NOT NULL DEFAULT 0,
    roster BLOB,
    retired INTEGER
) STRICT;

CREATE TABLE devices (
    task INTEGER,
    id BLOB,
    pair_key BLOB NOT NULL,
    changes BLOB NOT NULL, -- u64 each
    PRIMARY KEY (task, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE rounds (
    task INTEGER,
    round INTEGER,
    message BLOB NOT NULL,
    roster_version INTEGER NOT NULL,
    phase INTEGER NOT NULL, -- open, frozen, released, abandoned
    list BLOB,
    devices INTEGER NOT NULL,
    reports INTEGER NOT NULL DEFAULT 0,
    summed INTEGER NOT NULL DEFAULT 0,
    refused INTEGER NOT NULL DEFAULT 0,
    rejected INTEGER NOT NULL DEFAULT 0,
    deadline INTEGER NOT NULL DEFAULT 0,
    ended INTEGER,
    PRIMARY KEY (task, round)
) STRICT, WITHOUT ROWID;
CREATE INDEX rounds_by_end ON rounds (task, ended, round);

CREATE TABLE reports (
    task INTEGER,
    round INTEGER,
    device BLOB,
    nonce BLOB NOT NULL,
    tags BLOB NOT NULL,
    stage INTEGER NOT NULL, -- stored, admitted, summed, refused, checking, checked, rejected
    PRIMARY KEY (task, round, device)
) STRICT, WITHOUT ROWID;

CREATE TABLE verdicts (
    task INTEGER,
    round INTEGER,
    device BLOB,
    name BLOB NOT NULL, -- of the check
    share INTEGER NOT NULL,
    revealed INTEGER NOT NULL,
    PRIMARY KEY (task, round, device)
) STRICT, WITHOUT ROWID;

CREATE TABLE blobs (
    task INTEGER NOT NULL,
    round INTEGER NOT NULL,
    kind INTEGER NOT NULL, -- body, sum, model, share
    device BLOB NOT NULL, -- empty but for a body
    len INTEGER NOT NULL,
    file TEXT,
    bytes BLOB,
    UNIQUE (task, round, kind, device)
) STRICT;

CREATE TABLE partials (
    task INTEGER,
    round INTEGER,
    device BLOB,
    handle BLOB NOT NULL UNIQUE,
    header BLOB NOT NULL,
    clock INTEGER NOT NULL, -- a u64, read as signed
    segments INTEGER NOT NULL,
    missing INTEGER NOT NULL,
    later BLOB NOT NULL, -- u32 each
    touched INTEGER NOT NULL,
    PRIMARY KEY (task, round, device)
) STRICT, WITHOUT ROWID;

CREATE TABLE segments (
    handle BLOB NOT NULL,
    number INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (handle, number)
) STRICT;

CREATE TRIGGER partial_begun AFTER INSERT ON partials BEGIN
    UPDATE server SET partials = partials + 1;
END;

CREATE TRIGGER partial_dropped AFTER DELETE ON partials BEGIN
    UPDATE server SET partials = partials - 1;
    DELETE FROM segments WHERE handle = old.handle;
END;
