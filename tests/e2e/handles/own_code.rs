//! A run's own tools and hooks, whose code is in the process that has the handle.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Caller, Cx, Error, ErrorKind, Hook,
    HookDecision, RunStatus, Tool, ToolError, ToolStatus,
};
use serde_json::{Value, json};

use super::{Kind, Subject, ask_for, model, next_progress, pause};
use crate::support::{Nothing, Number, assert_has, mirror, results_of, statuses};

for_both!(
    a_tool_knows_its_call_shows_progress_attaches_and_cleans_up,
    a_tool_that_fails_or_panics_fails_only_its_call,
    cancelling_lets_a_change_finish_and_drops_a_read,
    an_unknown_outcome_is_listed_and_settled,
    an_idempotent_tool_is_repeated_under_the_same_key,
    hooks_rewrite_and_refuse,
    a_parked_run_needs_its_tools_and_hooks_again,
);

/// What a test's closures have done, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, entry: impl Into<String>) {
        self.0.lock().unwrap().push(entry.into());
    }

    fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn pay() -> Tool {
    let pay = async |Number { n }, _: Cx| Ok(format!("paid {n}"));
    Tool::new(ActionClass::Mutation, "pay", "", pay)
}

fn unknown_outcome() -> Result<String, ToolError> {
    Err(Error::new(ErrorKind::OutcomeUnknown, "the line went dead").into())
}

async fn a_tool_knows_its_call_shows_progress_attaches_and_cleans_up(kind: Kind) {
    let subject = Subject::new(kind).await;
    let ann = subject.handle.for_caller(Caller::user("ann"));
    let log = Log::default();
    let tools_log = log.clone();
    let report = Tool::read("report", "", async move |_: Nothing, cx: Cx| {
        cx.progress("half way");
        for _ in 0..16 {
            cx.attach(Attachment::new("note.txt", "a note")?)?;
        }
        let seventeenth = cx.attach(Attachment::new("note.txt", "a note")?);
        for name in ["older", "newer"] {
            let log = tools_log.clone();
            cx.on_run_end(async move { log.add(name) });
        }
        Ok(json!({
            "caller": cx.caller().id(),
            "run": cx.run_id(),
            "session": cx.session_id(),
            "context": cx.context::<u32>()?,
            "misread": cx.context::<String>().unwrap_err().kind(),
            "excess": seventeenth.unwrap_err().kind(),
            "cancelled": cx.is_cancelled(),
        }))
    });

    let builder = ann.run(ask_for("report", json!({})));
    let mut run = builder.tool(report).context(7).start().await.unwrap();
    assert_eq!(next_progress(&mut run).await, "half way");
    let run = run.await.unwrap();

    let expected = json!({
        "caller": ann.caller().id(),
        "run": run.id,
        "session": run.session_id,
        "context": 7,
        "misread": "invalid_input",
        "excess": "invalid_input",
        "cancelled": false,
    });
    let results = results_of(&ann, run.session_id).await;
    let reported: Value = serde_json::from_str(&results[0].content).unwrap();
    assert_eq!(reported, expected);
    assert_eq!(results[0].attachments.len(), 16);
    assert_eq!(results[0].attachments[0].data(), "a note");
    assert_eq!(log.entries(), ["newer", "older"]);
}

