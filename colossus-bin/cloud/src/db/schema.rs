//! The tables, as Diesel knows them. `migrations` creates them, and says what they mean.

diesel::table! {
    installation {
        id -> Bool,
        key_fingerprint -> Text,
        schema_fingerprint -> Text,
        location -> Text,
        local_port -> Nullable<Int4>,
    }
}

diesel::table! {
    users {
        id -> Uuid,
        issuer -> Text,
        subject -> Text,
        name -> Text,
    }
}

diesel::table! {
    sign_ins (state_hash) {
        state_hash -> Text,
        sealed -> Bytea,
        expires_at -> Timestamptz,
    }
}

diesel::table! {
    browser_sessions (token_hash) {
        token_hash -> Text,
        user_id -> Uuid,
        expires_at -> Timestamptz,
    }
}

diesel::table! {
    projects {
        id -> Uuid,
        name -> Text,
        retention_days -> Nullable<Int4>,
    }
}

diesel::table! {
    memberships (project_id, user_id) {
        project_id -> Uuid,
        user_id -> Uuid,
        roles -> Array<Text>,
    }
}

diesel::table! {
    agents {
        id -> Uuid,
        project_id -> Uuid,
        name -> Text,
        host -> Text,
        workspace -> Text,
        scopes -> Array<Text>,
        tools -> Array<Text>,
        problem -> Nullable<Text>,
        is_revoked -> Bool,
        last_position -> Int8,
    }
}

diesel::table! {
    leases (agent_id) {
        agent_id -> Uuid,
        generation -> Int8,
        expires_at -> Timestamptz,
    }
}

diesel::table! {
    invitations {
        id -> Uuid,
        project_id -> Uuid,
        created_by -> Uuid,
        expires_at -> Timestamptz,
        agent_id -> Nullable<Uuid>,
    }
}

diesel::table! {
    certificates (fingerprint) {
        fingerprint -> Text,
        agent_id -> Uuid,
        key_hash -> Text,
        pem -> Text,
        expires_at -> Timestamptz,
        replaces -> Nullable<Text>,
    }
}

diesel::table! {
    threads {
        id -> Uuid,
        project_id -> Uuid,
        agent_id -> Uuid,
        title -> Text,
        session_id -> Nullable<Text>,
        is_archived -> Bool,
        last_task_id -> Uuid,
        updated_at -> Timestamptz,
    }
}

diesel::table! {
    tasks {
        id -> Uuid,
        project_id -> Uuid,
        agent_id -> Uuid,
        thread_id -> Uuid,
        position -> Int8,
        author -> Text,
        prompt -> Text,
        status -> Text,
        is_active -> Bool,
        problem -> Nullable<Text>,
        run_id -> Nullable<Text>,
        approvals -> Json,
        approval_bodies -> Text,
        question -> Nullable<Json>,
        needs_answer -> Bool,
        last_number -> Int8,
        last_cursor -> Nullable<Text>,
        stored_bytes -> Int8,
        is_cut -> Bool,
        created_at -> Timestamptz,
    }
}

diesel::table! {
    events (task_id, number) {
        task_id -> Uuid,
        number -> Int8,
        event -> Text,
    }
}

diesel::table! {
    commands {
        id -> Uuid,
        project_id -> Uuid,
        agent_id -> Uuid,
        task_id -> Nullable<Uuid>,
        operation -> Text,
        arguments -> Json,
        answers -> Nullable<Text>,
        state -> Text,
        only_reads -> Bool,
        reply -> Nullable<Text>,
        problem_kind -> Nullable<Text>,
        problem -> Nullable<Text>,
        created_at -> Timestamptz,
    }
}

diesel::table! {
    outbox (agent_id, position) {
        agent_id -> Uuid,
        position -> Int8,
        command_id -> Uuid,
        sent_generation -> Nullable<Int8>,
        is_held -> Bool,
    }
}

diesel::table! {
    idempotency_keys (user_id, project_id, key) {
        user_id -> Uuid,
        project_id -> Uuid,
        key -> Text,
        request_hash -> Text,
        reply -> Nullable<Json>,
    }
}

diesel::table! {
    audit {
        id -> Int8,
        project_id -> Uuid,
        time -> Timestamptz,
        actor_id -> Nullable<Uuid>,
        actor -> Text,
        action -> Text,
        target_id -> Uuid,
        detail -> Text,
    }
}

diesel::joinable!(browser_sessions -> users (user_id));
diesel::joinable!(memberships -> projects (project_id));
diesel::joinable!(memberships -> users (user_id));
diesel::joinable!(leases -> agents (agent_id));
diesel::joinable!(outbox -> commands (command_id));
diesel::allow_tables_to_appear_in_same_query!(browser_sessions, memberships, projects, users);
diesel::allow_tables_to_appear_in_same_query!(agents, leases);
diesel::allow_tables_to_appear_in_same_query!(commands, outbox);
diesel::allow_tables_to_appear_in_same_query!(tasks, threads);
