//! Documents, their embeddings, and the search of both.

mod embeddings;

use std::sync::{Arc, Mutex};

use colossus_sdk::ports::{Embedder, EmbeddingRequest, Embeddings, Permit, async_trait};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{
    Caller, Colossus, Document, EmbeddingModel, ErrorKind, Result, Scope, ToolStatus,
};
use serde_json::{Value, json};

use crate::support::{World, assert_has, entries, holds, keys, try_calls};

/// The words that [`Topics`] takes to be about each of its topics.
const TOPICS: [&[&str]; 3] = [
    &["refund", "money"],
    &["parcel", "courier"],
    &["password", "login"],
];

/// An embedding model with one dimension for each topic, which remembers what it was sent.
#[derive(Clone, Default)]
struct Topics {
    extra_dimensions: usize,
    texts: Arc<Mutex<Vec<String>>>,
}

impl Topics {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel::custom("topics", self.clone())
    }

    fn texts(&self) -> Vec<String> {
        self.texts.lock().unwrap().clone()
    }

    fn vector(text: &str) -> Vec<f32> {
        let text = text.to_lowercase();
        let count = |words: &[&str]| words.iter().filter(|word| text.contains(*word)).count();
        let counts = TOPICS.map(|words| count(words) as f32);
        counts.into_iter().chain([0.1]).collect()
    }
}

#[async_trait]
impl Embedder for Topics {
    async fn embed(&self, permit: Permit<EmbeddingRequest<'_>>) -> Result<Embeddings> {
        let texts = permit.into_request().texts();
        self.texts.lock().unwrap().extend_from_slice(texts);
        let vector =
            |text: &String| [Self::vector(text), vec![0.0; self.extra_dimensions]].concat();
        let embeddings = Embeddings::new(texts.iter().map(vector).collect());
        Ok(embeddings.tokens(10 * texts.len() as u64))
    }
}

fn refunds() -> Document {
    Document::new("Refunds", "We refund an order within 30 days.").source("refunds.md")
}

/// Adds one document about each topic.
async fn add_help(colossus: &Colossus) {
    let documents = [
        refunds(),
        Document::new("Delivery", "A parcel takes two days. Tracking code ZX81."),
        Document::new("Account", "Reset a password from the first page."),
    ];
    for document in documents {
        colossus.knowledge().add(document).await.unwrap();
    }
}

/// Returns the titles of the passages that a search finds, best first.
async fn titles(colossus: &Colossus, query: &str) -> Vec<String> {
    let passages = colossus.knowledge().search(query).await.unwrap();
    passages.into_iter().map(|passage| passage.title).collect()
}

/// Whether any file below the world's `folder` holds a text.
fn is_on_disk(world: &World, folder: &str, text: &str) -> bool {
    let mut listing = std::fs::read_dir(world.path(folder)).unwrap().flatten();
    listing.any(|entry| match std::fs::read(entry.path()) {
        Ok(bytes) => holds(&bytes, text),
        Err(_) => is_on_disk(world, entry.path().to_str().unwrap(), text),
    })
}

#[tokio::test]
async fn words_alone_find_a_passage_and_cite_its_lines() {
    let world = World::new();
    let colossus = world.open().await.unwrap();
    let filler = "Nothing much is said in this paragraph.\r\n\r\n".repeat(60);
    let text =
        format!("\u{feff}\r\n# Handbook\r\n\r\n{filler}## Returns\r\n\r\nOtters may be returned.");
    let handbook = Document::new("Handbook", &text).source("handbook.md");
    let added = colossus.knowledge().add(handbook).await.unwrap();
    assert!(added.chunks > 2 && added.embedded_with.is_none());
    let japanese = Document::new("返品", "商品の返金は三十日以内に申請してください。");
    colossus.knowledge().add(japanese).await.unwrap();

    let passages = colossus.knowledge().search("an otter").await.unwrap();
    let [passage] = &passages[..] else {
        panic!("{passages:?}")
    };
    assert_eq!(passage.document_id, added.id);
    assert_eq!(passage.source.as_deref(), Some("handbook.md"));
    assert_eq!(passage.position, added.chunks - 1);
    let lines: Vec<_> = text.lines().collect();
    let cited = &lines[passage.first_line as usize - 1..passage.last_line as usize];
    assert_eq!(cited.join("\n"), passage.text);

    assert_eq!(titles(&colossus, "返金").await, ["返品"]);
    assert!(titles(&colossus, "zebra AND (\"*").await.is_empty());
    assert!(titles(&colossus, "the").await.is_empty());
}

