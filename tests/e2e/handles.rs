//! A handle that is connected to a worker does what a local one does.
//!
//! Each test in `for_both!` runs once with each kind of handle, and asserts the same results.

/// Declares two tests for each of these functions, which take the [`Kind`] of handle to use.
macro_rules! for_both {
    ($($test:ident),+ $(,)?) => {
        mod local {$(
            #[tokio::test]
            async fn $test() {
                crate::handles::in_time(super::$test(crate::handles::Kind::Local)).await;
            }
        )+}

        mod connected {$(
            #[tokio::test]
            async fn $test() {
                crate::handles::in_time(super::$test(crate::handles::Kind::Connected)).await;
            }
        )+}
    };
}

/// Reads something through the handle and returns it. The process that has the workspace open must
/// read the same, field for field.
macro_rules! read {
    ($subject:ident . $($call:tt)+) => {{
        let through_handle = $subject.handle.$($call)+.await.unwrap();
        let direct = $subject.host.$($call)+.await.unwrap();
        assert_eq!(format!("{through_handle:?}"), format!("{direct:?}"));
        through_handle
    }};
}

mod limits;
mod own_code;
mod runs;
mod service;
mod work;
mod workspace;

use std::time::Duration;

use colossus_sdk::{Colossus, Model, Open, Run, RunEvent, RunId, RunStatus, Underway};
use serde_json::{Value, json};

use crate::support::World;
use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::served::serve;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Local,
    Connected,
}

/// The handle under test, and what is behind it.
struct Subject {
    handle: Colossus,
    /// The handle that opened the workspace.
    host: Colossus,
    _worker: Option<Underway<()>>,
    world: World,
}

impl Subject {
    /// Opens a workspace that allows everything.
    async fn new(kind: Kind) -> Self {
        Self::with(kind, |world| world.open_with(json!({})).model(model())).await
    }

    /// Opens a workspace as `open` says. A worker and its client are both opened that way.
    async fn with(kind: Kind, open: impl Fn(&World) -> Open) -> Self {
        let world = World::new();
        let host = open(&world).await.unwrap();
        let mut handle = host.clone();
        let mut worker = None;
        if kind == Kind::Connected {
            worker = Some(serve(&host.worker()).await);
            handle = open(&world).prefer_worker().await.unwrap();
        }
        assert_eq!(handle.is_connected(), kind == Kind::Connected);
        Self {
            handle,
            host,
            _worker: worker,
            world,
        }
    }

    async fn until_run_is(&self, id: RunId, status: RunStatus) {
        while self.handle.runs().get(id).await.unwrap().status != status {
            pause().await;
        }
    }
}

/// A prompt that [`ask_for`] made has the model call that tool, and "stay silent" gets no
/// reply. Otherwise the model repeats the last thing that it was told.
fn model() -> Model {
    reactive(async |asked: Asked| {
        let last = asked.last();
        if last.contains("stay silent") {
            return std::future::pending().await;
        }
        match last
            .strip_prefix("call ")
            .and_then(|rest| rest.split_once(' '))
        {
            Some((tool, json)) => call(tool.to_owned().leak(), serde_json::from_str(json).unwrap()),
            None => say(last),
        }
    })
}

fn ask_for(tool: &str, arguments: Value) -> String {
    format!("call {tool} {arguments}")
}

/// Reads a run's events until one shows a tool's progress, and returns its text.
async fn next_progress(run: &mut Run) -> String {
    loop {
        if let RunEvent::ToolProgress { text, .. } = run.next().await.unwrap() {
            return text;
        }
    }
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(10)).await;
}

/// Fails a test that waits for something which never happens.
async fn in_time(test: impl Future<Output = ()>) {
    let limit = Duration::from_secs(60);
    tokio::time::timeout(limit, Box::pin(test)).await.unwrap();
}
