//! Checks that contracts come back whole from their JSON, and that their schemas are true of it.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::VariantNames;

use super::*;
use crate::domain::{AccessProfile, ActionClass, ApprovalMode, Verdict};

const RUN: &str = "01900000-0000-7000-8000-000000000001";
const SESSION: &str = "01900000-0000-7000-8000-000000000002";
const TIME: &str = "2026-01-01T00:00:00.000Z";

/// Whether `json` fits the schemas of `T` for both reading and writing.
fn fits_schema<T: JsonSchema>(json: &Value) -> bool {
    let settings = SchemaSettings::draft2020_12;
    [settings().for_serialize(), settings().for_deserialize()]
        .into_iter()
        .all(|settings| {
            let schema = settings.into_generator().into_root_schema_for::<T>();
            let options = jsonschema::options().should_validate_formats(true);
            options.build(schema.as_value()).unwrap().is_valid(json)
        })
}

/// Reads `json`, and checks that it fits the schema and is written back the same.
fn round_trip<T: Serialize + DeserializeOwned + JsonSchema>(json: Value) -> T {
    assert!(fits_schema::<T>(&json), "{json}");
    let value = T::deserialize(&json).unwrap();
    assert_eq!(serde_json::to_value(&value).unwrap(), json);
    value
}

fn check_names<T>()
where
    T: VariantNames + FromStr<Err = String> + Display + Debug + PartialEq,
    T: Serialize + DeserializeOwned + JsonSchema,
{
    for name in T::VARIANTS {
        let variant: T = round_trip(json!(name));
        assert_eq!(variant.to_string(), *name);
        assert_eq!(name.parse(), Ok(variant));
    }
    let refusal = format!("\"other\" is not one of {}", T::VARIANTS.join(", "));
    assert_eq!("other".parse::<T>(), Err(refusal));
    assert!(T::deserialize(json!("other")).is_err());
    assert!(!fits_schema::<T>(&json!("other")));
}

fn error_json() -> Value {
    json!({"kind": "timeout", "message": "too slow", "remedy": null, "retryable": true})
}

fn run_json() -> Value {
    json!({
        "id": RUN, "session_id": SESSION, "status": "failed", "role": "primary", "profile": "p",
        "model": "m", "output": "", "citations": [], "usage": Usage::default(), "denied_calls": 0,
        "event_count": 3,
        "started_at": TIME, "elapsed_seconds": 0.5, "unknown_effects": [], "plan_id": null,
        "goal_id": null, "job_id": null, "workflow_run_id": null, "parent_run_id": null,
        "caller": "app:a", "agent": null, "branch_run_id": null, "error": error_json(), })
}
fn job_json() -> Value {
    json!({
        "id": RUN, "task": "look", "agent": null, "status": "failed", "parent_run_id": null,
        "parent_session_id": null, "run_id": RUN, "session_id": SESSION,
        "earlier_session_ids": [], "output": "", "usage": Usage::default(),
        "error": error_json(), "created_at": TIME, "updated_at": TIME,
    })
}

fn error_of_a_run() -> Error {
    Error::new(ErrorKind::Timeout, "too slow")
        .with_retry_after(Duration::from_secs(2))
        .in_run(RUN.parse().unwrap(), SESSION.parse().unwrap())
}

#[test]
fn a_variant_has_one_name_in_json_text_and_schema() {
    check_names::<AccessProfile>();
    check_names::<ActionClass>();
    check_names::<AnchorState>();
    check_names::<Answer>();
    check_names::<ApprovalMode>();
    check_names::<Ending>();
    check_names::<ErrorKind>();
    check_names::<GoalStatus>();
    check_names::<JobStatus>();
    check_names::<MemoryScope>();
    check_names::<NoteStatus>();
    check_names::<PlanStatus>();
    check_names::<ResearchDepth>();
    check_names::<ResearchStatus>();
    check_names::<RunStatus>();
    check_names::<Scope>();
    check_names::<SnapshotMethod>();
    check_names::<SourceKind>();
    check_names::<StepKind>();
    check_names::<StepState>();
    check_names::<TaskStatus>();
    check_names::<ToolStatus>();
    check_names::<Verdict>();
    check_names::<WaitKind>();
    check_names::<WorkflowStatus>();
    assert_eq!(ApprovalMode::RiskAuto.as_str(), "risk-auto");
    assert_eq!(format!("{:<10}|", Scope::RunsRead), "runs:read |");
}

