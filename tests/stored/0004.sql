-- A follow that was stopped, with one of its two commits in the store.

INSERT INTO jobs (id, spec, contents, recipe, toolchain, owner, submitter, builder, wake_at, is_follow)
OVERRIDING SYSTEM VALUE
SELECT 900, spec, '{}', recipe, toolchain, 'follows', 'admin', builder, NULL, true FROM jobs WHERE id = 1;

INSERT INTO follows (job_id, request, stopped_at) VALUES (900, '{"toolchain":"kernelc","since":"2023-11-14","every":2}', now());

INSERT INTO followed_commits (follow_id, revision, ordinal, committed_at, was_built) VALUES
    (1, '5bcc0e289e8aff48c7a5c8716a6db1098ddfac37', 0, '2023-11-15 00:00:00+00', true),
    (1, '0000000000000000000000000000000000000001', 1, '2023-11-16 00:00:00+00', false);