async fn a_tool_that_fails_or_panics_fails_only_its_call(kind: Kind) {
    let subject = Subject::new(kind).await;
    let faulty = Tool::read("faulty", "", async |Number { n }, _| {
        assert_eq!(n, 0, "the tool panics for any other number");
        Err::<String, ToolError>("no such order".into())
    });
    for (n, cause) in [(0, "no such order"), (1, "panicked")] {
        let builder = subject.handle.run(ask_for("faulty", json!({"n": n})));
        let run = builder.tool(faulty.clone()).await.unwrap();
        let results = results_of(&subject.handle, run.session_id).await;
        assert_eq!(statuses(&results), [ToolStatus::Failed]);
        assert_has(&results[0].content, cause);
    }

    let clash = subject.handle.run("go").tool(mirror("filesystem.read"));
    assert_eq!(clash.await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

async fn cancelling_lets_a_change_finish_and_drops_a_read(kind: Kind) {
    let subject = Subject::new(kind).await;
    for (class, finishes) in [(ActionClass::Mutation, true), (ActionClass::Read, false)] {
        let log = Log::default();
        let tools_log = log.clone();
        let slow = Tool::new(class, "slow", "", async move |_: Nothing, cx: Cx| {
            cx.progress("begun");
            cx.cancelled().await;
            tokio::time::sleep(Duration::from_millis(50)).await;
            tools_log.add("finished");
            Ok("finished")
        });
        let builder = subject.handle.run(ask_for("slow", json!({})));
        let mut run = builder.tool(slow).start().await.unwrap();
        next_progress(&mut run).await;
        run.cancel();

        let error = run.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        let results = results_of(&subject.handle, error.session_id().unwrap()).await;
        assert_eq!(statuses(&results) == [ToolStatus::Completed], finishes);
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert_eq!(log.entries() == ["finished"], finishes);
    }
}

async fn an_unknown_outcome_is_listed_and_settled(kind: Kind) {
    let subject = Subject::new(kind).await;
    let send = async |_: Nothing, _: Cx| unknown_outcome();
    let send = Tool::new(ActionClass::Mutation, "send", "", send);
    let run = subject.handle.run(ask_for("send", json!({}))).tool(send);
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    let unknown = read!(subject.effects().list());
    assert_eq!(unknown[0].action, "send");
    let effects = subject.handle.effects();
    effects.settle(unknown[0].id, true, "seen").await.unwrap();
    assert!(read!(subject.effects().list()).is_empty());
}

async fn an_idempotent_tool_is_repeated_under_the_same_key(kind: Kind) {
    let subject = Subject::new(kind).await;
    let keys = Log::default();
    let tools_keys = keys.clone();
    let send = async move |_: Nothing, cx: Cx| {
        tools_keys.add(cx.idempotency_key());
        unknown_outcome()
    };
    let send = Tool::new(ActionClass::Mutation, "send", "", send).idempotent();
    let session = subject.handle.sessions().create().await.unwrap().id;
    for _ in 0..2 {
        let builder = subject.handle.run(ask_for("send", json!({})));
        let error = builder.session(session).tool(send.clone()).await;
        assert_eq!(error.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    }
    let keys = keys.entries();
    assert_eq!(keys[0].len(), 32);
    assert_eq!(keys[0], keys[1]);
}

async fn hooks_rewrite_and_refuse(kind: Kind) {
    let subject = Subject::new(kind).await;
    let limit = Hook::before_tool("limit", async |call, cx: Cx| {
        match call.arguments["n"].as_u64() {
            Some(0) => Err("it is broken".into()),
            Some(1) => Ok(HookDecision::Allow),
            Some(2) => Ok(HookDecision::Rewrite(json!({"n": cx.context::<u32>()?}))),
            _ => Ok(HookDecision::Refuse("too much".into())),
        }
    });
    let sign = Hook::after_tool("sign", async |call, result, _| {
        let receipt = result.attachments[0].data();
        let signed = format!("{}: {} ({receipt})", call.tool, result.content);
        Ok(HookDecision::Rewrite(signed))
    });
    let elsewhere = Hook::before_tool("elsewhere", async |_, _| {
        Ok(HookDecision::Refuse("never".into()))
    });
    let pay = async |Number { n }, cx: Cx| {
        cx.attach(Attachment::new("receipt.txt", "no. 5")?)?;
        Ok::<_, ToolError>(format!("paid {n}"))
    };
    let pay = Tool::new(ActionClass::Mutation, "pay", "", pay);

    let cases = [
        (0, ToolStatus::Denied, "it is broken"),
        (1, ToolStatus::Completed, "pay: paid 1 (no. 5)"),
        (2, ToolStatus::Completed, "pay: paid 9 (no. 5)"),
        (
            3,
            ToolStatus::Denied,
            "the hook limit refused pay: too much",
        ),
    ];
    for (n, status, content) in cases {
        let builder = subject.handle.run(ask_for("pay", json!({"n": n})));
        let run = builder
            .tool(pay.clone())
            .context(9)
            .hook(limit.clone())
            .hook(sign.clone().only_for(["pay"]))
            .hook(elsewhere.clone().only_for(["echo"]));
        let session = run.await.unwrap().session_id;
        let results = results_of(&subject.handle, session).await;
        assert_has(&results[0].content, content);
        assert_eq!(results[0].status, status);
    }
}

async fn a_parked_run_needs_its_tools_and_hooks_again(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let open = world.open().model(model());
        open.approval_mode(ApprovalMode::Defer)
    })
    .await;
    let shout = Hook::after_tool("shout", async |_, result, _| {
        Ok(HookDecision::Rewrite(result.content.to_uppercase()))
    });
    let builder = subject.handle.run(ask_for("pay", json!({"n": 4})));
    let parked = builder.tool(pay()).hook(shout.clone()).await.unwrap_err();
    assert_eq!(parked.kind(), ErrorKind::Waiting);
    let id = parked.run_id().unwrap();
    subject.until_run_is(id, RunStatus::Waiting).await;

    let waiting = read!(subject.approvals().list());
    assert_eq!(waiting[0].request.arguments, json!({"n": 4}));
    let approvals = subject.handle.approvals();
    let answered = approvals.answer(waiting[0].id, Answer::Approve).await;
    assert_eq!(answered.unwrap().request.run_id, Some(id));
    pause().await;

    let runs = subject.handle.runs();
    let without_hook = runs.resume(id).tool(pay()).await.unwrap_err();
    assert_has(without_hook, "its own hook shout");
    let resumed = runs.resume(id).tool(pay()).hook(shout).await.unwrap();
    assert_eq!(resumed.await.unwrap().text(), "PAID 4");
}
