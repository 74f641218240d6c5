-- `runs` gets no new column, as a process of the last release may still be reading all of them.
-- Here and in the tables below, an unknown client or project is the empty string.
CREATE VIEW run_origins AS
SELECT
    seq,
    -- A job stands alone in the history, although its agent may do other jobs too.
    iif(kind = 'worker', id, conversation) AS conversation,
    ifnull(details ->> '$.origin.client', '') AS client,
    coalesce(details ->> '$.origin.project', details ->> 'cwd', '') AS project,
    -- Titles, reviews and sub-agents' runs are not steps of the conversation itself.
    ifnull(details ->> 'purpose', 'turn') = 'turn' AS is_step,
    ifnull(details ->> 'continuation', '') LIKE 'rebuilt%' AS is_rebuilt
FROM runs;

-- The pages show this end of an id.
CREATE INDEX runs_by_short_id ON runs (substr(id, -8));

-- A bill can arrive after its run has been deleted.
ALTER TABLE upstream_runs ADD COLUMN client TEXT NOT NULL DEFAULT '';
ALTER TABLE upstream_runs ADD COLUMN project TEXT NOT NULL DEFAULT '';

-- A local agent's usage comes as one total, which is set against all its bills. So a bill now outlives its run.
CREATE INDEX upstream_runs_by_agent ON upstream_runs (agent_id);

DROP TRIGGER drop_run_leftovers;
CREATE TRIGGER drop_run_leftovers BEFORE DELETE ON runs
BEGIN
    DELETE FROM run_search WHERE rowid = old.seq;
END;

-- Upstream runs that were deleted earlier have left only the two other counts.
ALTER TABLE totals ADD COLUMN billed_runs INTEGER NOT NULL DEFAULT 0;
UPDATE totals SET billed_runs = max(estimated_runs, costed_runs, input_tokens > 0);
UPDATE totals SET billed_runs = max(billed_runs, kept.count)
FROM (
    SELECT is_fake, model, created_at / 900000 AS bucket, count(*) AS count
    FROM upstream_runs WHERE estimated IS NOT NULL GROUP BY 1, 2, 3
) AS kept
WHERE (totals.is_fake, totals.model, totals.bucket) = (kept.is_fake, kept.model, kept.bucket);

-- The same sums as in `totals`, by client and project instead of by model.
CREATE TABLE origin_totals (
    is_fake        INTEGER NOT NULL,
    client         TEXT NOT NULL,
    project        TEXT NOT NULL,
    bucket         INTEGER NOT NULL,
    runs           INTEGER NOT NULL,
    failed_runs    INTEGER NOT NULL,
    billed_runs    INTEGER NOT NULL,
    input_tokens   INTEGER NOT NULL,
    cached_tokens  INTEGER NOT NULL,
    output_tokens  INTEGER NOT NULL,
    estimated_runs INTEGER NOT NULL,
    costed_runs    INTEGER NOT NULL,
    cost_cents     REAL NOT NULL,
    charged_cents  REAL NOT NULL,
    PRIMARY KEY (is_fake, client, project, bucket)
) STRICT, WITHOUT ROWID;

INSERT INTO origin_totals
SELECT is_fake, '', '', bucket, sum(runs), sum(failed_runs), sum(billed_runs), sum(input_tokens), sum(cached_tokens),
    sum(output_tokens), sum(estimated_runs), sum(costed_runs), sum(cost_cents), sum(charged_cents)
FROM totals GROUP BY is_fake, bucket;

-- A row lasts as long as any of its runs does. Like the totals, its figures include the runs that were deleted.
CREATE TABLE conversations (
    last_seq       INTEGER PRIMARY KEY,
    name           TEXT NOT NULL UNIQUE,
    client         TEXT NOT NULL,
    project        TEXT NOT NULL,
    steps          INTEGER NOT NULL,
    side_runs      INTEGER NOT NULL,
    rebuilds       INTEGER NOT NULL DEFAULT 0,
    runs           INTEGER NOT NULL DEFAULT 0,
    failed_runs    INTEGER NOT NULL DEFAULT 0,
    billed_runs    INTEGER NOT NULL DEFAULT 0,
    input_tokens   INTEGER NOT NULL DEFAULT 0,
    cached_tokens  INTEGER NOT NULL DEFAULT 0,
    output_tokens  INTEGER NOT NULL DEFAULT 0,
    estimated_runs INTEGER NOT NULL DEFAULT 0,
    costed_runs    INTEGER NOT NULL DEFAULT 0,
    cost_cents     REAL NOT NULL DEFAULT 0,
    charged_cents  REAL NOT NULL DEFAULT 0
) STRICT;

