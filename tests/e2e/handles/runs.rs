//! Runs, their sessions, and direct calls of tools.

use std::collections::HashSet;

use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Caller, Cx, ErrorKind, Message, ModelSettings,
    RunEvent, RunStatus, Scope, Tool,
};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::{Kind, Subject, ask_for, model, next_progress};
use crate::support::{Nothing, Number, Server, Turn, assert_has};

for_both!(
    a_session_is_read_forked_compacted_and_erased,
    a_run_is_streamed_watched_replayed_and_undone,
    a_run_is_steered,
    a_run_is_cancelled_by_its_id_or_by_dropping_it,
    an_answer_has_the_type_that_was_asked_for,
    model_settings_reach_the_provider_and_a_failed_run_is_resumed,
    callbacks_answer_approvals_and_questions_also_for_a_narrower_caller,
    a_narrower_caller_has_only_its_own,
    a_listing_goes_past_a_thousand,
);

async fn a_session_is_read_forked_compacted_and_erased(kind: Kind) {
    let subject = Subject::new(kind).await;
    let sessions = subject.handle.sessions();
    assert!(read!(subject.sessions().latest()).is_none());
    let id = sessions.create().await.unwrap().id;
    let image = Attachment::new("a.png", b"\x89PNG and so on").unwrap();
    let first = subject.handle.run("one").session(id).attach(image.clone());
    let first = first.await.unwrap();
    for _ in 0..6 {
        let prompt = "word ".repeat(500);
        subject.handle.run(prompt).session(id).await.unwrap();
    }

    let messages = read!(subject.sessions().messages(id));
    let Message::User { attachments, .. } = &messages[0] else {
        panic!("{messages:?}")
    };
    assert_eq!(*attachments, [image]);
    assert_eq!(read!(subject.sessions().latest()).unwrap().id, id);
    assert_eq!(read!(subject.sessions().run_ids(id))[6], first.id);
    assert_eq!(read!(subject.runs().prompts(7))[6], "one");
    assert_eq!(read!(subject.sessions().context(id)).messages, 14);

    let snapshot = sessions.compact(id).await.unwrap().id;
    let context = read!(subject.sessions().context(id));
    assert_eq!(context.snapshot_id, Some(snapshot));
    sessions.restore(id, None).await.unwrap();
    assert_eq!(read!(subject.sessions().snapshots(id))[1].id, snapshot);

    let fork = sessions.fork(id).at(first.id).visible_only();
    let fork = fork.await.unwrap().id;
    assert_eq!(read!(subject.sessions().get(fork)).forked_from, Some(id));
    assert_eq!(read!(subject.sessions().messages(fork)).len(), 2);
    let refusal = sessions.erase(id).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Conflict);
    sessions.erase(fork).await.unwrap();
    assert_eq!(read!(subject.sessions().list()).len(), 1);
}

async fn a_run_is_streamed_watched_replayed_and_undone(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let open = world.open().model(model()).file_tools();
        open.approval_mode(ApprovalMode::FullAccess)
    })
    .await;
    let write = ask_for("filesystem.write", json!({"path": "a", "content": "new"}));
    let mut run = subject.handle.run(write).start().await.unwrap();
    let mut types = Vec::new();
    while let Some(event) = run.next().await {
        types.push(json!(event)["type"].as_str().unwrap().to_owned());
    }
    types.dedup();
    let expected = "turn_started tool_call_delta usage tool_call answered tool_progress \
                    tool_result turn_started text usage finished";
    assert_eq!(types.join(" "), expected);
    let id = run.await.unwrap().id;
    assert_eq!(subject.world.read("work/a"), "new");

    let runs = subject.handle.runs();
    let watch = async |after: Option<&str>| {
        let mut watch = runs.watch(id, after).await.unwrap();
        let mut events = Vec::new();
        while let Some(event) = watch.next().await {
            events.push(event.unwrap());
        }
        events
    };
    let all = watch(None).await;
    assert!(matches!(all.last(), Some((_, RunEvent::Finished(_)))));
    let rest = watch(Some(&all[0].0)).await;
    assert_eq!(json!(rest), json!(all[1..]));

    assert_eq!(read!(subject.runs().get(id)).status, RunStatus::Completed);
    assert_eq!(read!(subject.runs().list()).len(), 1);
    assert_eq!(read!(subject.runs().timeline(id)).len(), 3);
    assert!(read!(subject.runs().replay(id)).divergence.is_none());
    assert_eq!(read!(subject.spent()).tokens, 200);

    assert_eq!(runs.undo(id).await.unwrap().restored.len(), 1);
    assert!(!subject.world.path("work/a").exists());
}

async fn a_run_is_steered(kind: Kind) {
    let subject = Subject::new(kind).await;
    let gate = std::sync::Arc::new(Semaphore::new(0));
    let tools_gate = gate.clone();
    let wait = Tool::read("wait", "", async move |_: Nothing, cx: Cx| {
        cx.progress("waiting");
        tools_gate.acquire().await?.forget();
        Ok("waited")
    });
    let builder = subject.handle.run(ask_for("wait", json!({})));
    let mut run = builder.tool(wait).start().await.unwrap();
    next_progress(&mut run).await;

    let runs = subject.handle.runs();
    runs.steer(run.id(), "by its id").await.unwrap();
    run.steer("by its handle").unwrap();
    assert_eq!(run.steer(" ").unwrap_err().kind(), ErrorKind::InvalidInput);
    gate.add_permits(1);

    let run = run.await.unwrap();
    assert_has(run.text(), "by its handle");
    let messages = read!(subject.sessions().messages(run.session_id));
    assert_has(json!(messages), "by its id");
}

