CREATE TABLE deliveries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    guid text NOT NULL UNIQUE,
    -- The guid is outside the signature, so a repeat is also known by its comment.
    comment_id bigint UNIQUE,
    issue text NOT NULL,
    -- Null some time after it was acted on.
    payload text,
    attempts integer NOT NULL DEFAULT 0,
    -- Null once it was acted on or given up.
    due_at timestamptz DEFAULT now(),
    error text,
    received_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;

-- The App that was created from the dashboard. There is at most one.
CREATE TABLE github_app (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    app_id bigint NOT NULL,
    html_url text NOT NULL,
    pem text NOT NULL,
    webhook_secret text,
    client_id text NOT NULL,
    client_secret text NOT NULL
);

ALTER TABLE outbox
    ADD kind text NOT NULL DEFAULT 'answer' CHECK (kind IN ('answer', 'progress', 'reply')),
    -- The last line of a progress comment, which is edited as it changes.
    ADD status text,
    ADD sent_at timestamptz;

ALTER TABLE jobs ADD disputed_by text;

-- What a search of the jobs looks through. It is apart from them because it is read whole.
CREATE TABLE job_words (
    job_id bigint PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    words text NOT NULL
);
INSERT INTO job_words
SELECT id, lower(concat_ws(' ', '#' || id, toolchain, good, bad, submitter, issue, substring(report FROM '"after":\{"id":"([^"]*)"')))
FROM jobs;

CREATE TABLE sessions (
    hash bytea PRIMARY KEY,
    -- Either the token that was signed in with, or a GitHub account and its rights.
    token_id bigint REFERENCES tokens,
    github_id bigint,
    login text,
    reads text[] NOT NULL DEFAULT '{}',
    writes text[] NOT NULL DEFAULT '{}',
    expires_at timestamptz NOT NULL,
    CHECK ((token_id IS NULL) <> (github_id IS NULL))
);