INSERT INTO conversations (last_seq, name, client, project, steps, side_runs, rebuilds, runs, failed_runs)
SELECT max(seq), origin.conversation, max(client), max(project), sum(is_step), sum(NOT is_step),
    sum(is_rebuilt AND is_step AND ended_at IS NOT NULL), count(ended_at), sum(status IN ('failed', 'interrupted'))
FROM run_origins origin JOIN runs USING (seq) GROUP BY origin.conversation;

UPDATE conversations SET
    billed_runs = billed.count, input_tokens = billed.input, cached_tokens = billed.cached,
    output_tokens = billed.output, estimated_runs = billed.estimated, costed_runs = billed.costed,
    cost_cents = billed.cost, charged_cents = billed.charged
FROM (
    SELECT conversation, count(*) AS count, sum(input_tokens) AS input, sum(cached_tokens) AS cached,
        sum(output_tokens) AS output, sum(estimated) AS estimated, count(cost_cents) AS costed,
        total(cost_cents) AS cost, total(charged_cents) AS charged
    FROM upstream_runs JOIN run_origins ON seq = run_seq WHERE estimated IS NOT NULL GROUP BY conversation
) AS billed
WHERE name = billed.conversation;

CREATE INDEX conversations_by_client ON conversations (client);
CREATE INDEX conversations_by_project ON conversations (project);

CREATE TABLE used_origins (client TEXT, project TEXT, PRIMARY KEY (client, project)) STRICT, WITHOUT ROWID;
INSERT INTO used_origins SELECT client, project FROM conversations UNION SELECT '', '';

CREATE TRIGGER join_conversation AFTER INSERT ON runs
BEGIN
    INSERT INTO used_origins SELECT client, project FROM run_origins WHERE seq = new.seq ON CONFLICT DO NOTHING;
    INSERT INTO conversations (last_seq, name, client, project, steps, side_runs)
    SELECT seq, conversation, client, project, is_step, NOT is_step FROM run_origins WHERE seq = new.seq
    ON CONFLICT (name) DO UPDATE SET
        last_seq = excluded.last_seq,
        client = iif(client = '', excluded.client, client),
        project = iif(project = '', excluded.project, project),
        steps = steps + excluded.steps,
        side_runs = side_runs + excluded.side_runs;
END;

CREATE TRIGGER leave_conversation AFTER DELETE ON runs
BEGIN
    UPDATE conversations
    SET last_seq = ifnull((SELECT max(seq) FROM runs WHERE conversation = name AND kind <> 'worker'), last_seq)
    WHERE last_seq = old.seq;
    DELETE FROM conversations WHERE last_seq = old.seq;
END;

-- This holds no rows. What is inserted into it is added to all three kinds of sums.
CREATE VIEW usage_changes (
    is_fake, model, client, project, conversation, bucket, rebuilds, runs, failed_runs, billed_runs,
    input_tokens, cached_tokens, output_tokens, estimated_runs, costed_runs, cost_cents, charged_cents
) AS SELECT 0, '', '', '', '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 WHERE false;