async fn a_run_is_cancelled_by_its_id_or_by_dropping_it(kind: Kind) {
    let subject = Subject::new(kind).await;
    let id = subject
        .handle
        .run("stay silent")
        .start()
        .await
        .unwrap()
        .detach();
    let cancelled = subject.handle.runs().cancel(id).await.unwrap();
    assert_eq!(cancelled.status, RunStatus::Cancelled);
    assert_eq!(
        read!(subject.runs().get(id)).error.unwrap().run_id(),
        Some(id)
    );

    let dropped = subject
        .handle
        .run("stay silent")
        .start()
        .await
        .unwrap()
        .id();
    subject.until_run_is(dropped, RunStatus::Cancelled).await;
}

async fn an_answer_has_the_type_that_was_asked_for(kind: Kind) {
    let subject = Subject::new(kind).await;
    let fitting = subject.handle.run(r#"{"n": 4}"#).output::<Number>();
    assert_eq!(fitting.await.unwrap().n, 4);
    let misfit = subject.handle.run("four").expecting::<Number>();
    assert_eq!(misfit.await.unwrap_err().kind(), ErrorKind::InvalidOutput);
}

async fn model_settings_reach_the_provider_and_a_failed_run_is_resumed(kind: Kind) {
    let server = Server::new([Turn::error(400, "not now"), Turn::say("at last")]);
    let subject = Subject::with(kind, |world| world.open_with(server.document())).await;
    let settings = ModelSettings::new().temperature(0.25);
    let run = subject.handle.run("go").instructions("Be brief.");
    let failed = run.model_settings(settings).await.unwrap_err();
    assert_has(&failed, "not now");

    let resume = subject.handle.runs().resume(failed.run_id().unwrap());
    assert_eq!(resume.await.unwrap().await.unwrap().text(), "at last");
    let sent = server.requests().remove(1).body;
    assert_eq!(sent["temperature"], 0.25);
    assert_has(sent, "Be brief.");
}

async fn callbacks_answer_approvals_and_questions_also_for_a_narrower_caller(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let pay = async |_: Number, _: Cx| Ok("paid");
        world
            .open()
            .model(model())
            .tool(Tool::new(ActionClass::Mutation, "pay", "", pay))
            .on_question(async |question| Some(format!("{question} Blue.")))
            .on_approval(
                async |approval| match approval.request.arguments["n"].as_u64() {
                    Some(1) => Answer::Approve,
                    _ => Answer::Deny,
                },
            )
    })
    .await;
    let guest = Caller::user("guest").scopes([Scope::RunsExecute]);
    for handle in [subject.handle.clone(), subject.handle.for_caller(guest)] {
        let paid = handle.run(ask_for("pay", json!({"n": 1}))).await;
        assert_eq!(paid.unwrap().text(), "paid");
        let asked = handle.run(ask_for("user.ask", json!({"question": "Which?"})));
        assert_eq!(asked.await.unwrap().text(), "Which? Blue.");
    }

    let pay = |n: u32| subject.handle.call_tool("pay", json!({"n": n}));
    assert_eq!(pay(1).await.unwrap(), "paid");
    assert_eq!(pay(2).await.unwrap_err().kind(), ErrorKind::Denied);
}

async fn a_narrower_caller_has_only_its_own(kind: Kind) {
    let subject = Subject::new(kind).await;
    let caller = Caller::user("ann").tools(["echo"]);
    let ann = subject.handle.for_caller(caller.clone());
    let hosts_ann = subject.host.for_caller(caller);
    assert_eq!(ann.caller().id(), hosts_ann.caller().id());
    let run = ann.run("mine").await.unwrap();

    assert_eq!(hosts_ann.runs().get(run.id).await.unwrap().text(), "mine");
    let bob = subject.handle.for_caller(Caller::user("bob"));
    let hidden = bob.runs().get(run.id).await.unwrap_err();
    assert_eq!(hidden.kind(), ErrorKind::NotFound);

    let mut tools = ann.effective().tools;
    tools.retain(|tool| tool.visible);
    assert_eq!(
        tools.iter().map(|tool| &tool.id).collect::<Vec<_>>(),
        ["echo"]
    );
    let listing = ann.call_tool("filesystem.list", json!({"path": "."})).await;
    assert_eq!(listing.unwrap_err().kind(), ErrorKind::Denied);
    let audit = ann.audit().verify().await.unwrap_err();
    assert_eq!(audit.kind(), ErrorKind::Denied);
}

async fn a_listing_goes_past_a_thousand(kind: Kind) {
    let subject = Subject::new(kind).await;
    let mut creating = JoinSet::new();
    for _ in 0..1005 {
        let sessions = subject.host.sessions();
        creating.spawn(async move { sessions.create().await.unwrap().id });
    }
    let created: HashSet<_> = creating.join_all().await.into_iter().collect();

    let all = read!(subject.sessions().list().limit(usize::MAX));
    assert_eq!(all.len(), 1005);
    assert!(all.iter().all(|session| created.contains(&session.id)));
    let page = read!(subject.sessions().list().limit(1002).before(all[0].id));
    assert_eq!(page.last().unwrap().id, all[1002].id);
}
