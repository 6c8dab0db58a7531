-- A build may be stored as its difference from the build with the key `base`. `depth` is at least the number of
-- differences between it and one that is whole. Only a build with a `series` is a base.
ALTER TABLE artifacts
    ADD base text,
    ADD depth integer NOT NULL DEFAULT 0,
    ADD series text,
    ADD position bigint,
    -- How long it took to compile. Null if it was only downloaded.
    ADD seconds double precision;
CREATE INDEX artifacts_by_base ON artifacts (base) WHERE base IS NOT NULL;

ALTER TABLE tasks
    -- The key of the build that its lease was offered as a base.
    ADD base text,
    ADD expected_seconds double precision;
-- A job's tasks may share a turn.
DROP INDEX tasks_queued;
CREATE INDEX tasks_queued ON tasks (speculative, turn, id) WHERE state = 'queued';

-- Each follow has a row here that its tasks belong to. It never finishes, and is listed as no job.
ALTER TABLE jobs ADD is_follow boolean NOT NULL DEFAULT false;

CREATE TABLE follows (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL UNIQUE REFERENCES jobs,
    request text NOT NULL,
    -- When its commits are next listed.
    list_at timestamptz NOT NULL DEFAULT now(),
    -- What went wrong last, until that has worked again.
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    stopped_at timestamptz
);

CREATE TABLE followed_commits (
    follow_id bigint NOT NULL REFERENCES follows,
    revision text NOT NULL,
    -- From the oldest.
    ordinal integer NOT NULL,
    committed_at timestamptz NOT NULL,
    -- It came after the follow began.
    is_new boolean NOT NULL DEFAULT false,
    -- It has been built, though the store may have dropped it since.
    was_built boolean NOT NULL DEFAULT false,
    failures integer NOT NULL DEFAULT 0,
    -- Builds that ended in trouble with a machine or the store.
    faults integer NOT NULL DEFAULT 0,
    PRIMARY KEY (follow_id, revision)
);