CREATE TRIGGER add_usage_change INSTEAD OF INSERT ON usage_changes
BEGIN
    INSERT INTO totals (
        is_fake, model, bucket, runs, failed_runs, billed_runs, input_tokens, cached_tokens, output_tokens,
        estimated_runs, costed_runs, cost_cents, charged_cents
    ) VALUES (
        new.is_fake, new.model, new.bucket, new.runs, new.failed_runs, new.billed_runs,
        new.input_tokens, new.cached_tokens, new.output_tokens,
        new.estimated_runs, new.costed_runs, new.cost_cents, new.charged_cents
    ) ON CONFLICT DO UPDATE SET
        runs = runs + new.runs, failed_runs = failed_runs + new.failed_runs,
        billed_runs = billed_runs + new.billed_runs, input_tokens = input_tokens + new.input_tokens,
        cached_tokens = cached_tokens + new.cached_tokens, output_tokens = output_tokens + new.output_tokens,
        estimated_runs = estimated_runs + new.estimated_runs, costed_runs = costed_runs + new.costed_runs,
        cost_cents = cost_cents + new.cost_cents, charged_cents = charged_cents + new.charged_cents;

    INSERT INTO origin_totals VALUES (
        new.is_fake, new.client, new.project, new.bucket, new.runs, new.failed_runs, new.billed_runs,
        new.input_tokens, new.cached_tokens, new.output_tokens,
        new.estimated_runs, new.costed_runs, new.cost_cents, new.charged_cents
    ) ON CONFLICT DO UPDATE SET
        runs = runs + new.runs, failed_runs = failed_runs + new.failed_runs,
        billed_runs = billed_runs + new.billed_runs, input_tokens = input_tokens + new.input_tokens,
        cached_tokens = cached_tokens + new.cached_tokens, output_tokens = output_tokens + new.output_tokens,
        estimated_runs = estimated_runs + new.estimated_runs, costed_runs = costed_runs + new.costed_runs,
        cost_cents = cost_cents + new.cost_cents, charged_cents = charged_cents + new.charged_cents;

    UPDATE conversations SET
        rebuilds = rebuilds + new.rebuilds,
        runs = runs + new.runs, failed_runs = failed_runs + new.failed_runs,
        billed_runs = billed_runs + new.billed_runs, input_tokens = input_tokens + new.input_tokens,
        cached_tokens = cached_tokens + new.cached_tokens, output_tokens = output_tokens + new.output_tokens,
        estimated_runs = estimated_runs + new.estimated_runs, costed_runs = costed_runs + new.costed_runs,
        cost_cents = cost_cents + new.cost_cents, charged_cents = charged_cents + new.charged_cents
    WHERE name = new.conversation;
END;

DROP TRIGGER total_runs;
CREATE TRIGGER total_runs AFTER UPDATE OF ended_at ON runs
WHEN old.ended_at IS NULL AND new.ended_at IS NOT NULL
BEGIN
    INSERT INTO usage_changes
    SELECT new.backend = 'fake', new.model, client, project, conversation, new.created_at / 900000,
        is_rebuilt AND is_step, 1, new.status IN ('failed', 'interrupted'), 0, 0, 0, 0, 0, 0, 0, 0
    FROM run_origins WHERE seq = new.seq;
END;

-- This adds the difference, so that a corrected figure is still counted once.
DROP TRIGGER total_usage;
CREATE TRIGGER total_usage AFTER UPDATE OF estimated ON upstream_runs
BEGIN
    INSERT INTO usage_changes VALUES (
        new.is_fake, new.model, new.client, new.project,
        (SELECT conversation FROM run_origins WHERE seq = new.run_seq), new.created_at / 900000, 0, 0, 0,
        old.estimated IS NULL,
        new.input_tokens - old.input_tokens,
        new.cached_tokens - old.cached_tokens,
        new.output_tokens - old.output_tokens,
        (new.estimated IS 1) - (old.estimated IS 1),
        (new.cost_cents IS NOT NULL) - (old.cost_cents IS NOT NULL),
        ifnull(new.cost_cents, 0) - ifnull(old.cost_cents, 0),
        ifnull(new.charged_cents, 0) - ifnull(old.charged_cents, 0)
    );
END;

-- Requests that never became a run. Repeats of one refusal share a row.
CREATE TABLE refusals (
    seq      INTEGER PRIMARY KEY,
    origin   TEXT NOT NULL, -- JSON
    model    TEXT NOT NULL,
    error    TEXT NOT NULL, -- JSON
    count    INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL
) STRICT;

-- A large document without the data of its images, which no page shows.
CREATE TABLE previews (
    digest BLOB PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    body   TEXT NOT NULL
) STRICT;

-- A cookie alone used to be enough, and other local servers may have seen it.
DELETE FROM sign_ins;
