-- Fills an empty history with ?1 runs, spread evenly over the last year. A conversation has 25 runs, and there are
-- eight models, three clients and thirty projects. The database's own triggers add everything up.
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1),
times AS (SELECT n, n / 25 AS thread, unixepoch() * 1000 - (?1 - n + 1) * (365 * 86400000 / ?1) AS at FROM numbers)
INSERT INTO runs (
    seq, id, kind, backend, model, status, owner, conversation, title,
    created_at, admitted_at, started_at, first_token_at, details
)
SELECT n, printf('resp_%032x', n), iif(n % 20, 'response', 'worker'), 'cloud', 'model-' || (n * 7 / 3 % 8),
    iif(n % 53, 'completed', 'failed'), 'gone', 'thread-' || thread, 'Question ' || n,
    at, at, at + 900, at + 2000 + n % 3000,
    json_object('origin', json_object('client', 'client-' || (thread % 3), 'project', '/srv/' || (thread / 3 % 30)))
FROM times;

UPDATE runs SET ended_at = created_at + 9000;

INSERT INTO upstream_runs (id, run_seq, agent_id, is_fake, model, created_at, client, project)
SELECT id, seq, 'bc-' || seq, 0, model, created_at, client, project FROM runs JOIN run_origins USING (seq);

UPDATE upstream_runs
SET input_tokens = 20000, cached_tokens = 15000, output_tokens = 500, cost_cents = 1.5, estimated = 0;

INSERT INTO run_events (run_seq, at, level, kind, message)
SELECT seq, created_at, iif(status = 'failed' AND key = 3, 'error', 'info'), value, 'what happened'
FROM runs CROSS JOIN json_each('["sent", "started", "first_token", "ended"]');

INSERT INTO run_search (rowid, words)
SELECT seq, printf(
    'please explain how the parser of module%d handles topic%d in case%d, with a short example',
    seq % 100, seq % 10007, seq)
FROM runs;

PRAGMA wal_checkpoint(TRUNCATE);
