-- A column that may be null can be added without a new format version: every statement names its columns.
-- Times are milliseconds since 1970, UTC.

CREATE TABLE runs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    name     TEXT NOT NULL UNIQUE,  -- the run id that users see
    started  INTEGER NOT NULL,
    updated  INTEGER NOT NULL,
    sittings INTEGER NOT NULL,      -- 1, and 1 more for each resume or restart
    outcome  TEXT                   -- succeeded, partial, failed or cancelled; null until it ends
);

CREATE TABLE nodes (
    id       INTEGER PRIMARY KEY,
    run      INTEGER NOT NULL,
    name     TEXT NOT NULL,
    state    TEXT NOT NULL,         -- pending, started, or how it ended; or, if the latest resume
                                    -- lacks it, left_out where it was done or added, else left_undone
    added    INTEGER NOT NULL,      -- 1 if a resume added it, 0 if the run began with it
    recipe   BLOB,                  -- what the result was made from
    result   BLOB,                  -- its stamp, its content hash and where its value is
    cached   INTEGER NOT NULL DEFAULT 0, -- how many of its items are in the cache
    micros   INTEGER,               -- how long it took
    value    BLOB,                  -- null for a fan-out, a cached node, or no encoding
    UNIQUE (run, name)
);

CREATE TABLE items (
    id       INTEGER PRIMARY KEY,   -- nodes.id * 2^32 + the item's position, which is beyond
                                    -- the list's end for an element that the list has lost
    input    BLOB NOT NULL,         -- the content hash of its element
    value    BLOB NOT NULL
);

CREATE TABLE cache (
    key      BLOB NOT NULL UNIQUE,  -- the hash of the recipe, and of an item's element
    op       TEXT NOT NULL,         -- whose result it is
    used     INTEGER NOT NULL,
    stamp    INTEGER NOT NULL,      -- of the execution; 0 for an item
    value    BLOB NOT NULL
);
