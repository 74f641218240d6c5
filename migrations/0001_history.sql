-- Times are milliseconds since the Unix epoch. An owner is a process that holds owners/<owner>.lock.

-- What a user sees: one HTTP response, or one delegated turn.
CREATE TABLE runs (
    seq              INTEGER PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    kind             TEXT NOT NULL,
    backend          TEXT NOT NULL,
    model            TEXT NOT NULL,
    status           TEXT NOT NULL,
    owner            TEXT NOT NULL,
    -- The client's name for it, or the id of its first run.
    conversation     TEXT NOT NULL,
    -- The start of the prompt, where text is kept.
    title            TEXT,
    created_at       INTEGER NOT NULL,
    -- When it left our queue, and when Cursor accepted it.
    admitted_at      INTEGER,
    started_at       INTEGER,
    first_token_at   INTEGER,
    ended_at         INTEGER,
    error            TEXT, -- JSON
    details          TEXT NOT NULL, -- JSON
    -- Set by any process, acted on by the owner.
    cancel_requested INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Serves every combination of filters: a query names all the values of a column that it does not filter.
CREATE INDEX runs_by_facets ON runs (status, kind, model);
CREATE INDEX runs_by_time ON runs (created_at);
CREATE INDEX runs_by_conversation ON runs (conversation);

CREATE TABLE used_models (model TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TRIGGER note_used_model AFTER INSERT ON runs
WHEN NOT EXISTS (SELECT 1 FROM used_models WHERE model = new.model)
BEGIN
    INSERT INTO used_models VALUES (new.model);
END;

-- The steps of a run's life. Deltas are not among them.
CREATE TABLE run_events (
    seq     INTEGER PRIMARY KEY,
    run_seq INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    at      INTEGER NOT NULL,
    level   TEXT NOT NULL,
    kind    TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT;

CREATE INDEX run_events_by_run ON run_events (run_seq);
CREATE INDEX run_events_by_level ON run_events (level) WHERE level <> 'info';

-- An agent of ours that may still exist at Cursor. Its row is written first and removed last.
CREATE TABLE agents (
    id         TEXT PRIMARY KEY,
    backend    TEXT NOT NULL,
    owner      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- Its latest upstream run.
    upstream_run_id TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- What Cursor bills. A tool loop is many runs on one of these, which belongs to the latest of them.
CREATE TABLE upstream_runs (
    id                 TEXT PRIMARY KEY,
    run_seq            INTEGER REFERENCES runs ON DELETE SET NULL,
    agent_id           TEXT NOT NULL,
    is_fake            INTEGER NOT NULL,
    model              TEXT NOT NULL,
    created_at         INTEGER NOT NULL,
    input_tokens       INTEGER NOT NULL DEFAULT 0,
    cached_tokens      INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens      INTEGER NOT NULL DEFAULT 0,
    reasoning_tokens   INTEGER NOT NULL DEFAULT 0,
    cost_cents         REAL,
    charged_cents      REAL,
    -- Null while the usage is unknown.
    estimated          INTEGER
) STRICT, WITHOUT ROWID;

CREATE INDEX upstream_runs_by_run ON upstream_runs (run_seq);

-- Sums that outlive the runs. A bucket is a quarter of an hour, which every time zone is a multiple of.
CREATE TABLE totals (
    is_fake        INTEGER NOT NULL,
    model          TEXT NOT NULL,
    bucket         INTEGER NOT NULL,
    runs           INTEGER NOT NULL DEFAULT 0,
    failed_runs    INTEGER NOT NULL DEFAULT 0,
    input_tokens   INTEGER NOT NULL DEFAULT 0,
    cached_tokens  INTEGER NOT NULL DEFAULT 0,
    output_tokens  INTEGER NOT NULL DEFAULT 0,
    estimated_runs INTEGER NOT NULL DEFAULT 0,
    costed_runs    INTEGER NOT NULL DEFAULT 0,
    cost_cents     REAL NOT NULL DEFAULT 0,
    charged_cents  REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (is_fake, model, bucket)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER total_runs AFTER UPDATE OF ended_at ON runs
WHEN old.ended_at IS NULL AND new.ended_at IS NOT NULL
BEGIN
    INSERT INTO totals (is_fake, model, bucket, runs, failed_runs)
    VALUES (new.backend = 'fake', new.model, new.created_at / 900000, 1, new.status IN ('failed', 'interrupted'))
    ON CONFLICT DO UPDATE SET runs = runs + 1, failed_runs = failed_runs + excluded.failed_runs;
END;

-- Adds the difference, so that a corrected figure is still counted once.
CREATE TRIGGER total_usage AFTER UPDATE OF estimated ON upstream_runs
BEGIN
    INSERT INTO totals (
        is_fake, model, bucket, input_tokens, cached_tokens, output_tokens,
        estimated_runs, costed_runs, cost_cents, charged_cents
    ) VALUES (
        new.is_fake, new.model, new.created_at / 900000,
        new.input_tokens - old.input_tokens,
        new.cached_tokens - old.cached_tokens,
        new.output_tokens - old.output_tokens,
        (new.estimated IS 1) - (old.estimated IS 1),
        (new.cost_cents IS NOT NULL) - (old.cost_cents IS NOT NULL),
        ifnull(new.cost_cents, 0) - ifnull(old.cost_cents, 0),
        ifnull(new.charged_cents, 0) - ifnull(old.charged_cents, 0)
    ) ON CONFLICT DO UPDATE SET
        input_tokens = input_tokens + excluded.input_tokens,
        cached_tokens = cached_tokens + excluded.cached_tokens,
        output_tokens = output_tokens + excluded.output_tokens,
        estimated_runs = estimated_runs + excluded.estimated_runs,
        costed_runs = costed_runs + excluded.costed_runs,
        cost_cents = cost_cents + excluded.cost_cents,
        charged_cents = charged_cents + excluded.charged_cents;
END;

-- A run's text is kept as lists of JSON documents. Clients resend their history, so each document
-- is stored once, and lists that start alike share their links.
CREATE TABLE documents (
    digest BLOB PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

CREATE TABLE links (
    digest   BLOB PRIMARY KEY,
    previous BLOB,
    document BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX links_by_previous ON links (previous) WHERE previous IS NOT NULL;
CREATE INDEX links_by_document ON links (document);

CREATE TABLE run_parts (
    run_seq   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    part      TEXT NOT NULL,
    last_link BLOB NOT NULL,
    PRIMARY KEY (run_seq, part)
) STRICT, WITHOUT ROWID;

CREATE INDEX run_parts_by_link ON run_parts (last_link);

-- Walks back from the end of the list for as long as nothing else uses a link.
CREATE TRIGGER drop_unused_links AFTER DELETE ON run_parts
BEGIN
    DELETE FROM links WHERE digest IN (
        WITH RECURSIVE unused (digest, previous) AS (
            SELECT x'', old.last_link
            UNION ALL
            SELECT link.digest, link.previous FROM unused JOIN links link ON link.digest = unused.previous
            WHERE NOT EXISTS (SELECT 1 FROM run_parts WHERE last_link = link.digest)
              AND NOT EXISTS (SELECT 1 FROM links next WHERE next.previous = link.digest AND next.digest <> unused.digest)
        )
        SELECT digest FROM unused
    );
END;

CREATE TRIGGER drop_unused_document AFTER DELETE ON links
BEGIN
    DELETE FROM documents WHERE digest = old.document AND NOT EXISTS (SELECT 1 FROM links WHERE document = old.document);
END;

-- The start of a run's last message and of its answer, under the run's seq.
CREATE VIRTUAL TABLE run_search USING fts5 (words, tokenize = 'ascii', detail = none, columnsize = 0);
INSERT INTO run_search (run_search, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER drop_run_leftovers BEFORE DELETE ON runs
BEGIN
    DELETE FROM run_search WHERE rowid = old.seq;
    -- An upstream run may still get its true usage while its agent exists, or a tool loop goes on.
    DELETE FROM upstream_runs
    WHERE run_seq = old.seq AND (estimated IS 0 OR created_at < (unixepoch() - 86400) * 1000)
      AND agent_id NOT IN (SELECT id FROM agents);
END;

-- What the user chose in the dashboard, as one JSON object.
CREATE TABLE preferences (
    id   INTEGER PRIMARY KEY CHECK (id = 1),
    body TEXT NOT NULL
) STRICT;

INSERT INTO preferences VALUES (1, '{}');

CREATE TABLE sign_ins (
    digest     BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