#[tokio::test]
async fn a_search_mixes_words_and_vectors() {
    let world = World::new();
    let open = world.open().embeddings(Topics::default().model());
    let colossus = open.await.unwrap();
    add_help(&colossus).await;

    // No document has these words.
    assert_eq!(titles(&colossus, "money back").await[0], "Refunds");
    assert_eq!(titles(&colossus, "login trouble").await[0], "Account");
    // The model knows nothing of this one.
    assert_eq!(titles(&colossus, "zx81").await[0], "Delivery");
    let first = colossus.knowledge().search("courier").limit(1);
    assert_eq!(first.await.unwrap().len(), 1);
}

#[tokio::test]
async fn shared_documents_reach_only_the_callers_within() {
    let world = World::new();
    let open = world.open().embeddings(Topics::default().model());
    let root = open.await.unwrap();
    let acme = root.for_caller(Caller::user("acme"));
    let ada = acme.for_caller(Caller::user("ada"));
    let shared = acme.knowledge().add(refunds().shared()).await.unwrap();
    let margins = Document::new("Margins", "A refund costs us little.");
    acme.knowledge().add(margins).await.unwrap();
    let notes = Document::new("Notes", "Ask for a refund.").source("refunds.md");
    ada.knowledge().add(notes.shared()).await.unwrap();

    let sorted = async |colossus: &Colossus| {
        let mut titles = titles(colossus, "refund").await;
        titles.sort();
        titles
    };
    assert_eq!(sorted(&acme).await, ["Margins", "Refunds"]);
    assert_eq!(sorted(&ada).await, ["Notes", "Refunds"]);
    assert_eq!(
        sorted(&acme.for_caller(Caller::user("bob"))).await,
        ["Refunds"]
    );
    assert!(sorted(&root).await.is_empty());
    for name in ["acme2", "acme/user:ada", "ada"] {
        let other = root.for_caller(Caller::user(name));
        assert!(sorted(&other).await.is_empty(), "{name}");
    }

    assert_eq!(ada.knowledge().list().await.unwrap().len(), 1);
    for other in [&ada, &root] {
        let refusal = other.knowledge().remove(shared.id).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::NotFound);
    }
    let reader = root.for_caller(Caller::user("acme").scopes([Scope::RunsRead]));
    let refusal = reader.knowledge().add(refunds()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    let refusal = reader.knowledge().remove(shared.id).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_source_is_replaced_and_the_same_document_costs_nothing() {
    let world = World::new();
    let topics = Topics::default();
    let colossus = world.open().embeddings(topics.model()).await.unwrap();
    let knowledge = colossus.knowledge();
    let first = knowledge.add(refunds()).await.unwrap();
    assert_eq!(knowledge.add(refunds()).await.unwrap(), first);
    assert_eq!(topics.texts().len(), 1);
    assert_has(
        &knowledge.search("refund").await.unwrap()[0].text,
        "30 days",
    );

    let within = |days| {
        Document::new("Refunds", format!("We refund within {days} days.")).source("refunds.md")
    };
    let second = knowledge.add(within(60)).await.unwrap();
    assert_eq!(knowledge.list().await.unwrap(), [second]);
    let passages = knowledge.search("refund").await.unwrap();
    assert_eq!(passages.len(), 1);
    assert_has(&passages[0].text, "60 days");

    let at_once = |days| knowledge.add(within(days).source("new.md"));
    tokio::try_join!(at_once(1), at_once(2), at_once(3), at_once(4)).unwrap();
    assert_eq!(knowledge.list().await.unwrap().len(), 2);
}

#[tokio::test]
async fn removal_erases_the_content_and_another_process_follows() {
    let world = World::new();
    let open = || {
        let open = world.open().state_dir(world.path("state"));
        open.embeddings(Topics::default().model())
    };
    let writer = open().await.unwrap();
    let reader = open().await.unwrap();
    add_help(&writer).await;
    assert_eq!(titles(&reader, "refund").await.len(), 3);

    let secret = Document::new("Zebrafish", "Refund the quokka.").source("wombat.md");
    let added = writer.knowledge().add(secret).await.unwrap();
    assert_eq!(titles(&reader, "quokka refund").await[0], "Zebrafish");
    assert!(is_on_disk(&world, "state", "quokka"));

    writer.knowledge().remove(added.id).await.unwrap();
    let best = reader.knowledge().search("quokka refund").limit(1);
    assert_eq!(best.await.unwrap()[0].title, "Refunds");
    for word in ["quokka", "Zebrafish", "wombat"] {
        assert!(!is_on_disk(&world, "state", word), "{word}");
    }
    assert!(writer.audit().verify().await.unwrap().ok);

    for document in writer.knowledge().list().await.unwrap() {
        writer.knowledge().remove(document.id).await.unwrap();
    }
    assert!(titles(&reader, "refund").await.is_empty());
    writer.knowledge().add(refunds()).await.unwrap();
    assert_eq!(titles(&reader, "refund").await, ["Refunds"]);
}

#[tokio::test]
async fn an_encrypted_journal_hides_documents_and_a_new_index_needs_no_calls() {
    let world = World::new();
    let open = |topics: &Topics| {
        let open = world.open().state_dir(world.path("state")).keys(keys());
        open.embeddings(topics.model())
    };
    let colossus = open(&Topics::default()).await.unwrap();
    add_help(&colossus).await;
    assert_eq!(titles(&colossus, "money").await[0], "Refunds");
    drop(colossus);
    for word in ["refund", "Refunds", "parcel", "money"] {
        assert!(!is_on_disk(&world, "", word), "{word}");
    }

    let topics = Topics::default();
    let reopened = open(&topics).await.unwrap();
    assert_eq!(titles(&reopened, "courier").await[0], "Delivery");
    assert_eq!(topics.texts(), ["courier"]);
}

#[tokio::test]
async fn another_model_is_refused_until_the_documents_are_embedded_again() {
    let world = World::new();
    add_help(&world.open().await.unwrap()).await;
    let longer = Topics {
        extra_dimensions: 4,
        ..Topics::default()
    };
    let changes = [
        (Topics::default().model(), "have no vectors"),
        (longer.model(), "topics in 4 dimensions"),
        (
            EmbeddingModel::custom("other", longer.clone()),
            "topics in 8",
        ),
        (longer.model().prefixes("q: ", "d: "), "other in 8"),
    ];
    for (model, complaint) in changes {
        let colossus = world.open().embeddings(model).await.unwrap();
        let refusal = colossus.knowledge().search("money").await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Config);
        assert_has(refusal, complaint);

        assert_eq!(colossus.knowledge().reembed().await.unwrap(), 3);
        assert_eq!(colossus.knowledge().reembed().await.unwrap(), 0);
        assert_eq!(titles(&colossus, "money").await[0], "Refunds");
        assert_eq!(colossus.knowledge().list().await.unwrap().len(), 3);
    }
    assert!(longer.texts().contains(&"q: money".into()));
    assert_eq!(
        titles(&world.open().await.unwrap(), "parcel").await,
        ["Delivery"]
    );
}

