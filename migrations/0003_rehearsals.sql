-- A job that was read from a report may go on with another reading of it. The observations up to this one are of
-- earlier readings, and its engine does not see them.
ALTER TABLE jobs ADD COLUMN restarted_after integer NOT NULL DEFAULT 0;

-- The last command that read each issue, which a reply to the bot's question goes on from.
CREATE TABLE commands (
    -- In lower case.
    issue text PRIMARY KEY,
    -- The job keys that it and the commands before it gave.
    keys text NOT NULL,
    -- The writer who began it, whose limits its jobs count against.
    owner text NOT NULL,
    -- How often the reporter has replied since.
    replies integer NOT NULL,
    -- Null if the bot asked before it started a job.
    job_id bigint REFERENCES jobs ON DELETE CASCADE
);
