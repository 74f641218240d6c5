-- A worker's agent outlives its process, to be reused and followed up. Its `created_at` is that of its latest job.
ALTER TABLE agents ADD COLUMN workspace TEXT;
-- Its rights and its subagent. Only a job with the same profile may reuse it.
ALTER TABLE agents ADD COLUMN profile TEXT;
ALTER TABLE agents ADD COLUMN latest_job TEXT;

-- What the files that a job changed held before, for `undo`.
CREATE TABLE originals (
    run_seq INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest  BLOB NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (run_seq, digest)
) STRICT;
