-- Fills an empty history with ?1 runs, spread evenly over the last year and over eight models.
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1),
times AS (SELECT n, unixepoch() * 1000 - (?1 - n + 1) * (365 * 86400000 / ?1) AS at FROM numbers)
INSERT INTO runs (seq, id, kind, backend, model, status, owner, conversation, title, created_at, admitted_at, started_at, first_token_at, ended_at, details)
SELECT n, printf('resp_%032x', n), iif(n % 20, 'response', 'worker'), 'cloud', 'model-' || (n * 7 / 3 % 8), iif(n % 53, 'completed', 'failed'),
    'gone', 'thread-' || (n / 25), 'Question ' || n, at, at, at + 900, at + 2000 + n % 3000, at + 9000, '{}'
FROM times;

INSERT INTO upstream_runs (id, run_seq, agent_id, is_fake, model, created_at, input_tokens, cached_tokens, output_tokens, cost_cents, estimated)
SELECT id, seq, 'bc-' || seq, 0, model, created_at, 20000, 15000, 500, 1.5, 0 FROM runs;

INSERT INTO run_events (run_seq, at, level, kind, message)
SELECT seq, created_at, iif(status = 'failed' AND key = 3, 'error', 'info'), value, 'what happened'
FROM runs CROSS JOIN json_each('["sent", "started", "first_token", "ended"]');

INSERT INTO run_search (rowid, words)
SELECT seq, printf('please explain how the parser of module%d handles topic%d in case%d, with a short example', seq % 100, seq % 10007, seq) FROM runs;

INSERT INTO totals (is_fake, model, bucket, runs, failed_runs, input_tokens, cached_tokens, output_tokens, costed_runs, cost_cents)
SELECT 0, model, created_at / 900000, count(*), sum(status = 'failed'), count(*) * 20000, count(*) * 15000, count(*) * 500, count(*), count(*) * 1.5
FROM runs GROUP BY 2, 3;

PRAGMA wal_checkpoint(TRUNCATE);
