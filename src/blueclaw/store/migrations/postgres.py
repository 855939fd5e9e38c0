"""The format in PostgreSQL. Names sort by code point, as in SQLite, so that a range is a prefix."""

FIRST = (
    "CREATE TABLE format (version integer PRIMARY KEY)",
    """CREATE TABLE runs (
        n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        key text NOT NULL,
        run_id text COLLATE "C" NOT NULL UNIQUE,
        anchored smallint NOT NULL,
        imported smallint NOT NULL,
        owner text COLLATE "C",
        machine text NOT NULL,
        gone smallint NOT NULL DEFAULT 0,
        stale smallint NOT NULL,
        indexed_seq bigint NOT NULL DEFAULT 0,
        summary bytea,
        audit bytea
    )""",
    "CREATE INDEX runs_stale ON runs (stale) WHERE stale > 0",
    "CREATE INDEX runs_owner ON runs (owner)",
    "CREATE TABLE run_keys (hash bigint PRIMARY KEY, run bigint NOT NULL)",
    "CREATE INDEX run_keys_run ON run_keys (run)",
    """CREATE TABLE events (
        seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        run bigint NOT NULL,
        key bigint NOT NULL,
        body bytea NOT NULL,
        session text COLLATE "C",
        digests bytea,
        UNIQUE (run, key)
    )""",
    "CREATE INDEX events_contexts ON events (session) WHERE session IS NOT NULL",
    """CREATE TABLE messages (
        session text COLLATE "C" NOT NULL,
        digest bytea NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (session, digest)
    )""",
    # These are compressed already.
    "ALTER TABLE events ALTER body SET STORAGE EXTERNAL",
    "ALTER TABLE messages ALTER body SET STORAGE EXTERNAL",
    """CREATE TABLE prices (
        rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        machine text NOT NULL,
        folder text NOT NULL,
        model text NOT NULL,
        rates bytea NOT NULL
    )""",
    """CREATE TABLE rules (
        rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        machine text NOT NULL,
        folder text NOT NULL,
        body bytea NOT NULL
    )""",
    """CREATE TABLE switches (
        n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        model text NOT NULL,
        disabled smallint NOT NULL,
        who text NOT NULL,
        at bigint NOT NULL,
        why text
    )""",
    """CREATE TABLE memories (
        machine text NOT NULL,
        workspace text NOT NULL,
        version bigint NOT NULL,
        at bigint NOT NULL,
        author text NOT NULL,
        run_id text,
        text text NOT NULL,
        PRIMARY KEY (machine, workspace, version)
    )""",
    """CREATE TABLE cursors (
        machine text NOT NULL,
        name text NOT NULL,
        stamp text NOT NULL,
        state bytea NOT NULL,
        PRIMARY KEY (machine, name)
    )""",
    "CREATE TABLE outboxes (endpoint text PRIMARY KEY, seq bigint NOT NULL)",
    """CREATE TABLE outbox (
        endpoint text NOT NULL,
        run bigint NOT NULL,
        waiting bigint NOT NULL,
        sent text NOT NULL,
        PRIMARY KEY (endpoint, run)
    )""",
    "CREATE INDEX outbox_waiting ON outbox (endpoint, run) WHERE waiting > 0",
    """CREATE TABLE tokens (
        digest bytea PRIMARY KEY,
        name text NOT NULL,
        owner text NOT NULL,
        roles text NOT NULL,
        created bigint NOT NULL,
        revoked bigint
    )""",
    """CREATE TABLE journal (
        n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        at bigint NOT NULL,
        who text NOT NULL,
        action text NOT NULL,
        subject text NOT NULL,
        detail bytea NOT NULL
    )""",
    """CREATE TABLE hosts (
        host text NOT NULL,
        owner text NOT NULL,
        heard bigint NOT NULL,
        sessions bytea NOT NULL,
        PRIMARY KEY (host, owner)
    )""",
    # All that follows is a cache of the tables above.
    """CREATE TABLE facts (
        run bigint PRIMARY KEY,
        start bigint NOT NULL,
        duration bigint,
        tool_time bigint,
        steps bigint NOT NULL,
        failed bigint NOT NULL,
        cost double precision,
        status text NOT NULL,
        source text COLLATE "C" NOT NULL,
        kind text NOT NULL,
        project text COLLATE "C",
        session text COLLATE "C",
        lock text,
        heard bigint,
        looks_back smallint NOT NULL
    )""",
    "CREATE INDEX facts_start ON facts (start, run)",
    "CREATE INDEX facts_session ON facts (session, start)",
    "CREATE INDEX facts_live ON facts (heard) WHERE heard IS NOT NULL",
    "CREATE INDEX facts_looking_back ON facts (session, start) WHERE looks_back = 1",
    """CREATE TABLE spend (
        run bigint NOT NULL,
        model text COLLATE "C" NOT NULL,
        slot bigint NOT NULL,
        calls integer NOT NULL,
        input_tokens bigint NOT NULL,
        cache_read_tokens bigint NOT NULL,
        cache_write_tokens bigint NOT NULL,
        output_tokens bigint NOT NULL,
        unsplit_tokens bigint NOT NULL,
        cost double precision NOT NULL,
        unpriced_calls integer NOT NULL,
        primary_calls integer NOT NULL,
        fallback_calls integer NOT NULL,
        error_calls integer NOT NULL,
        masked_tokens bigint NOT NULL,
        saved_by_cache double precision NOT NULL,
        saved_by_masking double precision NOT NULL,
        PRIMARY KEY (run, model, slot)
    )""",
    "CREATE INDEX spend_unpriced ON spend (model) WHERE unpriced_calls > 0",
    """CREATE TABLE tallies (
        facet text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        run bigint NOT NULL,
        count integer NOT NULL,
        failed integer NOT NULL,
        time bigint NOT NULL,
        PRIMARY KEY (facet, name, run)
    )""",
    "CREATE INDEX tallies_run ON tallies (run)",
    """CREATE TABLE search (
        run bigint NOT NULL,
        words text COLLATE "C" NOT NULL,
        lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED
    )""",
    "CREATE INDEX search_run ON search (run)",
    "CREATE INDEX search_lexemes ON search USING gin (lexemes)",
)

