//! Takes over streams, and ends the runs in them that have no driver.

use super::activity::{Claim, busy};
use super::table::Leases;
use crate::agent::state::{Tail, close, interrupted};
use crate::contracts::{Caller, Error, ErrorKind, Event, Result, RunId};
use crate::journal::{Kind, Position};

impl Leases {
    /// Claims a stream, and closes what a dead driver left in it. Returns the claim, and the
    /// stream's end, at which nobody holds its lease. Fails with `Busy` if it has a live driver.
    pub(crate) async fn take_stream(
        &self,
        stream: &str,
        run: Option<RunId>,
        caller: &Caller,
    ) -> Result<(Claim, Position)> {
        let journal = &self.storage.journal;
        if let Some(damage) = journal.damage() {
            return Err(damage);
        }
        let claim = self.activity.claim(stream, run, caller).await?;
        loop {
            let stream = stream.to_owned();
            let read = journal.read(move |view| {
                let position = view.position(&stream)?;
                match position.lease {
                    Some(lease) if !view.is_ours(lease) && view.is_live(lease)? => {
                        Err(busy(&stream))
                    }
                    _ => Ok(position),
                }
            });
            let position = read.await?;
            if position.lease.is_none() {
                return Ok((claim, position));
            }
            self.close_abandoned(position).await?;
        }
    }

    /// Closes the runs whose drivers are gone, and leaves live runs alone. It writes nothing if
    /// there are none.
    pub async fn recover(&self) -> Result<()> {
        let storage = self.storage.clone();
        let abandoned = self.storage.journal.read(move |view| {
            let mut abandoned = Vec::new();
            for position in view.leased_streams()? {
                if storage.is_abandoned(view, &position)? {
                    abandoned.push(position);
                }
            }
            Ok(abandoned)
        });
        for position in abandoned.await? {
            match self.close_abandoned(position).await {
                // One damaged session must not keep the others from being used.
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                closed => closed?,
            }
        }
        Ok(())
    }

    /// Ends the run of a driver that is gone, as interrupted.
    async fn close_abandoned(&self, position: Position) -> Result<()> {
        let since = position.lease.map_or(1, |lease| lease.since);
        match self.end_run(position.clone(), since, interrupted()).await {
            Err(busy) if busy.kind() == ErrorKind::Busy => {
                // Either another process closed it first, or the store itself is held.
                let has_moved = self
                    .storage
                    .journal
                    .read(move |view| Ok(!view.is_current(&position)?))
                    .await?;
                if has_moved { Ok(()) } else { Err(busy) }
            }
            ended => ended,
        }
    }

    /// Ends the run that began at `since` and that nobody is driving.
    pub(crate) async fn end_run(&self, position: Position, since: u64, cause: Error) -> Result<()> {
        let file_hash = self.storage.file_hash;
        let (mut tail, position) = self
            .storage
            .journal
            .read(move |view| {
                Ok((
                    Tail::left_behind(view, &position, since, file_hash)?,
                    position,
                ))
            })
            .await?;
        if let Some(run) = &tail.progress.run {
            tail.context
                .insert(Kind::Run.id_key().into(), run.id.to_string());
        }

        let stream = tail.writer(&self.storage.journal, position);
        let error = close(&mut tail.progress, &mut tail.ledger, Some(cause), |event| {
            stream.record(event)
        });
        for text in std::mem::take(&mut tail.undelivered) {
            stream.record(&Event::Steered { text });
        }
        if let Some(run) = &tail.progress.run {
            let goes_on = run.goes_on_after(error.as_ref());
            stream.record(&Event::RunStopped(run.end(error, &tail.ledger)));
            if goes_on {
                stream.record(&Event::RunQueued);
            }
        }
        stream.finish().await
    }
}
