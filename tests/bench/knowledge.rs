//! Measures how the search of documents scales.
//!
//! `CHUNKS=3000` makes the large store smaller, for a quick try.

use std::time::Instant;

use colossus_sdk::ports::{Embedder, EmbeddingRequest, Embeddings, Permit, async_trait};
use colossus_sdk::{Caller, Colossus, Document, EmbeddingModel, Result};
use fastrand::Rng;

use crate::support::World;
use crate::{compare, peak_mib};

const DIMENSIONS: usize = 384;
const CHUNKS_PER_DOCUMENT: usize = 100;
/// So many make a paragraph of about 600 bytes, which is one chunk.
const WORDS_PER_CHUNK: usize = 130;
const WORDS_PER_QUERY: usize = 6;
const VOCABULARY: usize = 20_000;
const FEW: usize = 1000;

/// Compares a search of 100,000 chunks with one of 1,000, and a small tenant in a large store with
/// one that is alone.
pub async fn run() {
    let count = std::env::var("CHUNKS").map_or(100_000, |count| count.parse().unwrap());
    let small_world = World::new();
    let large_world = World::new();
    let small_store = open(&small_world).await;
    let large_store = open(&large_world).await;
    let few = tenant_with(&small_store, "small", FEW).await;
    let many = tenant_with(&large_store, "large", count).await;
    let few_beside_many = tenant_with(&large_store, "small", FEW).await;

    for (chunks, tenant) in [(FEW, &few_beside_many), (count, &many)] {
        peak_mib();
        let start = Instant::now();
        search(tenant, &mut Rng::with_seed(3)).await;
        let seconds = start.elapsed().as_secs_f64();
        let peak = peak_mib();
        println!("the first search of {chunks} chunks: {seconds:.2} s, at a peak of {peak:.0} MiB");
    }
    let title = format!("searching {count} chunks over {FEW}");
    compare_tenants(&title, &few, &many).await;
    let title = format!("searching {FEW} chunks beside another tenant's {count}, over alone");
    compare_tenants(&title, &few, &few_beside_many).await;
}

/// Gives both tenants the same queries.
async fn compare_tenants(title: &str, base: &Colossus, subject: &Colossus) {
    let mut random_for_base = Rng::with_seed(2);
    let mut random_for_subject = Rng::with_seed(2);
    compare(
        title,
        301,
        async || search(base, &mut random_for_base).await,
        async || search(subject, &mut random_for_subject).await,
    )
    .await;
}

async fn open(world: &World) -> Colossus {
    let model = EmbeddingModel::custom("sums", WordSums::new());
    world.open().embeddings(model).await.unwrap()
}

async fn tenant_with(store: &Colossus, name: &str, chunks: usize) -> Colossus {
    let tenant = store.for_caller(Caller::user(name));
    let mut random = Rng::with_seed(1);
    for _ in 0..chunks / CHUNKS_PER_DOCUMENT {
        let paragraphs: Vec<_> = (0..CHUNKS_PER_DOCUMENT)
            .map(|_| words(&mut random, WORDS_PER_CHUNK))
            .collect();
        let document = Document::new("Manual", paragraphs.join("\n\n"));
        let added = tenant.knowledge().add(document).await.unwrap();
        assert_eq!(added.chunks as usize, CHUNKS_PER_DOCUMENT);
    }
    tenant
}

async fn search(tenant: &Colossus, random: &mut Rng) {
    let query = words(random, WORDS_PER_QUERY);
    assert_eq!(tenant.knowledge().search(query).await.unwrap().len(), 5);
}

/// Returns random words. As in a language, most words are rare.
fn words(random: &mut Rng, count: usize) -> String {
    (0..count)
        .map(|_| format!("w{} ", (VOCABULARY as f64).powf(random.f64()) as usize))
        .collect()
}

/// Embeds a text as the sum of a random vector for each word, so that texts with the same words
/// are near each other. It takes next to no time, so that it hides nothing of the search's.
struct WordSums(Vec<Vec<f32>>);

impl WordSums {
    fn new() -> Self {
        let mut random = Rng::with_seed(0);
        let mut vector = |_| (0..DIMENSIONS).map(|_| random.f32() - 0.5).collect();
        Self((0..=VOCABULARY).map(&mut vector).collect())
    }

    fn of(&self, text: &str) -> Vec<f32> {
        let number_of = |word: &str| word.strip_prefix('w')?.parse::<usize>().ok();
        let mut sum = vec![0.0; DIMENSIONS];
        for number in text.split_whitespace().filter_map(number_of) {
            for (total, part) in sum.iter_mut().zip(&self.0[number]) {
                *total += part;
            }
        }
        sum
    }
}

#[async_trait]
impl Embedder for WordSums {
    async fn embed(&self, permit: Permit<EmbeddingRequest<'_>>) -> Result<Embeddings> {
        let texts = permit.into_request().texts();
        Ok(Embeddings::new(
            texts.iter().map(|text| self.of(text)).collect(),
        ))
    }
}
