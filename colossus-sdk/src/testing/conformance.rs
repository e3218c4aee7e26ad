//! The rules that every store must keep, as one check that a host can run on its own.

use colossus_core::ports::{Order, Snapshot, Store, Write};

/// Checks a [`Store`] against all that the journal relies on, except survival of a power cut.
///
/// `first` and `second` are two handles on one empty store, as two processes would have. This call
/// blocks.
///
/// # Panics
///
/// At the first rule that the store breaks.
pub fn check_store(first: &dyn Store, second: &dyn Store) {
    orders_and_bounds_scans(first, second);
    isolates_transactions_and_snapshots(first, second);
    admits_one_writer(first, second);
    knows_who_is_present(first, second);
    purges_nothing_that_is_stored(first, second);
}

fn put(key: &[u8], value: &[u8]) -> Write {
    (key.into(), Some(value.into()))
}

fn commit(store: &dyn Store, writes: Vec<Write>) {
    store
        .begin()
        .expect("begin")
        .commit(writes)
        .expect("commit");
}

fn get(store: &dyn Store, key: &[u8]) -> Option<Vec<u8>> {
    store.snapshot().expect("snapshot").get(key).expect("get")
}

fn orders_and_bounds_scans(first: &dyn Store, second: &dyn Store) {
    assert_eq!(get(second, b"a"), None, "a new store is empty");
    let large = vec![0xfe; 9 << 20];
    commit(
        first,
        vec![
            put(b"b\xff", b""),
            put(b"b", b"1"),
            put(b"a", &large),
            put(b"b\0", b"2"),
            put(b"c", b"3"),
        ],
    );
    assert!(
        get(second, b"a") == Some(large),
        "a large value comes back whole"
    );
    assert_eq!(
        get(second, b"b\xff"),
        Some(Vec::new()),
        "an empty value is a value"
    );

    let snapshot = second.snapshot().expect("snapshot");
    let transaction = second.begin().expect("begin");
    for reader in [&*snapshot, &*transaction as &dyn Snapshot] {
        let keys = |order, limit| -> Vec<Vec<u8>> {
            let entries = reader
                .scan(&b"b"[..]..=&b"c"[..], order, limit)
                .expect("scan");
            entries.into_iter().map(|(key, _)| key).collect()
        };
        assert_eq!(
            keys(Order::Ascending, usize::MAX),
            [&b"b"[..], b"b\0", b"b\xff", b"c"],
            "keys sort as bytes, ends included"
        );
        assert_eq!(
            keys(Order::Descending, 2),
            [&b"c"[..], b"b\xff"],
            "a descending scan starts at the end"
        );
        assert!(
            keys(Order::Ascending, 0).is_empty(),
            "a limit of 0 finds nothing"
        );
    }
}

fn isolates_transactions_and_snapshots(first: &dyn Store, second: &dyn Store) {
    drop(first.begin().expect("begin"));
    let before = second.snapshot().expect("snapshot");
    commit(
        first,
        vec![
            put(b"b", b"new"),
            (b"c".into(), None),
            (b"absent".into(), None),
        ],
    );
    assert_eq!(
        before.get(b"b").expect("get"),
        Some(b"1".into()),
        "a snapshot does not change"
    );
    assert_eq!(get(second, b"b"), Some(b"new".into()), "a commit replaces");
    assert_eq!(get(second, b"c"), None, "a commit removes");
}

fn admits_one_writer(first: &dyn Store, second: &dyn Store) {
    std::thread::scope(|scope| {
        for store in [first, second, first, second] {
            scope.spawn(move || (0..25).for_each(|_| increment_count(store)));
        }
    });
    assert_eq!(get(first, b"count"), Some(vec![100]), "no update is lost");
}

fn increment_count(store: &dyn Store) {
    let transaction = store.begin().expect("begin");
    let stored = transaction.get(b"count").expect("get");
    let count = stored.map_or(0, |value| value[0]);
    transaction
        .commit(vec![put(b"count", &[count + 1])])
        .expect("commit");
}

fn knows_who_is_present(first: &dyn Store, second: &dyn Store) {
    let owner = (1 << 61) - 1;
    let present = |owner| [first, second].map(|store| store.is_present(owner).expect("is_present"));
    assert_eq!(present(owner), [false; 2], "nobody is present at first");
    let presence = first.announce(owner).expect("announce");
    assert_eq!(
        present(owner),
        [true; 2],
        "the owner is present to everyone"
    );
    assert_eq!(present(owner - 1), [false; 2], "nobody else is present");
    drop(presence);
    assert_eq!(
        present(owner),
        [false; 2],
        "an owner that has gone is absent at once"
    );
}

fn purges_nothing_that_is_stored(first: &dyn Store, second: &dyn Store) {
    let entries = || {
        let snapshot = second.snapshot().expect("snapshot");
        snapshot
            .scan(&b""[..]..=&b"\xff"[..], Order::Ascending, usize::MAX)
            .expect("scan")
    };
    let before = entries();
    first.purge().expect("purge");
    assert!(entries() == before, "a purge changes no value");
    commit(second, vec![put(b"b", b"later")]);
    assert_eq!(
        get(first, b"b"),
        Some(b"later".into()),
        "a purged store takes commits"
    );
}
