//! What each format stored must open, whole, for ever. `tests/states` has one file of each, plain
//! and encrypted.

use std::io::{Read, Write};
use std::time::Duration;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::workflow::{
    Schedule, Subscription, Webhook, WebhookFormat, Workflow, WorkflowStatus, WorkflowStep,
};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Attachment, Error, ErrorKind, Open, RunStatus, Tool,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

const FORMAT: u32 = 2;

fn open(world: &World, is_encrypted: bool, model: ScriptedModel) -> Open {
    let pay = Tool::new(ActionClass::Mutation, "pay", "", async |Number { n }, _| {
        if n == 0 {
            Err(Error::new(ErrorKind::OutcomeUnknown, "no answer").into())
        } else {
            Ok("paid")
        }
    });
    let open = world
        .open()
        .model(model)
        .tool(pay)
        .file_tools()
        .allow("filesystem.write")
        .instructions("Be brief.");
    let open = open.credential("hook", "a secret of the webhook");
    let open = open
        .approval_mode(ApprovalMode::Defer)
        .state_dir(world.path("state"));
    if is_encrypted {
        open.keys(keys())
    } else {
        open
    }
}

/// A compacted session, its fork, an erased session, an unknown outcome and a parked run.
async fn fill(world: &World, is_encrypted: bool) {
    let model = ScriptedModel::new()
        .call("filesystem.write", json!({"path": "a", "content": "x"}))
        .say("grüß 語")
        .say("summary")
        .say("gone");
    let colossus = open(
        world,
        is_encrypted,
        model
            .call("pay", json!({"n": 0}))
            .call("pay", json!({"n": 1})),
    )
    .await
    .unwrap();
    let session = colossus
        .run("first")
        .attach(Attachment::new("a.txt", "attached").unwrap())
        .await
        .unwrap()
        .session_id;
    colossus.sessions().compact(session).await.unwrap();
    let fork = colossus.sessions().fork(session).await.unwrap().id;
    colossus
        .sessions()
        .erase(colossus.run("erase me").await.unwrap().session_id)
        .await
        .unwrap();
    let run = colossus.run("unknown").await.unwrap_err().run_id().unwrap();
    colossus
        .approvals()
        .answer(
            colossus.approvals().list().await.unwrap()[0].id,
            Answer::Approve,
        )
        .await
        .unwrap();
    assert_eq!(
        colossus
            .runs()
            .resume(run)
            .await
            .unwrap()
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::OutcomeUnknown
    );
    assert_eq!(
        colossus.run("park").session(fork).await.unwrap_err().kind(),
        ErrorKind::Waiting
    );
}

/// One of each kind of work record, and a workflow that waits, with a trigger of each kind.
async fn fill_with_work(world: &World, is_encrypted: bool) {
    let model = ScriptedModel::new()
        .say("child")
        .say("goal")
        .say("[\"a\"]")
        .say("report");
    let colossus = open(world, is_encrypted, model).await.unwrap();
    let session = colossus.sessions().create().await.unwrap().id;
    colossus.tasks().create(session, "task").await.unwrap();
    let old = colossus
        .decisions()
        .create(session, "old")
        .await
        .unwrap()
        .id;
    colossus.decisions().supersede(old, "new").await.unwrap();
    colossus
        .memories()
        .create("the sky is green")
        .await
        .unwrap();
    let plan = colossus.plans().create(session, "plan").await.unwrap();
    colossus
        .plans()
        .approve(plan.id, plan.revision)
        .await
        .unwrap();
    colossus.agents().queue("job", None).await.unwrap();
    colossus.agents().drain().await.unwrap();
    let goal = colossus
        .goals()
        .create("objective")
        .max_iterations(1)
        .await
        .unwrap()
        .id;
    colossus.goals().pursue(goal).await.unwrap();
    colossus.research().run("question").await.unwrap();
    let workflows = colossus.workflows();
    let definition = Workflow::new("w", "1")
        .step(WorkflowStep::approval("ok", "Go?"))
        .step(WorkflowStep::emit("out", json!(7)));
    workflows.register(definition).await.unwrap();
    workflows.run("w", "1", json!({})).await.unwrap();
    workflows
        .schedules()
        .create("w", "1", Schedule::every(Duration::from_secs(3600)), None)
        .await
        .unwrap();
    workflows
        .webhooks()
        .create(
            "w",
            "1",
            Webhook::new(WebhookFormat::Github, "host:hook"),
            None,
        )
        .await
        .unwrap();
    workflows
        .subscriptions()
        .create("w", "1", Subscription::to("run.failed"), None)
        .await
        .unwrap();
    colossus.run("queued").queue(Some("key")).await.unwrap();
}

