"""The format in SQLite."""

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

AUDITS_AND_TEAMS = (
    "ALTER TABLE runs ADD COLUMN owner TEXT",
    "ALTER TABLE runs ADD COLUMN gone INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD COLUMN audit BLOB",
    *(
        f"ALTER TABLE {table} ADD COLUMN machine TEXT NOT NULL DEFAULT ''"
        for table in ("runs", "prices", "memories", "cursors")
    ),
    "INSERT INTO search (search) VALUES ('delete-all')",
    # By default FTS5 writes a segment for each megabyte, and merging those is two thirds of its work.
    "INSERT INTO search (search, rank) VALUES ('hashsize', 32000000)",
    "UPDATE runs SET owner = this_user(), stale = 3, indexed_seq = 0",
    "CREATE INDEX runs_owner ON runs (owner)",
    "ALTER TABLE facts ADD COLUMN looks_back INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX facts_looking_back ON facts (session, start) WHERE looks_back = 1",
    "ALTER TABLE forwarded RENAME TO outbox",
    "ALTER TABLE outbox RENAME COLUMN spans TO sent",
    "CREATE INDEX outbox_waiting ON outbox (endpoint, run) WHERE waiting > 0",
    "CREATE TABLE outboxes (endpoint TEXT PRIMARY KEY, seq INTEGER NOT NULL)",
    """INSERT INTO outboxes
        SELECT substr(name, 9), CAST(CAST(state AS TEXT) AS INTEGER) FROM cursors WHERE name LIKE 'forward:%'""",
    "DELETE FROM cursors WHERE name LIKE 'forward:%'",
    "CREATE TABLE rules (machine TEXT NOT NULL, folder TEXT NOT NULL, body BLOB NOT NULL)",
    """CREATE TABLE tokens (
        digest BLOB PRIMARY KEY,
        name TEXT NOT NULL,
        owner TEXT NOT NULL,
        roles TEXT NOT NULL,
        created INTEGER NOT NULL,
        revoked INTEGER
    )""",
    """CREATE TABLE journal (
        n INTEGER PRIMARY KEY,
        at INTEGER NOT NULL,
        who TEXT NOT NULL,
        action TEXT NOT NULL,
        subject TEXT NOT NULL,
        detail BLOB NOT NULL
    )""",
    """INSERT INTO journal (at, who, action, subject, detail)
        SELECT at, who, CASE disabled WHEN 0 THEN 'model.enable' ELSE 'model.disable' END, model,
            CAST(json_object('reason', why) AS BLOB)
        FROM switches ORDER BY n""",
    """CREATE TABLE hosts (
        host TEXT NOT NULL,
        owner TEXT NOT NULL,
        heard INTEGER NOT NULL,
        sessions BLOB NOT NULL,
        PRIMARY KEY (host, owner)
    )""",
)