#[tokio::test]
async fn bad_input_is_refused_and_nothing_is_stored() {
    let world = World::new();
    let store = MemoryStore::new();
    let topics = Topics::default();
    let open = world.open().store(store.clone()).embeddings(topics.model());
    let knowledge = open.await.unwrap().knowledge();
    let before = entries(&store);
    let documents = [
        (Document::new(" ", "text"), "title is blank"),
        (Document::new("Title", "\u{feff} \r\n"), "document is blank"),
        (Document::new("Title", "x".repeat(3 << 20)), "2048 KiB"),
        (Document::new("t".repeat(2000), "text"), "1 KiB"),
        (refunds().source(""), "source is blank"),
    ];
    for (document, complaint) in documents {
        let refusal = knowledge.add(document).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        assert_has(refusal, complaint);
    }
    let searches = [
        knowledge.search(" "),
        knowledge.search("x".repeat(5000)),
        knowledge.search("x").limit(0),
        knowledge.search("x").limit(101),
    ];
    for search in searches {
        assert_eq!(search.await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(knowledge.search("refund").await.unwrap().is_empty());
    assert!(topics.texts().is_empty());
    assert_eq!(entries(&store), before);
}

#[tokio::test]
async fn text_without_boundaries_is_still_split() {
    let world = World::new();
    let colossus = world.open().in_memory().await.unwrap();
    for unit in ["x", "語", "> ", "[", "- a\n", "\0", "|a"] {
        let text = unit.repeat(20_000 / unit.len());
        let added = colossus.knowledge().add(Document::new("Odd", text)).await;
        assert!(added.unwrap().chunks >= 20, "{unit:?}");
    }
    let passages = colossus.knowledge().search("odd").limit(100).await.unwrap();
    assert_eq!(passages.len(), 100);
    assert!(passages.iter().all(|passage| passage.text.len() <= 1000));
}

#[tokio::test]
async fn a_model_searches_with_the_tool_once_it_is_offered() {
    let world = World::new();
    let open = || world.open().embeddings(Topics::default().model());
    add_help(&open().await.unwrap()).await;
    let call = || [("knowledge.search", json!({"query": "money", "limit": 1}))];

    let [result] = try_calls(open(), call()).await;
    let cited = json!([{
        "title": "Refunds",
        "source": "refunds.md",
        "lines": [1, 1],
        "text": "We refund an order within 30 days.",
    }]);
    assert_eq!(
        serde_json::from_str::<Value>(&result.content).unwrap(),
        cited
    );
    let [result] = try_calls(world.open(), call()).await;
    assert_eq!(result.status, ToolStatus::Denied);
}

#[test]
fn the_command_adds_lists_searches_and_removes() {
    let world = World::new();
    world.write("home/config.yaml", crate::support::document(json!({})));
    world.write("work/otters.md", "# Otters\n\nThey eat clams.\u{1b}[2J\n");
    world.write("work/binary", [0xff, 0xfe, 0]);
    let refused = world.cli(&["knowledge", "add", "otters.md", "binary"]);
    assert_ne!(refused.code, 0);
    assert_eq!(world.cli(&["knowledge", "list"]).json(0), json!([]));

    let added = world.cli(&["knowledge", "add", "otters.md"]).json(0);
    assert_eq!(
        world.cli(&["knowledge", "add", "./otters.md"]).json(0),
        added
    );
    assert_eq!(world.cli(&["knowledge", "list"]).json(0), added);
    let found = world.cli(&["--output", "human", "knowledge", "search", "clam"]);
    assert_has(&found.stdout, "otters.md:1-3\n# Otters");
    assert!(!found.stdout.contains('\u{1b}'));

    let id = added[0]["id"].as_str().unwrap();
    world.cli(&["knowledge", "remove", id]).json(0);
    assert_eq!(
        world.cli(&["knowledge", "search", "clam"]).json(0),
        json!([])
    );
}
