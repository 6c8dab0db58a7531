-- A job without a title is called after its repro and its toolchain.
ALTER TABLE jobs ADD title text, ADD repro text;
-- The spec is not cast to JSON, which would fail on a NUL character anywhere in it.
UPDATE jobs SET repro = ('"' || substring(spec FROM '"repro":"((?:[^"\\]|\\["\\])*)","contents":') || '"')::json #>> '{}';
UPDATE job_words SET words = words || ' ' || lower(repro) FROM jobs WHERE id = job_id AND repro IS NOT NULL;

-- Its load and its free disk, as it last reported them. Null if it reports none.
ALTER TABLE workers ADD usage text;
CREATE INDEX tasks_done_by_worker ON tasks (worker_id, started_at) WHERE state = 'done';
