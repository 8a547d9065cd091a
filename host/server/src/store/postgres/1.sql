CREATE TABLE server (
    "only" boolean PRIMARY KEY DEFAULT true CHECK ("only"),
    version integer NOT NULL DEFAULT 0,
    key bytea,
    folder text NOT NULL DEFAULT gen_random_uuid(), -- of its objects
    marked boolean NOT NULL DEFAULT false -- whether that folder has its mark
);
INSERT INTO server DEFAULT VALUES;

-- A row is never deleted, so that no round's number and no budget can be used twice.
CREATE TABLE tasks (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    digest bytea NOT NULL UNIQUE,
    roster_version bigint NOT NULL DEFAULT 0,
    last_round bigint,
    open_rounds bigint NOT NULL DEFAULT 0,
    releases bigint NOT NULL DEFAULT 0,
    abandoned bigint NOT NULL DEFAULT 0,
    devices bigint NOT NULL DEFAULT 0,
    roster bytea,
    retired bigint
);

CREATE TABLE devices (
    task bigint,
    id bytea,
    pair_key bytea NOT NULL,
    changes bytea NOT NULL, -- u64 each
    PRIMARY KEY (task, id)
);

CREATE TABLE rounds (
    task bigint,
    round bigint,
    message bytea NOT NULL,
    roster_version bigint NOT NULL,
    phase smallint NOT NULL, -- open, frozen, released, abandoned
    list bytea,
    devices bigint NOT NULL,
    deadline bigint NOT NULL DEFAULT 0,
    ended bigint,
    PRIMARY KEY (task, round)
);
CREATE INDEX ON rounds (task, ended, round);

-- A round's counts are the sums of its rows here. A writer takes one that is free, or adds one.
CREATE TABLE tallies (
    task bigint,
    round bigint,
    slot bigint GENERATED ALWAYS AS IDENTITY,
    reports bigint NOT NULL,
    summed bigint NOT NULL,
    refused bigint NOT NULL,
    rejected bigint NOT NULL,
    partials bigint NOT NULL,
    PRIMARY KEY (task, round, slot)
) WITH (fillfactor = 20);

CREATE TABLE reports (
    task bigint,
    round bigint,
    device bytea,
    nonce bytea NOT NULL,
    tags bytea NOT NULL,
    stage smallint NOT NULL, -- stored, admitted, summed, refused, checking, checked, rejected
    PRIMARY KEY (task, round, device)
);

CREATE TABLE verdicts (
    task bigint,
    round bigint,
    device bytea,
    name bytea NOT NULL, -- of the check
    share boolean NOT NULL,
    revealed boolean NOT NULL,
    PRIMARY KEY (task, round, device)
);

CREATE TABLE partials (
    task bigint,
    round bigint,
    device bytea,
    handle bytea NOT NULL,
    header bytea NOT NULL,
    clock bigint NOT NULL, -- a u64, read as signed
    segments bigint NOT NULL,
    missing bigint NOT NULL,
    later bytea NOT NULL, -- u32 each
    touched bigint NOT NULL,
    PRIMARY KEY (device, task, round)
) WITH (fillfactor = 70);
CREATE INDEX ON partials (handle);

CREATE TABLE segments (
    task bigint,
    round bigint,
    device bytea,
    number bigint,
    bytes bytea NOT NULL,
    PRIMARY KEY (task, round, device, number)
);
ALTER TABLE segments ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE jobs (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    task bigint NOT NULL,
    round bigint NOT NULL, -- -1 for the roster
    kind smallint NOT NULL, -- roster, lane, close, part of a release
    name bytea NOT NULL, -- a lane's process, or the digest of a part's input
    turn bigint NOT NULL DEFAULT 0, -- the fence
    until timestamptz NOT NULL DEFAULT '-infinity',
    summed bigint NOT NULL DEFAULT 0, -- in a lane
    done boolean NOT NULL DEFAULT false,
    refused bytea, -- the device for which a part has no output
    UNIQUE (task, kind, round, name)
) WITH (fillfactor = 50);

-- An object has its row from before it is written until after it is deleted.
CREATE TABLE objects (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    state smallint NOT NULL DEFAULT 0, -- staged, kept, dropped
    due timestamptz NOT NULL -- when one that is staged is dropped, or one that is dropped is deleted
);

-- The reports that wait. Those that were committed together share an object.
CREATE TABLE bodies (
    task bigint,
    round bigint,
    lane bigint NOT NULL,
    object bigint NOT NULL,
    start bigint NOT NULL,
    len bigint NOT NULL,
    device bytea,
    PRIMARY KEY (task, round, device)
);
CREATE INDEX ON bodies (lane, object);
CREATE INDEX ON bodies (object);

CREATE TABLE blobs (
    task bigint,
    round bigint,
    kind smallint, -- a part's input, a sum or a part's output, model, share
    job bigint, -- 0 for a model or a share
    object bigint NOT NULL,
    start bigint NOT NULL,
    len bigint NOT NULL,
    PRIMARY KEY (task, round, kind, job)
);
CREATE INDEX ON blobs (object);

-- A round's rows that are dropped, in a table that has too many of them for one transaction.
CREATE TABLE litter (
    task bigint,
    round bigint,
    place text,
    PRIMARY KEY (task, round, place)
);
