//! The replies of release 0.1.0, which every later release must still give.
//!
//! Each file in `tests/golden` is a transcript: commands and gRPC calls, each followed by the reply
//! that the real 0.1.0 program gave. [`transcript`] describes the format. A test plays one against
//! today's program. Each reply must have every recorded field with the same value, and may have
//! more fields. Where a reply differs on purpose, the transcript says so and why.
//!
//! To add a step, write it without a reply, build commit af90046, and record from that program:
//!
//! ```sh
//! COLOSSUS_RECORD_FROM=/path/to/colossus-0.1.0 cargo test --workspace --test e2e golden
//! ```
//!
//! Never record from a later program, since the test would then prove nothing.

mod grpc;
mod player;
mod reply;
pub mod scripted;
mod transcript;

use std::path::PathBuf;

use self::player::Player;
use self::transcript::Transcript;
use crate::support::BINARY;

/// Plays a transcript against today's program, or records it if 0.1.0's program is named.
fn play(name: &str) {
    let path = format!("golden/{name}.txt");
    let mut transcript = Transcript::parse(&std::fs::read_to_string(&path).unwrap());
    let released = std::env::var_os("COLOSSUS_RECORD_FROM").map(PathBuf::from);
    let is_recording = released.is_some();
    let mut player = Player::new(released.unwrap_or_else(|| BINARY.clone()));

    let mut differences = Vec::new();
    for step in &mut transcript.steps {
        let Some(reply) = player.take(step) else {
            continue;
        };
        if is_recording {
            step.recorded = Some(reply);
            continue;
        }
        let place = format!("{path}:{}", step.line_number);
        let Some(recorded) = &step.recorded else {
            panic!("{place} has no reply; record one from 0.1.0");
        };
        for difference in reply.differences_from(recorded, &step.growing) {
            differences.push(format!("{place}: {difference}"));
        }
    }

    if is_recording {
        std::fs::write(&path, transcript.to_string()).unwrap();
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn runs_and_sessions_reply_as_released() {
    play("runs");
}

#[test]
fn work_records_reply_as_released() {
    play("work");
}

#[test]
fn workflows_and_triggers_reply_as_released() {
    play("workflows");
}

#[test]
fn settings_and_evidence_reply_as_released() {
    play("settings");
}

#[test]
fn extensions_reply_as_released() {
    play("extensions");
}

#[test]
fn the_grpc_api_replies_as_released() {
    play("grpc");
}

#[test]
fn the_grpc_transcript_calls_every_released_method() {
    let transcript = std::fs::read_to_string("golden/grpc.txt").unwrap();
    let methods = grpc::released_methods();
    assert_eq!(methods.len(), 21);
    for method in methods {
        let call = format!("\nrpc {} ", method.name());
        assert!(transcript.contains(&call), "{}", method.name());
    }
}
