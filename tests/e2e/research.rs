//! Research reports: their sources and their citations.

use colossus_sdk::{Caller, Colossus, ErrorKind, Model, ResearchDepth};
use serde_json::json;

use crate::support::reactive::{Asked, reactive, say};
use crate::support::{Server, Turn, World, assert_has, document, eventually};

/// Quotes the longest line of each source, and makes a second quotation up.
fn researcher() -> Model {
    reactive(async |asked: Asked| match &asked.instructions[..8] {
        "You plan" => say("Sure: ```json\n[\"barrier durable commit\", \"lease owner\"]\n```"),
        "You read" => {
            let line = asked
                .last()
                .lines()
                .skip(3)
                .max_by_key(|line| line.len())
                .unwrap();
            say(json!([
                {"claim": "It is so.", "quote": line.replace(' ', "  ")},
                {"claim": "It is magic.", "quote": "words that are nowhere"},
            ])
            .to_string())
        }
        _ => {
            say("# Answer\nBarriers commit [1]. They are magic [2]. Leases too. [3, 999] Trust me.")
        }
    })
}

#[tokio::test]
async fn a_report_on_this_repository_has_only_citations_that_resolve() {
    let open = Colossus::open_workspace("../colossus", Caller::app("test")).in_memory();
    let colossus = open.model(researcher()).file_tools().await.unwrap();
    let mut research = colossus
        .research()
        .run("How is a run made durable?")
        .depth(ResearchDepth::Quick)
        .start();
    let mut notices = 0;
    while research.next().await.is_some() {
        notices += 1;
    }
    let found = research.await.unwrap();
    let sources = colossus.research().sources(found.id).await.unwrap();
    assert_eq!(
        (
            sources.len(),
            found.claims.len(),
            notices,
            found.usage.input_tokens
        ),
        (5, 10, 9, 700)
    );
    assert_has(
        &found.report,
        "Barriers commit [1]. They are magic . *(unsupported)* Leases too. [3] Trust me. \
         *(unsupported)*",
    );
    for (claim, source) in found
        .claims
        .iter()
        .zip(sources.iter().flat_map(|source| [source; 2]))
    {
        let file = std::fs::read_to_string(format!(
            "../colossus/{}",
            source.location.rsplit_once(':').unwrap().0
        ))
        .unwrap();
        assert!(
            file.contains(&source.content)
                && claim.source_id == source.id
                && claim.supported == (claim.id % 2 == 1)
        );
    }
    assert_eq!(
        colossus.research().get(found.id).await.unwrap().report,
        found.report
    );
    assert_eq!(
        colossus
            .for_caller(Caller::user("u"))
            .research()
            .sources(found.id)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
    assert_has(
        colossus
            .for_caller(Caller::user("u").tools(["echo"]))
            .research()
            .run("barrier")
            .await
            .unwrap_err(),
        "not granted",
    );
}

#[test]
fn the_web_is_searched_and_fetched_and_a_kind_that_fails_is_a_warning() {
    let pages = Server::answering(|_| Turn::raw("Otters hold hands while they sleep."));
    let results = json!({
        "results": [
            {"url": format!("{}/otters", pages.origin)},
            {"url": "https://closed.invalid/", "content": "Otters sleep in kelp."},
        ],
    });
    let world = World::new();
    let engine = Server::answering(move |_| Turn::json(200, results.clone()));
    let search = json!({
        "profiles": {
            "a": {"kind": "searxng", "endpoint": "http://127.0.0.1:1"},
            "r": {"kind": "searxng", "endpoint": engine.origin},
        },
        "roles": {"agent": "a", "research": "r"},
    });
    world.write(
        "home/config.yaml",
        document(json!({"search": search, "sandbox": {"networkDestinations": [pages.origin]}})),
    );
    let found = world
        .cli(&[
            "research",
            "run",
            "How do otters sleep?",
            "--source",
            "web,mcp",
        ])
        .json(0);
    [
        "S1: \"Otters hold hands while they sleep.\"",
        "S2: \"Otters sleep in kelp.\"",
    ]
    .iter()
    .for_each(|part| assert_has(found["report"].as_str().unwrap(), part));
    assert_has(&found["warnings"], "research.mcpTools is empty");
    assert_eq!(
        world
            .cli(&["research", "claims", found["id"].as_str().unwrap()])
            .json(0)[1]["supported"],
        true
    );

    let server = Server::answering(|_| Turn::hang_after(""));
    world.configure(&server, json!({}));
    let mut process = world.spawn(&["research", "run", "otters"]);
    eventually(|| server.requests().len() == 1);
    let status = || world.cli(&["research", "list"]).json(0)[0]["status"].clone();
    assert_eq!(status(), "running");
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(status(), "interrupted");
}
