-- A job with a title, and a worker that has reported its load and its disk.

INSERT INTO jobs (id, spec, contents, recipe, toolchain, owner, submitter, wake_at, outcome, report, finished_at, title, repro)
OVERRIDING SYSTEM VALUE
SELECT 901, replace(spec, '"repro":', '"title":"A barrier no longer compiles","repro":'), contents, recipe, toolchain, owner,
       submitter, NULL, outcome, report, finished_at, 'A barrier no longer compiles', 'k.cl'
FROM jobs WHERE id = 1;
INSERT INTO job_words VALUES (901, '#901 kernelc a barrier no longer compiles k.cl');

UPDATE workers SET usage = '{"load":1.5,"cores":2,"free_disk_bytes":1073741824}', last_seen = now() - interval '10 minutes'
WHERE id = 1;