/// Puts the stored file in a new world. Only one of the current format is made if it is missing.
async fn stored(
    format: u32,
    kind: &str,
    is_encrypted: bool,
    fill: impl AsyncFn(&World, bool),
) -> World {
    let world = World::new();
    let name = format!("states/format-{format}-{kind}");
    let Ok(packed) = std::fs::read(format!("{name}.redb.gz")) else {
        assert_eq!(format, FORMAT, "{name} cannot be made again");
        fill(&world, is_encrypted).await;
        open(&world, is_encrypted, ScriptedModel::new())
            .await
            .unwrap()
            .audit()
            .backup(world.path("copy"))
            .await
            .unwrap();
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packer
            .write_all(&std::fs::read(world.path("copy")).unwrap())
            .unwrap();
        std::fs::write(format!("{name}.redb.gz"), packer.finish().unwrap()).unwrap();
        is_encrypted.then(|| {
            std::fs::copy(
                world.path("state/state.redb.anchor"),
                format!("{name}.anchor"),
            )
            .unwrap()
        });
        panic!("commit the new file {name}");
    };
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_end(&mut bytes)
        .unwrap();
    world.write("state/state.redb", bytes);
    is_encrypted.then(|| {
        world.write(
            "state/state.redb.anchor",
            std::fs::read(format!("{name}.anchor")).unwrap(),
        )
    });
    world
}

#[tokio::test]
async fn the_work_of_every_format_goes_on() {
    for format in 1..=FORMAT {
        let world = stored(format, "work", false, fill_with_work).await;
        let colossus = open(
            &world,
            false,
            ScriptedModel::new().say("taken up").say("executed"),
        )
        .await
        .unwrap();
        assert!(colossus.audit().verify().await.unwrap().ok);
        assert_eq!(colossus.tasks().list().await.unwrap()[0].text, "task");
        assert!(
            colossus.decisions().list().await.unwrap()[1]
                .superseded_by
                .is_some()
        );
        assert_eq!(
            colossus.memories().search("sky", None, 1).await.unwrap()[0].text,
            "the sky is green"
        );
        assert_eq!(colossus.agents().list().await.unwrap()[0].output, "child");
        assert_eq!(colossus.goals().list().await.unwrap()[0].iterations, 1);
        assert_eq!(
            colossus.research().list().await.unwrap()[0].question,
            "question"
        );
        let workflows = colossus.workflows();
        let schedule = workflows.schedules().list().await.unwrap().remove(0);
        assert_eq!(schedule.rule.every_seconds, Some(3600));
        workflows.schedules().disable(schedule.id).await.unwrap();
        assert_eq!(
            workflows.webhooks().list().await.unwrap()[0].rule.format,
            WebhookFormat::Github
        );
        assert_eq!(
            workflows.subscriptions().list().await.unwrap()[0]
                .rule
                .event_type,
            "run.failed"
        );
        let waiting = workflows.runs().list().await.unwrap()[0].id;
        workflows
            .runs()
            .input(waiting, None, true.into())
            .await
            .unwrap();
        colossus.worker().once().await.unwrap();
        assert_eq!(
            workflows.runs().get(waiting).await.unwrap().status,
            WorkflowStatus::Completed
        );
        assert_eq!(
            colossus
                .run("queued")
                .queue(Some("key"))
                .await
                .unwrap()
                .text(),
            "taken up"
        );
        let plan = colossus.plans().list().await.unwrap()[0].id;
        assert_eq!(
            colossus.plans().execute(plan).await.unwrap().text(),
            "executed"
        );
    }
}

