//! Calls to an embedding model: their wire, and the gateway's rules for them.

use colossus_sdk::ports::{Embedder, EmbeddingRequest, Embeddings, Permit, Policy, async_trait};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    Budget, Caller, Config, Document, EffectRequest, EmbeddingModel, ErrorKind, PolicyDecision,
    Result,
};
use serde_json::{Value, json};

use super::{Topics, add_help, refunds, titles};
use crate::support::services::Service;
use crate::support::{Server, Turn, World, assert_has, document, eventually};

const KEY: &str = "a-made-up-key-for-embeddings";

/// Answers as OpenAI does, but with the vectors in reverse order.
fn answer(request: &Value) -> Turn {
    let item = |(index, text): (usize, &Value)| json!({"index": index, "embedding": Topics::vector(text.as_str().unwrap())});
    let texts = request["input"].as_array().unwrap();
    let data: Vec<_> = texts.iter().enumerate().rev().map(item).collect();
    Turn::json(200, json!({"data": data, "usage": {"prompt_tokens": 7}}))
}

fn model_at(server: &Server) -> EmbeddingModel {
    EmbeddingModel::openai_compatible(format!("{}/v1", server.origin), "small")
}

#[tokio::test]
async fn a_configured_model_gets_batches_a_key_and_no_secret() {
    let mut is_first = true;
    let server = Server::answering(move |request| {
        if std::mem::take(&mut is_first) {
            return Turn::error(503, "overloaded");
        }
        answer(&request.body)
    });
    let world = World::new();
    let settings = json!({
        "providers": {"profiles": {"p": {
            "kind": "open_ai_compatible",
            "baseUrl": format!("{}/v1", server.origin),
            "credentialReference": "host:key",
        }}},
        "knowledge": {
            "chunkBytes": 100,
            "embeddings": {"providerProfile": "p", "model": "small", "dimensions": 4},
        },
    });
    let colossus = world
        .open_with(settings)
        .credential("key", KEY)
        .await
        .unwrap();
    let filler = "This paragraph is long enough to be a chunk of the document by itself.\n\n";
    let text = format!("{}We refund it, with the key {KEY}.", filler.repeat(40));
    let added = colossus.knowledge().add(Document::new("Long", text)).await;
    assert_eq!(added.unwrap().chunks, 41);
    let found = colossus.knowledge().search(format!("money {KEY}")).await;
    assert_has(&found.unwrap()[0].text, "We refund it");

    let requests = server.requests();
    let sizes = requests
        .iter()
        .map(|request| request.body["input"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [32, 32, 9, 1]);
    for request in &requests {
        assert!(request.head.starts_with("post /v1/embeddings "));
        assert_has(&request.head, &format!("authorization: bearer {KEY}"));
        assert_eq!(request.body["model"], "small");
        assert_eq!(request.body["dimensions"], 4);
        assert!(!request.text.contains(KEY));
    }

    let mut records = colossus.audit().records(1, usize::MAX).await.unwrap();
    records.retain(|record| {
        record
            .context
            .get("action")
            .is_some_and(|a| a == "provider.embed")
    });
    let count = |kind: &str| {
        records
            .iter()
            .filter(|record| record.event_type == kind)
            .count()
    };
    assert_eq!(
        ["effect.started", "effect.failed", "effect.completed"].map(count),
        [4, 1, 3]
    );
}

#[tokio::test]
async fn a_wrong_answer_is_an_error_and_replaces_nothing() {
    let world = World::new();
    let kept = world
        .open()
        .await
        .unwrap()
        .knowledge()
        .add(refunds())
        .await
        .unwrap();
    let data = |data| Turn::json(200, json!({"data": data}));
    let answers = [
        (data(json!([])), "0 vectors for 1 texts"),
        (data(json!([{"embedding": []}])), "vectors of 0 numbers"),
        (data(json!([{"embedding": [1e60]}])), "not a reply"),
        (
            data(json!([{"index": 3, "embedding": [1]}])),
            "did not number",
        ),
        (Turn::raw("<html>Sign in</html>"), "an HTML page"),
        (
            Turn::json(200, json!({"error": {"message": "no such"}})),
            "no such",
        ),
        (Turn::error(401, "bad key"), "HTTP 401"),
    ];
    for (turn, complaint) in answers {
        let server = Server::new([turn]);
        let colossus = world.open().embeddings(model_at(&server)).await.unwrap();
        assert_has(
            colossus.knowledge().add(refunds()).await.unwrap_err(),
            complaint,
        );
        assert_eq!(
            colossus.knowledge().list().await.unwrap(),
            std::slice::from_ref(&kept)
        );
        assert_eq!(server.requests().len(), 1);
    }
}

/// An embedding model that returns the same vectors whatever it is asked.
struct Fixed(Vec<Vec<f32>>);

#[async_trait]
impl Embedder for Fixed {
    async fn embed(&self, _: Permit<EmbeddingRequest<'_>>) -> Result<Embeddings> {
        Ok(Embeddings::new(self.0.clone()))
    }
}

#[tokio::test]
async fn vectors_that_cannot_be_compared_are_refused() {
    let world = World::new();
    let answers = [
        (vec![vec![1.0], vec![f32::NAN]], "finite"),
        (vec![vec![1.0], vec![1.0, 2.0]], "different lengths"),
    ];
    for (vectors, complaint) in answers {
        let model = EmbeddingModel::custom("fixed", Fixed(vectors));
        let colossus = world.open().embeddings(model).await.unwrap();
        let two_chunks = Document::new("Two", format!("{0}\n\n{0}", "word ".repeat(150)));
        assert_has(
            colossus.knowledge().add(two_chunks).await.unwrap_err(),
            complaint,
        );
    }
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named() {
    let providers = json!({"profiles": {
        "a": {"kind": "anthropic_messages", "baseUrl": "http://127.0.0.1:1/v1"},
    }});
    let mistakes = [
        (json!({"chunkBytes": 1}), "knowledge.chunkBytes"),
        (
            json!({"embeddings": {"providerProfile": "a"}}),
            "has no name",
        ),
        (
            json!({"embeddings": {"providerProfile": "b", "model": "m"}}),
            "not in providers",
        ),
        (
            json!({"embeddings": {"providerProfile": "a", "model": "m"}}),
            "has no embeddings",
        ),
    ];
    for (knowledge, complaint) in mistakes {
        let yaml = document(json!({"providers": providers, "knowledge": knowledge}));
        assert_has(Config::from_yaml(&yaml).unwrap_err(), complaint);
    }
    let world = World::new();
    let unusable = world
        .open()
        .embeddings(Topics::default().model().price(-1.0));
    assert_has(unusable.await.unwrap_err(), "price is negative");
}

/// Keeps card numbers from the embedding model.
struct NoCards;

#[async_trait]
impl Policy for NoCards {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        let has_card = request.arguments["texts"].to_string().contains("4111");
        if request.action == "provider.embed" && has_card {
            return Ok(PolicyDecision::deny("it holds a card number"));
        }
        Ok(PolicyDecision::allow())
    }
}

#[tokio::test]
async fn rules_policy_and_grants_keep_texts_from_the_model() {
    let world = World::new();
    let topics = Topics::default();
    let open = || world.open().embeddings(topics.model());
    let card = Document::new("Card", "4111 1111");
    let guarded = open().policy(NoCards).await.unwrap();
    assert_has(
        guarded.knowledge().add(card).await.unwrap_err(),
        "card number",
    );
    let denied = open().deny("provider.embed").await.unwrap();
    let refusal = denied.knowledge().add(refunds()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    assert!(denied.knowledge().list().await.unwrap().is_empty());

    let own_models_only = guarded.for_caller(Caller::user("acme").roles(["acme"]));
    add_help(&own_models_only).await;
    assert_eq!(titles(&own_models_only, "parcel").await, ["Delivery"]);
    assert!(topics.texts().is_empty());
}

#[tokio::test]
async fn calls_are_charged_to_the_caller_and_kept_within_its_budgets() {
    let world = World::new();
    let topics = Topics::default();
    let script = ScriptedModel::new().calls([("knowledge.search", json!({"query": "money"}))]);
    let open = world.open().model(script.say("done"));
    let root = open.embeddings(topics.model().price(1000.0)).await.unwrap();

    // Each text is 10 tokens, which cost a cent.
    let budgets = [
        ("a", Budget::new().tokens(40), ErrorKind::TokenBudget),
        ("b", Budget::new().cost_usd(0.035), ErrorKind::CostBudget),
    ];
    for (name, budget, kind) in budgets {
        let tenant = root.for_caller(Caller::user(name).budget(budget));
        let user = tenant.for_caller(Caller::user("ada"));
        add_help(&user).await;
        titles(&user, "money").await;
        assert_eq!(
            user.knowledge().search("money").await.unwrap_err().kind(),
            kind
        );
        assert_eq!(
            tenant.knowledge().add(refunds()).await.unwrap_err().kind(),
            kind
        );
    }
    assert_eq!(topics.texts().len(), 8);

    add_help(&root).await;
    let run = root.run("go").await.unwrap();
    assert_eq!(run.usage.cost_usd, Some(0.01));

    let unpriced = world.open().embeddings(topics.model()).await.unwrap();
    let tenant = unpriced.for_caller(Caller::user("c").budget(Budget::new().cost_usd(1.0)));
    assert_has(
        tenant.knowledge().add(refunds()).await.unwrap_err(),
        "has no price",
    );
}

#[tokio::test]
#[ignore = "needs llama.cpp and an embedding model"]
async fn a_real_model_finds_documents_that_share_no_word_with_the_query() {
    let world = World::new();
    let folder = std::env::var("COLOSSUS_TEST_EMBEDDINGS").expect("source .ci/services first");
    let line = format!(
        "exec {folder}/bin/llama-server --model {folder}/all-MiniLM-L6-v2.gguf --embeddings \
         --host 127.0.0.1 --port $PORT --threads 1"
    );
    let server = Service::start(&world, &line);
    // It listens before it has loaded the model.
    let health = format!("http://{}/health", server.address);
    eventually(|| {
        let mut curl = std::process::Command::new("curl");
        curl.args(["-sf", "--noproxy", "*", &health])
            .output()
            .unwrap()
            .status
            .success()
    });
    let url = format!("http://{}/v1", server.address);
    let model = EmbeddingModel::openai_compatible(url, "all-MiniLM-L6-v2");
    let colossus = world.open().embeddings(model).await.unwrap();

    let help = [
        (
            "Refunds",
            "Purchases are reimbursed within thirty days.",
            "can I get my money back",
        ),
        (
            "Delivery",
            "Parcels arrive by courier in two days.",
            "when will my package ship",
        ),
        (
            "Account",
            "Reset a forgotten password by email.",
            "I cannot log in",
        ),
        (
            "Pets",
            "Dogs and cats are welcome in the shop.",
            "may I bring my puppy",
        ),
    ];
    for (title, text, _) in help {
        let added = colossus.knowledge().add(Document::new(title, text)).await;
        assert_eq!(added.unwrap().embedded_with.unwrap().dimensions, 384);
    }
    let manual = Document::new(
        "Architecture",
        include_str!("../../../docs/architecture.md"),
    );
    assert!(colossus.knowledge().add(manual).await.unwrap().chunks > 10);
    let japanese = Document::new("天気", "今日は晴れです。".repeat(200));
    colossus.knowledge().add(japanese).await.unwrap();

    let only_vectors = colossus.for_caller(Caller::user("acme"));
    for (title, text, _) in help {
        only_vectors
            .knowledge()
            .add(Document::new(title, text))
            .await
            .unwrap();
    }
    let only_words = world.open().await.unwrap().for_caller(Caller::user("acme"));
    for (title, _, query) in help {
        assert!(titles(&only_words, query).await.is_empty(), "{query}");
        assert_eq!(titles(&only_vectors, query).await[0], title);
        assert!(
            titles(&colossus, query).await.contains(&title.into()),
            "{query}"
        );
    }
    assert_eq!(
        titles(&colossus, "what is a lease for").await[0],
        "Architecture"
    );
}
