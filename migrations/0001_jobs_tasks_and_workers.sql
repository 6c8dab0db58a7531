-- JSON is kept as text, since jsonb cannot hold the NUL characters that a repro may print.

CREATE TABLE tokens (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    role text NOT NULL CHECK (role IN ('admin', 'user', 'worker')),
    name text NOT NULL,
    hash bytea NOT NULL UNIQUE,
    -- Made by a server for its own built-in workers.
    internal boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

CREATE TABLE jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The frozen job without its files, and the files.
    spec text NOT NULL,
    contents text NOT NULL,
    -- A hash of what the toolchain's builds are made from.
    recipe text NOT NULL,
    toolchain text NOT NULL,
    good text,
    bad text,
    owner text NOT NULL,
    submitter text NOT NULL,
    issue text,
    private boolean NOT NULL DEFAULT false,
    idempotency_key text,
    request_hash text,
    -- Labels that keep all of its builds on one kind of builder, and its runs where those work.
    builder text,
    platform text,
    observations integer NOT NULL DEFAULT 0,
    -- When the engine is next asked. Null once it has finished.
    wake_at timestamptz DEFAULT now(),
    progress text,
    outcome text,
    report text,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    finished_at timestamptz,
    UNIQUE (owner, idempotency_key),
    CHECK ((finished_at IS NULL) = (report IS NULL))
);
CREATE INDEX jobs_to_wake ON jobs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX jobs_active ON jobs (owner) WHERE finished_at IS NULL;
CREATE INDEX jobs_by_toolchain ON jobs (toolchain, id);
CREATE INDEX jobs_by_outcome ON jobs (outcome, id);
CREATE INDEX jobs_by_issue ON jobs (lower(issue), id) WHERE issue IS NOT NULL;

CREATE TABLE workers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token_id bigint NOT NULL REFERENCES tokens,
    instance text NOT NULL,
    name text NOT NULL,
    hello text NOT NULL,
    sickness text,
    draining boolean NOT NULL DEFAULT false,
    has_left boolean NOT NULL DEFAULT false,
    last_seen timestamptz NOT NULL DEFAULT now(),
    UNIQUE (token_id, instance)
);

CREATE TABLE tasks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    kind text NOT NULL,
    revision text,
    spec text NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'leased', 'done', 'dropped')),
    requires text[] NOT NULL,
    -- Workers that have its build, and workers that it has just failed on.
    prefers bigint[] NOT NULL DEFAULT '{}',
    avoids bigint[] NOT NULL DEFAULT '{}',
    speculative boolean NOT NULL DEFAULT false,
    -- Its place in the queue.
    turn timestamptz NOT NULL,
    -- Rises with each lease, and fences out the holders of earlier ones.
    attempt integer NOT NULL DEFAULT 0,
    losses integer NOT NULL DEFAULT 0,
    worker_id bigint REFERENCES workers,
    lease_until timestamptz,
    -- Its place among the job's observations.
    observation integer,
    fact text,
    -- A history without the words that only a report needs. Decisions read this in place of the fact.
    outline text,
    result text,
    gpu text,
    faulted boolean NOT NULL DEFAULT false,
    seconds double precision,
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz
);
ALTER TABLE tasks ALTER outline SET STORAGE EXTERNAL;
CREATE INDEX tasks_queued ON tasks (speculative, turn) WHERE state = 'queued';
CREATE INDEX tasks_leased ON tasks (worker_id) WHERE state = 'leased';
CREATE INDEX tasks_by_job ON tasks (job_id);
-- The queue's indexes fill with dead entries long before a fifth of the table has changed.
ALTER TABLE tasks SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
ALTER TABLE jobs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

CREATE TABLE logs (
    task_id bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    attempt integer NOT NULL,
    chunk integer NOT NULL,
    bytes bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (task_id, attempt, chunk)
);
CREATE INDEX logs_by_age ON logs (created_at);

CREATE TABLE artifacts (
    -- Its name in the store.
    object text PRIMARY KEY,
    key text NOT NULL,
    recipe text NOT NULL,
    builder text,
    revision text NOT NULL,
    hash text,
    bytes bigint NOT NULL DEFAULT 0,
    -- Null until its worker has confirmed the upload, and again once it is to be deleted.
    description text,
    used_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX artifacts_ready ON artifacts (key) WHERE description IS NOT NULL;
CREATE INDEX artifacts_by_key ON artifacts (key);
CREATE INDEX artifacts_by_recipe ON artifacts (recipe);

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint REFERENCES jobs ON DELETE CASCADE,
    issue text NOT NULL,
    body text NOT NULL,
    -- Hidden in the comment, so that it is recognised when GitHub's reply is lost.
    marker text NOT NULL DEFAULT gen_random_uuid(),
    attempts integer NOT NULL DEFAULT 0,
    -- Null once it is posted or given up.
    send_at timestamptz DEFAULT now(),
    comment_id bigint,
    error text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX outbox_due ON outbox (send_at) WHERE send_at IS NOT NULL;
CREATE INDEX outbox_by_job ON outbox (job_id);