# The present cache tables, which `doctor --rebuild` also makes. To change them, copy this for the migration below.
CACHES = (
    """CREATE TABLE summaries (
        run bigint PRIMARY KEY,
        title text COLLATE "C",
        goal text COLLATE "C" NOT NULL,
        carry bytea NOT NULL,
        summary bytea NOT NULL,
        audit bytea NOT NULL
    )""",
    """CREATE TABLE facts (
        run bigint PRIMARY KEY,
        owned_by text COLLATE "C" NOT NULL,
        sort_time bigint NOT NULL,
        start bigint NOT NULL,
        active_until bigint NOT NULL,
        duration bigint,
        tool_time bigint,
        steps bigint NOT NULL,
        failed bigint NOT NULL,
        cost double precision,
        known_cost double precision NOT NULL,
        tokens bigint,
        status text COLLATE "C" NOT NULL,
        source text COLLATE "C" NOT NULL,
        kind text COLLATE "C" NOT NULL,
        project text COLLATE "C",
        folder text COLLATE "C",
        branch text COLLATE "C",
        session text COLLATE "C",
        lock text COLLATE "C",
        heard bigint,
        looks_back bigint NOT NULL,
        unacknowledged bigint NOT NULL
    )""",
    "CREATE INDEX facts_order ON facts (sort_time, start, run)",
    "CREATE INDEX facts_active ON facts (active_until)",
    "CREATE INDEX facts_session ON facts (session, sort_time)",
    "CREATE INDEX facts_live ON facts (heard) WHERE heard IS NOT NULL",
    "CREATE INDEX facts_looking_back ON facts (session, sort_time) WHERE looks_back = 1",
    """CREATE TABLE spend (
        run bigint NOT NULL,
        model text COLLATE "C" NOT NULL,
        at bigint NOT NULL,
        calls bigint NOT NULL,
        input_tokens bigint NOT NULL,
        cache_read_tokens bigint NOT NULL,
        cache_write_tokens bigint NOT NULL,
        output_tokens bigint NOT NULL,
        unsplit_tokens bigint NOT NULL,
        cost double precision NOT NULL,
        unpriced_calls bigint NOT NULL,
        uncounted_calls bigint NOT NULL,
        primary_calls bigint NOT NULL,
        fallback_calls bigint NOT NULL,
        error_calls bigint NOT NULL,
        masked_tokens bigint NOT NULL,
        saved_by_cache double precision NOT NULL,
        saved_by_masking double precision NOT NULL,
        PRIMARY KEY (run, model, at)
    )""",
    "CREATE INDEX spend_unpriced ON spend (model) WHERE unpriced_calls > 0",
    """CREATE TABLE tallies (
        facet text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        run bigint NOT NULL,
        count bigint NOT NULL,
        failed bigint NOT NULL,
        timed bigint NOT NULL,
        time bigint NOT NULL,
        PRIMARY KEY (facet, name, run)
    )""",
    "CREATE INDEX tallies_run ON tallies (run)",
    """CREATE TABLE products (
        run bigint NOT NULL,
        kind text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        PRIMARY KEY (run, kind, name)
    )""",
    """CREATE TABLE search (
        run bigint NOT NULL,
        words text COLLATE "C" NOT NULL,
        lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED
    )""",
    "CREATE INDEX search_run ON search (run)",
    "CREATE INDEX search_lexemes ON search USING gin (lexemes)",
)
DROP_CACHES = "DROP TABLE IF EXISTS summaries, facts, spend, tallies, products, search"

VERSIONS_AND_CONVERSATIONS = (
    DROP_CACHES,
    *CACHES,
    *(
        f"ALTER TABLE runs ADD COLUMN {column} bigint NOT NULL DEFAULT 0"
        for column in ("arrived", "unreadable", "fold_version", "audit_version", "oldest_reader", "newest_reader")
    ),
    "ALTER TABLE runs DROP COLUMN summary",
    "ALTER TABLE runs DROP COLUMN audit",
    "DROP INDEX runs_owner",
    "UPDATE runs SET stale = 3, indexed_seq = 0, arrived = extract(epoch FROM now()) * 1000000",
    "CREATE INDEX runs_unreadable ON runs (unreadable) WHERE unreadable = 1",
    "CREATE INDEX runs_fold_version ON runs (fold_version)",
    "CREATE INDEX runs_audit_version ON runs (audit_version)",
    # Earlier releases kept nothing of a purged run but its id, in the audit log.
    "CREATE TABLE purged_ids (run_id text PRIMARY KEY)",
    """INSERT INTO purged_ids
        SELECT json_array_elements_text(convert_from(detail, 'UTF8')::json -> 'run_ids') FROM journal
        WHERE action IN ('purge', 'retention') EXCEPT SELECT run_id COLLATE "default" FROM runs""",
)

MIGRATIONS = (FIRST, VERSIONS_AND_CONVERSATIONS)
