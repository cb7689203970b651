-- Format 1, kept in PRAGMA user_version. Times are in microseconds.
BEGIN;

CREATE TABLE owner (
    device TEXT NOT NULL,
    sent_boot TEXT  -- The last boot that has finished waiting for its clock.
);

CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    channel TEXT NOT NULL,
    name TEXT NOT NULL,
    boot TEXT NOT NULL,  -- A stream lives in one process, so this is the boot id of each of its readings.
    last INTEGER NOT NULL,
    discarded TEXT NOT NULL DEFAULT '[]'
);

CREATE TABLE readings (
    stream INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body BLOB NOT NULL,
    time INTEGER,  -- NULL for an audit report.
    since_boot INTEGER NOT NULL,
    time_source INTEGER NOT NULL,  -- 0: a clock that may be wrong. 1: a synchronised clock. 2: the caller.
    sent INTEGER NOT NULL,  -- Whether it may have been sent. From then on its bytes never change.
    PRIMARY KEY (stream, number)
) WITHOUT ROWID;

CREATE TABLE commands (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE
);

PRAGMA user_version = 1;
COMMIT;
