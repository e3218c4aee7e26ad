//! What a turn costs, in counts. `journal.rs` counts its commits.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use colossus_sdk::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{Model, Result};

use crate::support::*;

/// Reads 1 KiB on each of `turns` turns.
struct Reader {
    turns: usize,
    encoded: Arc<AtomicUsize>,
}

#[async_trait]
impl Provider for Reader {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let mut request = permit.into_request();
        request.encode(
            |_, bytes| bytes.push(b'['),
            |_, _, _| {
                self.encoded.fetch_add(1, SeqCst);
            },
            |_| {},
        );
        if request.messages().len() > 2 * self.turns {
            reply.text("done")
        } else {
            reply.call("", "fill", r#"{"n": 1025}"#)
        }
        Ok(())
    }
}

/// The messages that were encoded, and the bytes that were stored.
async fn cost(turns: usize) -> (usize, usize) {
    let world = World::new();
    let store = MemoryStore::new();
    let encoded = Arc::new(AtomicUsize::new(0));
    let model = Model::custom(
        "reader",
        Reader {
            turns,
            encoded: encoded.clone(),
        },
    )
    .context_window(1_000_000);
    world
        .open()
        .model(model)
        .tool(filler())
        .max_turns(1000)
        .store(store.clone())
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    (
        encoded.load(SeqCst),
        entries(&store)
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum(),
    )
}

#[tokio::test]
async fn each_message_is_encoded_once_and_stored_once() {
    let (encoded, stored) = cost(200).await;
    assert_eq!(encoded, 1 + 2 * 200);
    assert!(stored / 200 < 4000, "{} bytes a turn", stored / 200);

    // Past 256 KiB, old results are stubbed, which encodes again only what follows them.
    let (encoded, more) = cost(800).await;
    assert!(
        encoded < 6 * 800 && more < stored * 41 / 10,
        "{encoded} messages, {more} bytes"
    );
}
