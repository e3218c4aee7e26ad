-- Its one row says what this database expects of a server.
CREATE TABLE installation (
    id boolean PRIMARY KEY CHECK (id),
    key_fingerprint text NOT NULL,
    schema_fingerprint text NOT NULL,
    -- Where the tables are in their cluster. A restore changes that.
    location text NOT NULL,
    -- The port that `--local` has picked for connectors.
    local_port integer
);

CREATE TABLE users (
    id uuid PRIMARY KEY,
    issuer text NOT NULL,
    subject text NOT NULL,
    name text NOT NULL,
    UNIQUE (issuer, subject)
);

CREATE TABLE sign_ins (
    state_hash text PRIMARY KEY,
    sealed bytea NOT NULL,
    expires_at timestamptz NOT NULL DEFAULT now() + interval '10 minutes'
);

CREATE TABLE browser_sessions (
    token_hash text PRIMARY KEY,
    user_id uuid NOT NULL REFERENCES users,
    expires_at timestamptz NOT NULL DEFAULT now() + interval '8 hours'
);

CREATE TABLE projects (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    retention_days integer
);

CREATE TABLE memberships (
    project_id uuid REFERENCES projects,
    user_id uuid REFERENCES users,
    roles text[] NOT NULL,
    PRIMARY KEY (project_id, user_id)
);
CREATE INDEX memberships_by_user ON memberships (user_id);

CREATE TABLE agents (
    id uuid PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    name text NOT NULL,
    host text NOT NULL,
    workspace text NOT NULL,
    scopes text[] NOT NULL,
    tools text[] NOT NULL,
    problem text,
    is_revoked boolean NOT NULL DEFAULT false,
    -- Orders its outbox. A sequence would not do, since that can commit out of order.
    last_position bigint NOT NULL DEFAULT 0
);
CREATE INDEX agents_by_project ON agents (project_id, id);

-- Apart from `agents`, so that renewing many at once waits for no agent's lock.
CREATE TABLE leases (
    agent_id uuid PRIMARY KEY REFERENCES agents,
    generation bigint NOT NULL DEFAULT 0,
    expires_at timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 40);

-- Its secret is computed from its id with the server's key, and is stored nowhere.
CREATE TABLE invitations (
    id uuid PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    created_by uuid NOT NULL REFERENCES users,
    expires_at timestamptz NOT NULL DEFAULT now() + interval '10 minutes',
    agent_id uuid REFERENCES agents
);

CREATE TABLE certificates (
    fingerprint text PRIMARY KEY,
    agent_id uuid NOT NULL REFERENCES agents,
    key_hash text NOT NULL,
    pem text NOT NULL,
    expires_at timestamptz NOT NULL,
    -- The certificate with which it was requested, until it has first connected.
    replaces text
);
CREATE INDEX certificates_by_agent ON certificates (agent_id);

CREATE TABLE threads (
    id uuid PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    agent_id uuid NOT NULL REFERENCES agents,
    title text NOT NULL,
    session_id text,
    is_archived boolean NOT NULL DEFAULT false,
    last_task_id uuid NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX threads_by_activity ON threads (project_id, is_archived, last_task_id);
CREATE INDEX threads_by_age ON threads (project_id, updated_at);

CREATE TABLE tasks (
    id uuid PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    agent_id uuid NOT NULL REFERENCES agents,
    thread_id uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    -- That of its start, in the agent's outbox.
    position bigint NOT NULL,
    author text NOT NULL,
    prompt text NOT NULL,
    status text NOT NULL DEFAULT 'queued',
    is_active boolean NOT NULL DEFAULT true,
    problem text,
    run_id text,
    -- These have the type `json`, because `jsonb` cannot hold a NUL that a tool has printed.
    approvals json NOT NULL DEFAULT '[]',
        -- The whole of those approvals, as a JSON array. Lists do not read it.
    approval_bodies text NOT NULL DEFAULT '[]',
    question json,
    needs_answer boolean NOT NULL DEFAULT false,
    last_number bigint NOT NULL DEFAULT 0,
    last_cursor text,
    stored_bytes bigint NOT NULL DEFAULT 0,
    is_cut boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX tasks_by_project ON tasks (project_id, id);
CREATE INDEX tasks_by_thread ON tasks (thread_id, id);
CREATE INDEX active_tasks ON tasks (agent_id) WHERE is_active;
CREATE INDEX asking_tasks ON tasks (project_id, id) WHERE needs_answer;

CREATE TABLE events (
    task_id uuid REFERENCES tasks ON DELETE CASCADE,
    number bigint,
    event text NOT NULL,
    PRIMARY KEY (task_id, number)
);

CREATE TABLE commands (
    id uuid PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    agent_id uuid NOT NULL REFERENCES agents,
    task_id uuid REFERENCES tasks ON DELETE CASCADE,
    operation text NOT NULL,
    -- The request as the connector gets it, without the id of its run or session.
    arguments json NOT NULL,
    -- The approval or the question that it answers.
    answers text,
    state text NOT NULL DEFAULT 'queued',
        only_reads boolean NOT NULL,
    reply text,
    problem_kind text,
    problem text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX commands_by_task ON commands (task_id, id);
CREATE INDEX reading_commands ON commands (agent_id, id) WHERE only_reads;

-- A row lasts until its command has a receipt.
CREATE TABLE outbox (
    agent_id uuid REFERENCES agents,
    position bigint,
    command_id uuid NOT NULL UNIQUE REFERENCES commands ON DELETE CASCADE,
    sent_generation bigint,
    is_held boolean NOT NULL DEFAULT false,
    PRIMARY KEY (agent_id, position)
);

CREATE TABLE idempotency_keys (
    user_id uuid REFERENCES users,
    -- It is nil for a request that concerns no project.
    project_id uuid,
    key text,
    request_hash text NOT NULL,
    -- It has only ids, so it can outlast a thread's content.
    reply json,
    PRIMARY KEY (user_id, project_id, key)
);

CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id uuid NOT NULL REFERENCES projects,
    time timestamptz NOT NULL DEFAULT now(),
    actor_id uuid,
    actor text NOT NULL,
    action text NOT NULL,
    target_id uuid NOT NULL,
    detail text NOT NULL
);
CREATE INDEX audit_by_project ON audit (project_id, id);
