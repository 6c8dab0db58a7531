-- A command that was acted on, a progress comment that was posted, a disputed answer and a session.

INSERT INTO deliveries (guid, comment_id, issue, attempts, due_at) VALUES ('72d3162e-cc78-11e3-81ab-4c9367dc0958', 41, 'gpu-org/kernels#1', 1, NULL);
INSERT INTO outbox (job_id, issue, kind, body, status, comment_id, attempts, send_at, sent_at)
VALUES (2, 'gpu-org/kernels#1', 'progress', '**Bisecting**', 'Starting.', 42, 0, NULL, now());
UPDATE jobs SET disputed_by = 'a user' WHERE id = 1;
INSERT INTO sessions (hash, github_id, login, reads, writes, expires_at)
VALUES ('\x00', 7, 'writer', '{gpu-org/kernels}', '{gpu-org/kernels}', now() + interval '8 hours');
