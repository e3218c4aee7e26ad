//! Enrolling an application and replacing its credential, when a step of that fails.

use colossus_sdk::worker::{BearerStore, Enrollment};
use colossus_sdk::{ErrorKind, Scope};

use super::host;
use crate::support::disk::{Disk, Fault};
use crate::support::served::{ALL_SCOPES, App, Slot, serve};
use crate::support::{World, assert_has, event_types, eventually};

#[tokio::test]
async fn a_replacement_that_cannot_be_stored_is_revoked_and_the_old_bearer_restored() {
    let world = World::new();
    let slot = Slot::default();
    let root = host(&world).await.unwrap();
    let worker = root.worker().public_api(world.path("api"));
    let app = |name| {
        Enrollment::new(name)
            .scopes([Scope::RunsRead])
            .roles(["primary"])
    };
    let first = worker.enroll(app("one"), slot.clone()).await.unwrap();
    let refused = [
        (app("one"), "holds a credential already"),
        (app("two").replacing(), "no active credential"),
        (app("one").tools(["agent.delegate"]), "cannot be granted"),
        (Enrollment::new("one"), "needs a scope"),
    ];
    for (enrollment, fault) in refused {
        assert_has(
            worker.enroll(enrollment, slot.clone()).await.unwrap_err(),
            fault,
        );
    }
    *slot.broken.lock().unwrap() = true;
    assert!(
        !worker
            .enroll(app("one").replacing(), slot.clone())
            .await
            .unwrap_err()
            .to_string()
            .contains("colossus1.")
    );
    assert_eq!(
        slot.read().unwrap(),
        slot.history.lock().unwrap()[0].clone()
    );
    assert_eq!(
        worker
            .enroll(app("one").replacing(), slot.clone())
            .await
            .unwrap()
            .replaced_credential_id,
        Some(first.credential_id.clone())
    );
    assert_eq!(
        event_types(&root)
            .await
            .join(" ")
            .replace("credential.", ""),
        "created activated created revoked created activated revoked"
    );

    let _serving = serve(&worker).await;
    let mut accepted = Vec::new();
    let bearers = slot.history.lock().unwrap().clone();
    for bearer in bearers {
        accepted.push(
            App {
                bearer: bearer.unwrap(),
                enrolled: first.clone(),
            }
            .connect(&world)
            .await
            .is_ok(),
        );
    }
    assert_eq!(accepted, [false, false, false, true]);
}

#[tokio::test]
async fn an_enrollment_that_stops_before_activation_leaves_a_bearer_that_is_refused() {
    struct Told(tokio::sync::mpsc::UnboundedSender<String>);
    impl BearerStore for Told {
        fn read(&self) -> colossus_sdk::Result<Option<String>> {
            Ok(None)
        }

        fn write(&self, bearer: Option<&str>) -> colossus_sdk::Result<()> {
            self.0.send(bearer.unwrap().into()).unwrap();
            eventually(|| self.0.is_closed());
            Ok(())
        }
    }
    let world = World::new();
    let (told, mut hears) = tokio::sync::mpsc::unbounded_channel();
    let root = host(&world).await.unwrap();
    let worker = root.worker().public_api(world.path("api"));
    let enrollment = Enrollment::new("one").scopes(ALL_SCOPES).roles(["primary"]);
    let bearer = tokio::select! {
        biased;
        bearer = hears.recv() => bearer.unwrap(),
        ended = worker.enroll(enrollment, Told(told)) => panic!("{ended:?}"),
    };
    drop(hears);
    assert_eq!(event_types(&root).await, ["credential.created"]);
    let enrolled = App::enroll(&worker, "one", &ALL_SCOPES, &[]).await.enrolled;
    let _serving = serve(&worker).await;
    assert_eq!(
        App { bearer, enrolled }
            .connect(&world)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Authentication
    );
}

#[tokio::test]
async fn a_replacement_says_when_the_prior_credential_could_not_be_revoked() {
    let mut said = 0;
    for at in 1.. {
        let world = World::new();
        let disk = Disk::default();
        let slot = Slot::default();
        world.cli(&["config", "init"]).json(0);
        let worker = host(&world)
            .discover()
            .store(disk.store())
            .await
            .unwrap()
            .worker()
            .public_api(world.path("api"));
        let app = Enrollment::new("one").scopes(ALL_SCOPES).roles(["primary"]);
        let prior = worker
            .enroll(app.clone(), slot.clone())
            .await
            .unwrap()
            .credential_id;
        let before = slot.read().unwrap();
        disk.arm(at, Fault::PowerCut);
        let Err(error) = worker.enroll(app.replacing(), slot.clone()).await else {
            break;
        };
        let is_replaced = error.to_string().contains(&format!("then revoke {prior}"));
        assert_eq!(slot.read().unwrap() != before, is_replaced, "{error}");
        said += usize::from(is_replaced);
    }
    assert!(said > 0);
}
