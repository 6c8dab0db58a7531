-- A watch that has seen its repro fail, and is not due for a century.

INSERT INTO watches (spec, contents, title, toolchain, every_seconds, owner, submitter, private, state, status, due_at, checked_at)
SELECT spec, contents, 'k.cl on kernelc', toolchain, 3600, owner, submitter, false,
       '{"branch":"main","newest":"2.0","repro":{"failing":{"good":"1.0","bad":"1.1","latest":"2.0","source":"runs"}},"is_higher_worse":null}',
       'failing', now() + interval '100 years', now()
FROM jobs WHERE id = 1;
INSERT INTO watched_revisions (watch_id, revision, trial, change, job_id)
VALUES (1, '2.0', '{"revision":"2.0","verdict":"bad","runs":3,"showed":3}', 'broke again at 1.1 of kernelc', 1);

-- A job that can be told to have the culprit of job 901 only by that job's new column.
INSERT INTO jobs (id, spec, contents, recipe, toolchain, owner, submitter, wake_at, outcome, report, finished_at, culprit, symptom)
OVERRIDING SYSTEM VALUE
SELECT 902, spec, contents, recipe, 'another', owner, submitter, NULL, outcome, report, finished_at, culprit, symptom
FROM jobs WHERE id = 901;