# The present cache tables, which `doctor --rebuild` also makes. To change them, copy this for the migration below.
CACHES = (
    """CREATE TABLE summaries (
        run INTEGER PRIMARY KEY,
        title TEXT,
        goal TEXT NOT NULL,
        carry BLOB NOT NULL,
        summary BLOB NOT NULL,
        audit BLOB NOT NULL
    )""",
    """CREATE TABLE facts (
        run INTEGER PRIMARY KEY,
        owned_by TEXT NOT NULL,
        sort_time INTEGER NOT NULL,
        start INTEGER NOT NULL,
        active_until INTEGER NOT NULL,
        duration INTEGER,
        tool_time INTEGER,
        steps INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        cost REAL,
        known_cost REAL NOT NULL,
        tokens INTEGER,
        status TEXT NOT NULL,
        source TEXT NOT NULL,
        kind TEXT NOT NULL,
        project TEXT,
        folder TEXT,
        branch TEXT,
        session TEXT,
        lock TEXT,
        heard INTEGER,
        looks_back INTEGER NOT NULL,
        unacknowledged INTEGER NOT NULL
    )""",
    "CREATE INDEX facts_order ON facts (sort_time, start)",
    "CREATE INDEX facts_active ON facts (active_until)",
    "CREATE INDEX facts_session ON facts (session, sort_time)",
    "CREATE INDEX facts_live ON facts (heard) WHERE heard IS NOT NULL",
    "CREATE INDEX facts_looking_back ON facts (session, sort_time) WHERE looks_back = 1",
    """CREATE TABLE spend (
        run INTEGER NOT NULL,
        model TEXT NOT NULL,
        at INTEGER NOT NULL,
        calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        cache_write_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        unsplit_tokens INTEGER NOT NULL,
        cost REAL NOT NULL,
        unpriced_calls INTEGER NOT NULL,
        uncounted_calls INTEGER NOT NULL,
        primary_calls INTEGER NOT NULL,
        fallback_calls INTEGER NOT NULL,
        error_calls INTEGER NOT NULL,
        masked_tokens INTEGER NOT NULL,
        saved_by_cache REAL NOT NULL,
        saved_by_masking REAL NOT NULL,
        PRIMARY KEY (run, model, at)
    ) WITHOUT ROWID""",
    "CREATE INDEX spend_unpriced ON spend (model) WHERE unpriced_calls > 0",
    """CREATE TABLE tallies (
        facet TEXT NOT NULL,
        name TEXT NOT NULL,
        run INTEGER NOT NULL,
        count INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        timed INTEGER NOT NULL,
        time INTEGER NOT NULL,
        PRIMARY KEY (facet, name, run)
    ) WITHOUT ROWID""",
    "CREATE INDEX tallies_run ON tallies (run)",
    """CREATE TABLE products (
        run INTEGER NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        PRIMARY KEY (run, kind, name)
    ) WITHOUT ROWID""",
    "CREATE VIRTUAL TABLE search USING fts5 (text, content='', columnsize=0)",
    "INSERT INTO search (search, rank) VALUES ('hashsize', 32000000)",
)
CACHE_TABLES = (
    "summaries",
    "facts",
    "spend",
    "tallies",
    "products",
    "search",
    "search_data",
    "search_idx",
    "search_config",
)
DROP_CACHES = tuple(f"DROP TABLE IF EXISTS {table}" for table in CACHE_TABLES)
STRIKE_OUT_CACHES = (
    "PRAGMA writable_schema=ON",
    f"DELETE FROM sqlite_master WHERE tbl_name IN {CACHE_TABLES}",
    "PRAGMA writable_schema=RESET",
)

VERSIONS_AND_CONVERSATIONS = (
    *DROP_CACHES,
    *CACHES,
    *(
        f"ALTER TABLE runs ADD COLUMN {column} INTEGER NOT NULL DEFAULT 0"
        for column in ("arrived", "unreadable", "fold_version", "audit_version", "oldest_reader", "newest_reader")
    ),
    "ALTER TABLE runs DROP COLUMN summary",
    "ALTER TABLE runs DROP COLUMN audit",
    "DROP INDEX runs_owner",
    "UPDATE runs SET stale = 3, indexed_seq = 0, arrived = this_moment()",
    "CREATE INDEX runs_unreadable ON runs (unreadable) WHERE unreadable = 1",
    "CREATE INDEX runs_fold_version ON runs (fold_version)",
    "CREATE INDEX runs_audit_version ON runs (audit_version)",
    # Earlier releases kept nothing of a purged run but its id, in the audit log.
    "CREATE TABLE purged_ids (run_id TEXT PRIMARY KEY)",
    """INSERT INTO purged_ids
        SELECT DISTINCT value FROM journal, json_each(CAST(detail AS TEXT), '$.run_ids')
        WHERE value NOT IN (SELECT run_id FROM runs)""",
)

MIGRATIONS = (FIRST, AUDITS_AND_TEAMS, VERSIONS_AND_CONVERSATIONS)