#[tokio::test]
async fn every_format_opens_whole() {
    for (format, is_encrypted) in (1..=FORMAT).flat_map(|format| [(format, false), (format, true)])
    {
        let world = stored(
            format,
            if is_encrypted { "encrypted" } else { "plain" },
            is_encrypted,
            fill,
        )
        .await;
        let model = ScriptedModel::new().say("done");
        let colossus = open(&world, is_encrypted, model.clone()).await.unwrap();
        assert!(colossus.audit().verify().await.unwrap().ok);
        let [parked, unknown, first] = &colossus.runs().list().await.unwrap()[..] else {
            panic!()
        };
        assert_eq!(
            (unknown.status, first.status, first.text()),
            (RunStatus::OutcomeUnknown, RunStatus::Completed, "grüß 語")
        );
        assert_eq!(
            colossus
                .sessions()
                .messages(first.session_id)
                .await
                .unwrap()
                .len(),
            4
        );
        assert_eq!(colossus.sessions().list().await.unwrap().len(), 3);
        // Format 1 lacks the indexes for these until its first commit, which the answer below makes.
        let check_newer_indexes = async || {
            assert_eq!(colossus.runs().list().within().await.unwrap().len(), 3);
            let days = colossus.usage().by_day().await.unwrap();
            let tokens: u64 = days.iter().map(|day| day.tokens).sum();
            assert!(tokens > 0);
            assert_eq!(tokens, colossus.spent().await.unwrap().tokens);
        };
        check_newer_indexes().await;
        assert_eq!(
            colossus.effects().list().await.unwrap()[0].run_id,
            Some(unknown.id)
        );
        colossus
            .approvals()
            .answer(
                colossus.approvals().list().await.unwrap()[0].id,
                Answer::Approve,
            )
            .await
            .unwrap();
        assert_eq!(
            colossus
                .runs()
                .resume(parked.id)
                .await
                .unwrap()
                .await
                .unwrap()
                .text(),
            "done"
        );
        assert_has(model.requests()[0].messages[0].content(), "summary");
        check_newer_indexes().await;
        assert!(colossus.audit().verify().await.unwrap().ok);
        assert_eq!(
            colossus
                .audit()
                .simulate(open(&world, false, model))
                .await
                .unwrap()
                .examined,
            9
        );
    }
}

/// Format 2 added the undo store, which is packed together with its state.
#[tokio::test]
async fn the_commands_of_every_format_can_be_undone() {
    let open = |world: &World| world.open_with(json!({})).state_dir(world.path("state"));
    for format in 2..=FORMAT {
        let world = World::new();
        let hash = hex::encode(Sha256::digest(
            world.path("work").as_os_str().as_encoded_bytes(),
        ));
        let store = format!("state.redb.undo-{hash:.12}");
        let archive = std::path::absolute(format!("states/format-{format}-undo.tar.gz")).unwrap();
        if !archive.exists() {
            assert_eq!(format, FORMAT, "{archive:?} cannot be made again");
            world.bare(
                "mkdir notes; echo 'a week of work' >notes/draft.md; ln -s notes/draft.md link",
            );
            let model = ScriptedModel::new()
                .call("shell.run", json!({"command": "rm -r notes link"}))
                .say("done");
            let colossus = open(&world).model(model).await.unwrap();
            colossus.run("go").await.unwrap();
            std::fs::create_dir(world.path("packed")).unwrap();
            colossus
                .audit()
                .backup(world.path("packed/state.redb"))
                .await
                .unwrap();
            world.bare(&format!(
                "cd ../packed; cp -r ../state/{store} undo; tar -czf {archive:?} state.redb undo"
            ));
            panic!("commit the new file {archive:?}");
        }
        world.bare(&format!(
            "mkdir ../state; cd ../state; tar -xzf {archive:?}; mv undo {store}"
        ));
        let runs = open(&world).await.unwrap().runs();
        runs.undo(runs.list().await.unwrap()[0].id).await.unwrap();
        assert_eq!(world.read("work/link"), "a week of work\n");
    }
}

#[tokio::test]
async fn rebuilding_the_indexes_of_format_1_counts_its_usage_once() {
    let world = stored(1, "plain", false, fill).await;
    let colossus = open(&world, false, ScriptedModel::new()).await.unwrap();
    colossus.audit().rebuild_indexes().await.unwrap();
    colossus.sessions().create().await.unwrap();
    let by_model = colossus.usage().by_model().await.unwrap();
    assert_eq!(by_model[0].tokens, colossus.spent().await.unwrap().tokens);
}
