//! An exclusive state file has one process. While that is the worker, it serves the store port itself to the
//! workspace's other programs, so that each of their commands works as ever.
//!
//! A connection is one snapshot, transaction or presence, and ends with it. A message is a list of byte strings.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Write as _};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::Weak;
use std::time::Duration;

use colossus_core::agent::Halt;
use colossus_core::contracts::sha256_hex;
use zeroize::Zeroizing;

use super::platform::{Listener, Stream};
use super::private::{Private, STORE};
use crate::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use crate::{Error, ErrorKind, Result};

/// A client that is stopped must not keep the write lock.
const PATIENCE: Duration = Duration::from_secs(5);

type Message = Vec<Vec<u8>>;

struct Line(RefCell<BufReader<Stream>>);

impl Line {
    fn send(&self, parts: &[&[u8]]) -> io::Result<()> {
        let mut bytes = (parts.len() as u64).to_be_bytes().to_vec();
        parts.iter().for_each(|part| bytes.extend([&(part.len() as u64).to_be_bytes()[..], part].concat()));
        self.0.borrow_mut().get_mut().write_all(&bytes)
    }

    fn receive(&self) -> io::Result<Message> {
        let reader = &mut *self.0.borrow_mut();
        let mut exactly = |count: u64| {
            let mut bytes = Vec::new();
            if reader.take(count).read_to_end(&mut bytes)? as u64 == count {
                Ok(bytes)
            } else {
                Err(io::Error::from(io::ErrorKind::UnexpectedEof))
            }
        };
        (0..number(&exactly(8)?)).map(|_| exactly(8).and_then(|length| exactly(number(&length)))).collect()
    }

    /// The first part of an answer is an error, or empty.
    fn reply(&self, outcome: Result<Message>) -> io::Result<()> {
        let parts = outcome.map_or_else(
            |error| vec![serde_json::to_vec(&error).unwrap_or_default()],
            |parts| [vec![Vec::new()], parts].concat(),
        );
        self.send(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    fn ask(&self, parts: &[&[u8]]) -> Result<Message> {
        let mut answer = self.send(parts).and_then(|()| self.receive()).map_err(gone)?.into_iter();
        serde_json::from_slice(&answer.next().unwrap_or_default()).map_or_else(|_| Ok(answer.collect()), Err)
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

fn gone(cause: io::Error) -> Error {
    Error::new(ErrorKind::Storage, "the worker, which has the state file to itself, has gone")
        .with_source(cause)
        .with_remedy("try again")
}

pub(super) async fn serve(listener: Listener, store: Arc<dyn Store>, token: Zeroizing<String>, ending: Halt) {
    // Weak, so that a client's presence does not keep the file open after the worker.
    let (store, hash) = (Arc::downgrade(&store), sha256_hex(&*token));
    while let Ok(accepted) = ending.unless_stopped(async { Ok(listener.accept().await) }).await {
        if let Ok(socket) = accepted.and_then(|(socket, _)| socket.into_std()) {
            let (store, hash) = (store.clone(), hash.clone());
            drop(std::thread::Builder::new().spawn(move || attend(socket, &store, &hash)));
        }
    }
}

fn attend(socket: Stream, store: &Weak<dyn Store>, hash: &str) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    let line = Line(RefCell::new(BufReader::new(socket.try_clone()?)));
    let (opening, Some(store)) = (line.receive()?, store.upgrade()) else { return Ok(()) };
    let [token, verb, owner] = &opening[..] else { return Ok(()) };
    match &verb[..] {
        _ if sha256_hex(token) != hash => Ok(()),
        b"present" => {
            line.reply(store.is_present(number(owner)).map(|is_present| vec![Vec::new(); usize::from(is_present)]))
        }
        b"announce" => {
            let presence = store.announce(number(owner));
            drop(store);
            line.reply(presence.as_ref().map(|_| Vec::new()).map_err(Error::clone))
                .and_then(|()| line.receive().map(drop))
        }
        b"snapshot" => match store.snapshot() {
            Ok(snapshot) => answer_scans(&line, &*snapshot).map(drop),
            Err(error) => line.reply(Err(error)),
        },
        _ => match store.begin() {
            Ok(transaction) => {
                socket.set_read_timeout(Some(PATIENCE)).and(socket.set_write_timeout(Some(PATIENCE)))?;
                let writes = answer_scans(&line, &*transaction)?;
                let writes = writes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|[key, is_kept, value]| (key.clone(), (!is_kept.is_empty()).then(|| value.clone())));
                line.reply(transaction.commit(writes.collect()).map(|()| Vec::new()))
            }
            Err(error) => line.reply(Err(error)),
        },
    }
}

/// Returns the rest of the first message that is no scan.
fn answer_scans(line: &Line, snapshot: &dyn Snapshot) -> io::Result<Message> {
    line.reply(Ok(Vec::new()))?;
    loop {
        let message = line.receive()?;
        match &message[..] {
            [verb, from, to, limit] if verb != b"commit" && from <= to => {
                let found = snapshot.scan(
                    &from[..]..=&to[..],
                    if verb == b"up" { Order::Ascending } else { Order::Descending },
                    number(limit) as usize,
                );
                line.reply(found.map(|entries| entries.into_iter().flat_map(|(key, value)| [key, value]).collect()))?;
            }
            [verb, writes @ ..] if verb == b"commit" => return Ok(writes.into()),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

struct Served {
    private: Private,
    token: Zeroizing<String>,
}

/// For a state file that could not be opened, if that is because the worker has it. It blocks.
pub(crate) fn served_store(setup: &crate::compose::Setup, refusal: &Error) -> Option<Arc<dyn Store>> {
    let folder = setup.worker_folder.as_ref().filter(|_| refusal.kind() == ErrorKind::Busy && !setup.is_offline)?;
    let private = Private::open(folder).ok()?;
    Some(Arc::new(Served { token: private.live_token(STORE)?, private }))
}

impl Served {
    fn open(&self, verb: &str, owner: u64) -> Result<(Line, Message)> {
        let socket = self.private.connect(STORE).map_err(gone)?;
        socket.set_read_timeout(Some(6 * PATIENCE)).map_err(gone)?;
        let line = Line(RefCell::new(BufReader::new(socket)));
        line.ask(&[self.token.as_bytes(), verb.as_bytes(), &owner.to_be_bytes()]).map(|answer| (line, answer))
    }
}

impl Store for Served {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.open("snapshot", 0)?.0))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.open("begin", 0)?.0))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        Ok(Box::new(self.open("announce", owner)?.0.0.into_inner()))
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        Ok(!self.open("present", owner)?.1.is_empty())
    }
}

impl Snapshot for Line {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let verb: &[u8] = if order == Order::Ascending { b"up" } else { b"down" };
        let mut parts = self.ask(&[verb, keys.start(), keys.end(), &(limit as u64).to_be_bytes()])?.into_iter();
        Ok(std::iter::from_fn(|| parts.next().zip(parts.next())).collect())
    }
}

impl Transaction for Line {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let parts = writes.iter().flat_map(|(key, value)| {
            [&key[..], &b"1"[..usize::from(value.is_some())], value.as_deref().unwrap_or_default()]
        });
        self.ask(&[&b"commit"[..]].into_iter().chain(parts).collect::<Vec<_>>()).map(drop)
    }
}