#[test]
fn ids_and_times_are_strings_of_their_format() {
    round_trip::<RunId>(json!(RunId::generate()));
    round_trip::<Timestamp>(json!(Timestamp::now()));
    assert!(!fits_schema::<RunId>(&json!("run-1")));
    assert!(!fits_schema::<Timestamp>(&json!("yesterday")));
}

#[test]
fn an_error_keeps_its_run_and_its_wait() {
    let error: Error = round_trip(json!(error_of_a_run()));
    assert_eq!(error.run_id(), RUN.parse().ok());
    assert_eq!(error.session_id(), SESSION.parse().ok());
    assert_eq!(error.retry_after(), Some(Duration::from_secs(2)));
}

#[test]
fn a_stored_error_has_only_its_four_fields() {
    let end = RunEnd {
        denied_calls: 0,
        error: Some(error_of_a_run()),
        usage: Usage::default(),
        citations: Vec::new(),
        output_from: None,
        rerouted: None,
        unknown_effects: Vec::new(),
        agent: None,
        branch: None,
    };
    let stored = serde_json::to_string(&end).unwrap();
    let start =
        r#"{"error":{"kind":"timeout","message":"too slow","remedy":null,"retryable":true},"#;
    assert!(stored.starts_with(start), "{stored}");
}

#[test]
fn the_error_of_a_run_or_a_job_gets_its_run_back() {
    let run: RunInfo = round_trip(run_json());
    assert_eq!(run.error.unwrap().run_id(), Some(run.id));
    let job: JobInfo = round_trip(job_json());
    assert_eq!(job.error.unwrap().run_id(), job.run_id);
}

#[test]
fn every_run_event_is_an_object_with_a_type() {
    let approval = json!({
        "id": RUN, "reason": "it writes", "preview": null, "request_hash": "00",
        "request": {
            "action": "filesystem.write", "class": "mutation", "tool": null, "caller": "cli:local",
            "session_id": null, "run_id": null, "workflow_run_id": null, "call_id": null,
            "arguments": {"path": "a"}, "resources": ["a"],
        },
    });
    let snapshot = json!({
        "id": RUN, "created_at": TIME, "method": "model", "replaced_messages": 2, "summary": "s",
    });
    let delay = Duration::from_millis(1500);
    let events = [
        ("text", json!({"text": "Hello"})),
        ("usage", json!(Usage::default())),
        (
            "tool_call",
            json!({"id": "c", "name": "a.b", "arguments": "{}"}),
        ),
        ("tool_progress", json!({"call_id": "c", "text": "half"})),
        (
            "tool_result",
            json!({"call_id": "c", "name": "a.b", "status": "failed", "content": ""}),
        ),
        ("approval", approval),
        (
            "retry",
            json!({"error": error_of_a_run(), "model": "m", "delay": delay}),
        ),
        ("compacted", snapshot),
        ("steered", json!({"text": "Stop"})),
        ("notice", json!({"text": "Approved"})),
        ("child", job_json()),
        (
            "step",
            json!({"path": "each[2].review", "state": "waiting"}),
        ),
        ("finished", run_json()),
    ];
    for (name, mut event) in events {
        event["type"] = name.into();
        round_trip::<RunEvent>(event);
    }
    assert!(!fits_schema::<RunEvent>(&json!({"type": "text"})));
}

#[test]
fn a_message_names_its_attachments_without_their_data() {
    let attachment = Attachment::new("notes.txt", "words").unwrap();
    assert_eq!(round_trip::<Attachment>(json!(attachment)), attachment);

    let message = Message::User {
        content: "Read this".into(),
        attachments: vec![attachment],
        from_runtime: false,
        run_id: None,
    };
    let names = json!([{"name": "notes.txt", "media_type": "text/plain"}]);
    assert_eq!(json!(message)["attachments"], names);
    round_trip::<Message>(json!(message));
}
