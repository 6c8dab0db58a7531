CREATE TABLE watches (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The frozen job without its files, and the files.
    spec text NOT NULL,
    contents text NOT NULL,
    title text NOT NULL,
    toolchain text NOT NULL,
    every_seconds double precision NOT NULL,
    owner text NOT NULL,
    submitter text NOT NULL,
    issue text,
    private boolean NOT NULL,
    -- What the engine knows of the repro, and that in a word.
    state text NOT NULL,
    status text NOT NULL DEFAULT 'unknown',
    error text,
    -- Its job that has not finished.
    job_id bigint,
    -- When its next job starts. Null while it has one, and once it is stopped.
    due_at timestamptz DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    checked_at timestamptz,
    stopped_at timestamptz
);
CREATE INDEX watches_due ON watches (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE watched_revisions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    watch_id bigint NOT NULL REFERENCES watches,
    revision text NOT NULL,
    trial text NOT NULL,
    change text,
    job_id bigint REFERENCES jobs ON DELETE SET NULL,
    checked_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX watched_revisions_by_watch ON watched_revisions (watch_id, id);
CREATE INDEX watched_revisions_by_job ON watched_revisions (job_id);

ALTER TABLE jobs
    ADD watch_id bigint REFERENCES watches,
    -- A watch's job that has seen no change to search for. It is in no list of jobs.
    ADD is_check boolean NOT NULL DEFAULT false,
    -- Of its report: the toolchain and the revision of the first change if that is proved, and the symptom.
    ADD culprit text,
    ADD symptom text;
CREATE INDEX jobs_by_watch ON jobs (watch_id, id) WHERE watch_id IS NOT NULL;
CREATE INDEX jobs_by_culprit ON jobs USING hash (culprit);
CREATE INDEX jobs_by_symptom ON jobs USING hash (symptom);
CREATE INDEX commands_by_job ON commands (job_id);

-- jsonb cannot hold a NUL character.
WITH reports AS MATERIALIZED (
    SELECT id, report ->> 'symptom' AS symptom, report #> '{changes,0}' AS change
    FROM (SELECT id, replace(report, '\u0000', '\ufffd')::jsonb AS report FROM jobs WHERE report IS NOT NULL) AS parsed)
UPDATE jobs SET symptom = reports.symptom, culprit = (
    WITH RECURSIVE levels (depth, level) AS (
        SELECT 0, change UNION ALL SELECT depth + 1, level -> 'inside' FROM levels WHERE level -> 'inside' <> 'null')
    SELECT (level ->> 'toolchain') || ' ' || (level #>> '{after,id}') FROM levels
    WHERE level ->> 'doubt' IS NULL ORDER BY depth DESC LIMIT 1)
FROM reports WHERE reports.id = jobs.id;
