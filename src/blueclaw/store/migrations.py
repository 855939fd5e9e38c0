"""The store's format. Each migration is one transaction; a released one never changes."""

FIRST = (
    """CREATE TABLE runs (
        n INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL,
        run_id TEXT NOT NULL UNIQUE,
        anchored INTEGER NOT NULL,
        imported INTEGER NOT NULL,
        stale INTEGER NOT NULL,
        indexed_seq INTEGER NOT NULL DEFAULT 0,
        summary BLOB
    )""",
    "CREATE INDEX runs_stale ON runs (stale) WHERE stale > 0",
    "CREATE TABLE run_keys (hash INTEGER PRIMARY KEY, run INTEGER NOT NULL)",
    "CREATE INDEX run_keys_run ON run_keys (run)",
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL,
        key INTEGER NOT NULL,
        body BLOB NOT NULL,
        session TEXT,
        digests BLOB,
        UNIQUE (run, key)
    )""",
    "CREATE INDEX events_contexts ON events (session) WHERE session IS NOT NULL",
    """CREATE TABLE messages (
        session TEXT NOT NULL,
        digest BLOB NOT NULL,
        body BLOB NOT NULL,
        UNIQUE (session, digest)
    )""",
    """CREATE TABLE prices (
        folder TEXT NOT NULL,
        model TEXT NOT NULL,
        rates BLOB NOT NULL,
        PRIMARY KEY (folder, model)
    )""",
    """CREATE TABLE switches (
        n INTEGER PRIMARY KEY,
        model TEXT NOT NULL,
        disabled INTEGER NOT NULL,
        who TEXT NOT NULL,
        at INTEGER NOT NULL,
        why TEXT
    )""",
    """CREATE TABLE memories (
        workspace TEXT NOT NULL,
        version INTEGER NOT NULL,
        at INTEGER NOT NULL,
        author TEXT NOT NULL,
        run_id TEXT,
        text TEXT NOT NULL,
        PRIMARY KEY (workspace, version)
    )""",
    "CREATE TABLE cursors (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, state BLOB NOT NULL)",
    """CREATE TABLE forwarded (
        endpoint TEXT NOT NULL,
        run INTEGER NOT NULL,
        waiting INTEGER NOT NULL,
        spans TEXT NOT NULL,
        PRIMARY KEY (endpoint, run)
    )""",
    # All that follows is a cache of the tables above.
    """CREATE TABLE facts (
        run INTEGER PRIMARY KEY,
        start INTEGER NOT NULL,
        duration INTEGER,
        tool_time INTEGER,
        steps INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        cost REAL,
        status TEXT NOT NULL,
        source TEXT NOT NULL,
        kind TEXT NOT NULL,
        project TEXT,
        session TEXT,
        lock TEXT,
        heard INTEGER
    )""",
    "CREATE INDEX facts_start ON facts (start)",
    "CREATE INDEX facts_session ON facts (session, start)",
    "CREATE INDEX facts_live ON facts (lock, heard) WHERE heard IS NOT NULL",
    """CREATE TABLE spend (
        run INTEGER NOT NULL,
        model TEXT NOT NULL,
        slot INTEGER NOT NULL,
        calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        unsplit_tokens INTEGER NOT NULL,
        cost REAL NOT NULL,
        unpriced_calls INTEGER NOT NULL,
        primary_calls INTEGER NOT NULL,
        fallback_calls INTEGER NOT NULL,
        error_calls INTEGER NOT NULL,
        masked_tokens INTEGER NOT NULL,
        saved_by_cache REAL NOT NULL,
        saved_by_masking REAL NOT NULL,
        PRIMARY KEY (run, model, slot)
    ) WITHOUT ROWID""",
    "CREATE INDEX spend_unpriced ON spend (model) WHERE unpriced_calls > 0",
    """CREATE TABLE tallies (
        facet TEXT NOT NULL,
        name TEXT NOT NULL,
        run INTEGER NOT NULL,
        count INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        time INTEGER NOT NULL,
        PRIMARY KEY (facet, name, run)
    ) WITHOUT ROWID""",
    "CREATE INDEX tallies_run ON tallies (run)",
    "CREATE VIRTUAL TABLE search USING fts5 (text, content='', columnsize=0)",
)

MIGRATIONS = (FIRST,)
