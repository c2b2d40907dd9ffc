-- A column that may be null can be added without a new format version: every statement names its columns.
-- Times are milliseconds since 1970, UTC. An `owner` is a nodes.id, or 0 for the cache.

CREATE TABLE runs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    name     TEXT NOT NULL UNIQUE,  -- the run id that users see
    started  INTEGER NOT NULL,
    updated  INTEGER NOT NULL,
    sittings INTEGER NOT NULL,      -- 1, and 1 more for each resume or restart
    outcome  TEXT,                  -- succeeded, partial, failed or cancelled; null until it ends
    stopped_by BLOB,                -- why it ended early, if it has an outcome
    holder   INTEGER,               -- names the lock file of the process that has claimed it
    root     INTEGER,               -- for a child, the run that it is a part of
    remote   INTEGER,               -- 1 if its latest sitting was on Temporal, which outlives that process
    flags    BLOB                   -- what a resume on the command line repeats
);
CREATE INDEX runs_by_root ON runs (root);

CREATE TABLE nodes (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    run      INTEGER NOT NULL,
    name     TEXT NOT NULL,
    state    TEXT NOT NULL,         -- pending, started, or how it ended; or, if the latest resume
                                    -- lacks it, left_out where it was done or added, else left_undone
    added    INTEGER NOT NULL,      -- 1 if a resume added it, 0 if the run began with it
    recipe   BLOB,                  -- of its latest start or reuse
    result   INTEGER,               -- results.id, if that succeeded
    pass     INTEGER,               -- passes.id, for a fan-out
    items    INTEGER NOT NULL DEFAULT 0, -- how many of its items are stored
    earlier_pass  INTEGER,          -- the pass that `pass` has only repeated so far, and its items,
    earlier_items INTEGER NOT NULL DEFAULT 0, -- which stand for the node while they are more
    releases INTEGER NOT NULL DEFAULT 0, -- how often a cleanup has released its output
    micros   INTEGER,               -- how long it took
    cost     BLOB,                  -- what it, or one of its items, has cost when it last ran
    UNIQUE (run, name)
);

-- Every result of a node, until it is pruned.
CREATE TABLE results (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    owner    INTEGER NOT NULL,
    key      BLOB NOT NULL,         -- the hash of its recipe
    basis    BLOB NOT NULL,         -- its code, uses and files
    outcome  BLOB NOT NULL,         -- its stamp, its content hash and where its value is
    pass     INTEGER,
    made     INTEGER NOT NULL,
    used     INTEGER NOT NULL,
    value    BLOB                   -- null for a fan-out, or without an encoding
);
CREATE INDEX results_by_key ON results (owner, key);

-- One go of a fan-out through its list. Each of its items has the id passes.id * 2^32 + number, in
-- `items`, `links` or `failures`, so a pass only ever appends. The number is the item's position or,
-- where that was not known yet, 2^31 + its turn.
CREATE TABLE passes (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    owner    INTEGER NOT NULL,
    key      BLOB NOT NULL,         -- the hash of its recipe, without the list
    basis    BLOB NOT NULL,         -- the code, uses and files that its items share
    stored   INTEGER NOT NULL DEFAULT 0, -- how many rows it has added to `items`
    indexed  INTEGER NOT NULL DEFAULT 0, -- what `stored` was when they were put into `item_keys`
    length   INTEGER,               -- how many items it has, once its node has succeeded
    used     INTEGER NOT NULL
);
CREATE INDEX passes_by_key ON passes (owner, key);

-- The items that a pass made.
CREATE TABLE items (
    id       INTEGER PRIMARY KEY,
    input    BLOB NOT NULL,         -- the hash of what it read, plus the number of equal ones before
                                    -- it unless it has a `place`
    value    BLOB NOT NULL,         -- what the function returned, which may be a list or `None`;
                                    -- empty in a row that is only there for `seen` or `place`
    made     INTEGER,               -- null if format 1 stored it
    seen     BLOB,                  -- its own uses and files
    pinned   INTEGER,               -- its position, if it may have asked for that
    place    INTEGER                -- its lineage, on a stream whose equal elements are not counted
);

-- The items that a pass reused, or made before it knew their positions: `count` of them from `id` on are those from `target` on.
CREATE TABLE links (
    id       INTEGER PRIMARY KEY,
    count    INTEGER NOT NULL,
    target   INTEGER NOT NULL
);
CREATE INDEX links_by_target ON links (target);

CREATE TABLE failures (
    id       INTEGER PRIMARY KEY,
    position INTEGER,
    attempts INTEGER NOT NULL,
    error    TEXT NOT NULL,
    element  BLOB
);

-- Finds items by what they read. A pass is only indexed when a later one looks into it.
CREATE TABLE item_keys (
    family   INTEGER NOT NULL,      -- a hash of the pass's owner and key
    input    BLOB NOT NULL,
    place    INTEGER NOT NULL,      -- -1 if it has none
    item     INTEGER NOT NULL,
    PRIMARY KEY (family, input, place, item)
) WITHOUT ROWID;

-- On a stream, which of the equal elements is the k-th, for a node that must know before an item starts.
CREATE TABLE equals (
    node     INTEGER NOT NULL,
    content  BLOB NOT NULL,
    k        INTEGER NOT NULL,
    lineage  BLOB NOT NULL,
    pass     INTEGER NOT NULL,      -- the latest that has claimed it
    PRIMARY KEY (node, content, k)
) WITHOUT ROWID;
CREATE INDEX equals_by_lineage ON equals (node, content, lineage, pass) WHERE k > 0;
CREATE INDEX equals_by_pass ON equals (node, content, pass, k) WHERE k > 0;

-- What a run has spent or reserved in each of its pools.
CREATE TABLE spending (
    run      INTEGER NOT NULL,
    pool     TEXT NOT NULL,
    unit     TEXT NOT NULL,
    amount   REAL NOT NULL,
    PRIMARY KEY (run, pool, unit)
) WITHOUT ROWID;

-- The starts, costs and pauses that a pool still goes by. Its times are in microseconds.
CREATE TABLE charges (
    run      INTEGER NOT NULL,
    pool     TEXT NOT NULL,
    known_to INTEGER NOT NULL,      -- the pool in memory that has counted it
    made     INTEGER NOT NULL,
    expires  INTEGER NOT NULL,
    charge   BLOB NOT NULL
);
CREATE INDEX charges_by_expiry ON charges (run, expires);
