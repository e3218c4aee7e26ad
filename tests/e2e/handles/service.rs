//! What a service does for its tenants: guards, staff's answers, sessions, usage and erasure.

use colossus_sdk::{
    Answer, ApprovalMode, Caller, ChatMessage, ErrorKind, Hook, HookDecision, RunStatus,
};
use serde_json::json;

use super::{Kind, Subject, ask_for, model};

for_both!(
    guards_rewrite_a_prompt_and_refuse_an_answer,
    staff_change_a_customers_request,
    a_session_is_imported_found_and_edited,
    a_tenants_usage_is_reported_and_a_user_is_erased,
);

async fn guards_rewrite_a_prompt_and_refuse_an_answer(kind: Kind) {
    let subject = Subject::new(kind).await;
    let mask = Hook::before_prompt("mask", async |text: String, _| {
        Ok(HookDecision::Rewrite(text.replace("1234", "####")))
    });
    let masked = subject.handle.run("pin 1234").hook(mask).await.unwrap();
    assert_eq!(masked.output, "pin ####");

    let refuse = Hook::on_answer("refuse", async |_: String, _| {
        Ok(HookDecision::Refuse("no".into()))
    });
    let refusal = subject.handle.run("hello").hook(refuse).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
}

async fn staff_change_a_customers_request(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let open = world.open_with(json!({"access": {"profile": "development"}}));
        open.model(model()).approval_mode(ApprovalMode::Defer)
    })
    .await;
    let ann = subject.handle.for_caller(Caller::user("ann"));
    let write = |content| json!({"path": "a", "content": content});
    let parked = ann
        .run(ask_for("filesystem.write", write("asked")))
        .await
        .unwrap_err();
    let id = parked.run_id().unwrap();
    let chat = ann.run("hello").session(parked.session_id().unwrap());
    assert_eq!(chat.await.unwrap().output, "hello");

    let approval = read!(subject.approvals().list().within()).remove(0);
    assert_eq!(
        read!(subject.runs().list().within().status(RunStatus::Waiting))[0].id,
        id
    );
    let approve = || {
        subject
            .handle
            .approvals()
            .answer(approval.id, Answer::Approve)
    };
    let misfit = approve().arguments(json!({"path": 7})).await.unwrap_err();
    assert_eq!(misfit.kind(), ErrorKind::InvalidInput);

    let _taking_up = subject.handle.runs().take_up().await.unwrap();
    approve()
        .by(Caller::user("eva"))
        .arguments(write("changed"))
        .queue()
        .await
        .unwrap();
    subject.until_run_is(id, RunStatus::Completed).await;
    assert_eq!(subject.world.read("work/a"), "changed");
    let timeline = read!(subject.runs().timeline(id));
    let answer = timeline.into_iter().find_map(|entry| entry.answer);
    assert_eq!(answer.unwrap().by, "app:test/user:eva");
}

async fn a_session_is_imported_found_and_edited(kind: Kind) {
    let subject = Subject::new(kind).await;
    let sessions = subject.handle.sessions();
    let history = [ChatMessage::user("otters?"), ChatMessage::assistant("Yes.")];
    let id = sessions.create().history(history).await.unwrap().id;
    sessions.rename(id, "Rivers").await.unwrap();
    sessions
        .set_metadata(id, "ticket", Some("42"))
        .await
        .unwrap();
    let found = read!(
        subject
            .sessions()
            .list()
            .search("otter")
            .matching("ticket", "42")
    );
    assert_eq!(
        (found[0].id, found[0].title.as_deref()),
        (id, Some("Rivers"))
    );

    let turn = subject.handle.run("first").session(id).await.unwrap();
    let edited = subject
        .handle
        .run("second")
        .replacing(turn.id)
        .await
        .unwrap();
    assert_eq!(
        read!(subject.sessions().messages(edited.session_id)).len(),
        4
    );
    let again = subject.handle.runs().regenerate(turn.id).await.unwrap();
    assert_eq!(again.output, "first");
}

async fn a_tenants_usage_is_reported_and_a_user_is_erased(kind: Kind) {
    let subject = Subject::new(kind).await;
    let ann = subject.handle.for_caller(Caller::user("ann"));
    ann.run("hello").await.unwrap();
    let rows = read!(subject.usage().by_caller());
    assert_eq!(
        (rows[0].caller.as_deref(), rows[0].tokens),
        (Some("app:test/user:ann"), 100)
    );

    ann.erase().await.unwrap();
    assert!(read!(subject.runs().list().within()).is_empty());
}
